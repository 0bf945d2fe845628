#ifndef ATTNC_ATTN_ENUMS
#define ATTNC_ATTN_ENUMS

include "mlir/IR/EnumAttr.td"

let cppNamespace = "::attnc::attn" in {
def Attn_Combiner : I32EnumAttr<"Combiner", "how a reduction joins two elements", [
  I32EnumAttrCase<"Sum", 0, "sum">,
  I32EnumAttrCase<"Max", 1, "max">,
  I32EnumAttrCase<"Min", 2, "min">]>;

def Attn_Update : I32EnumAttr<"Update", "what a write does with the element that is there", [
  I32EnumAttrCase<"Replace", 0, "replace">,
  I32EnumAttrCase<"Add", 1, "add">,
  I32EnumAttrCase<"AddDeterministic", 2, "add_deterministic">,
  I32EnumAttrCase<"Max", 3, "max">]>;

def Attn_Order : I32EnumAttr<"Order", "the order in which a scan visits tiles", [
  I32EnumAttrCase<"Any", 0, "any">,
  I32EnumAttrCase<"Ascending", 1, "ascending">,
  I32EnumAttrCase<"Descending", 2, "descending">]>;
}

#endif // ATTNC_ATTN_ENUMS

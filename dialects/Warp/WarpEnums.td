#ifndef ATTNC_WARP_ENUMS
#define ATTNC_WARP_ENUMS

include "mlir/IR/EnumAttr.td"

let cppNamespace = "::attnc::warp" in {
def Warp_Arrivers : I32EnumAttr<"Arrivers", "which of a role's threads arrive", [
  I32EnumAttrCase<"EachThread", 0, "each_thread">,
  I32EnumAttrCase<"EachWarp", 1, "each_warp">]>;

def Warp_Within : I32EnumAttr<"Within", "how far a partial reduction reaches", [
  I32EnumAttrCase<"Thread", 0, "thread">,
  I32EnumAttrCase<"Warp", 1, "warp">]>;
}

#endif // ATTNC_WARP_ENUMS

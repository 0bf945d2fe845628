//===- Parameters.cpp - The parameters of one PTX entry -------------------===//

#include "compiler/Conversion/WarpToLLVM/Parameters.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace attnc;
using namespace attnc::lowering;

namespace {
constexpr unsigned kTensorMapBytes = 128;
constexpr int64_t kTensorMapAlignment = 64;
} // namespace

Value Parameters::get(Type type, StringRef kind, NamedAttrList fields) {
  fields.set("kind", builder.getStringAttr(kind));
  Value &value = known[fields.getDictionary(builder.getContext())];
  if (!value)
    value = function.front().addArgument(type, function.getLoc());
  return value;
}

Value Parameters::getAddress(Value array) {
  return get(builder.getI64Type(), "address", {{{"argument", attn::getArrayName(array)}}});
}

Value Parameters::getStride(Value array, size_t axis) {
  return get(
      builder.getI64Type(), "stride",
      {{{"argument", attn::getArrayName(array)}, {"axis", builder.getI64IntegerAttr(static_cast<int64_t>(axis))}}});
}

Value Parameters::getInteger(Attribute expression) {
  return get(builder.getI64Type(), "integer", {{{"value", expression}}});
}

Value Parameters::getReal(StringAttr name) { return get(builder.getF32Type(), "real", {{{"argument", name}}}); }

Value Parameters::getTensorMap(Value array, size_t rowAxis, int64_t rows, warp::BufferType buffer, bool limited) {
  return get(builder.getType<LLVM::LLVMPointerType>(), "tensor_map",
             {{{"argument", attn::getArrayName(array)},
               {"row_axis", builder.getI64IntegerAttr(static_cast<int64_t>(rowAxis))},
               {"rows", builder.getI64IntegerAttr(rows)},
               {"columns", builder.getI64IntegerAttr(buffer.getPanelColumns())},
               {"swizzle", builder.getI64IntegerAttr(buffer.getSwizzle())},
               {"limited", builder.getBoolAttr(limited)}}});
}

Value Parameters::getDescribable(Value array) {
  return get(builder.getI64Type(), "describable", {{{"argument", attn::getArrayName(array)}}});
}

Value Parameters::getWorkspace(int64_t offset) {
  return get(builder.getType<LLVM::LLVMPointerType>(1), "workspace", {{{"value", builder.getI64IntegerAttr(offset)}}});
}

ArrayAttr Parameters::finish() {
  function.setFunctionType(LLVM::LLVMFunctionType::get(builder.getType<LLVM::LLVMVoidType>(),
                                                       llvm::to_vector(function.front().getArgumentTypes())));
  for (auto [index, description] : llvm::enumerate(known.keys())) {
    if (cast<DictionaryAttr>(description).getAs<StringAttr>("kind") != "tensor_map")
      continue;
    // Without grid_constant, the map would be copied to local memory, where TMA cannot read it.
    function.setArgAttrs(
        index, NamedAttrList({{LLVM::LLVMDialect::getByValAttrName(),
                               TypeAttr::get(LLVM::LLVMArrayType::get(builder.getI8Type(), kTensorMapBytes))},
                              {LLVM::LLVMDialect::getAlignAttrName(), builder.getI64IntegerAttr(kTensorMapAlignment)},
                              {NVVM::NVVMDialect::getGridConstantAttrName(), builder.getUnitAttr()}})
                   .getAttrs());
  }
  return builder.getArrayAttr(llvm::to_vector(known.keys()));
}

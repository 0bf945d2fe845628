//===- AttnDialect.cpp - Types and attributes of the attn dialect ---------===//

#include "dialects/Attn/AttnOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace attnc;
using namespace attnc::attn;

#include "dialects/Attn/AttnDialect.cpp.inc"
#include "dialects/Attn/AttnEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Attn/AttnTypes.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Attn/AttnAttrs.cpp.inc"

void AttnDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/Attn/AttnTypes.cpp.inc"
      >();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/Attn/AttnAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/Attn/AttnOps.cpp.inc"
      >();
}

Operation *AttnDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

static bool isHostExpression(Attribute attr) {
  auto call = dyn_cast<ArrayAttr>(attr);
  if (!call)
    return isa<IntegerAttr, StringAttr>(attr);
  return call.size() > 1 && isa<StringAttr>(call[0]) && llvm::all_of(call, isHostExpression);
}

LogicalResult ArrayType::verify(function_ref<InFlightDiagnostic()> emitError, ArrayAttr dims, Type elementType) {
  if (!elementType.isIntOrFloat())
    return emitError() << "an array holds integers or floats, not " << elementType;
  for (Attribute dim : dims)
    if (!isHostExpression(dim))
      return emitError() << "dimension " << dim << " is not a host expression";
  return success();
}

Attribute ArrayType::getExtent(unsigned axis) const {
  Attribute dim = getDims()[axis];
  auto call = dyn_cast<ArrayAttr>(dim);
  return call && cast<StringAttr>(call[0]) == "|1" ? call[1] : dim;
}

std::optional<int64_t> ArrayType::getStaticExtent(unsigned axis) const {
  if (auto constant = dyn_cast<IntegerAttr>(getExtent(axis)))
    return constant.getInt();
  return std::nullopt;
}

LogicalResult TileType::verify(function_ref<InFlightDiagnostic()> emitError, int64_t size) {
  if (size < 1)
    return emitError() << "a tile's size must be positive, but is " << size;
  return success();
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError, int warpgroups, int stages, int outer,
                                   bool resident, bool overlap, bool pingpong, int staging, bool balance, int shallow,
                                   bool stream, bool lean, bool warpMma, int warps, bool guess, int section,
                                   bool sender, bool preload, bool multicast) {
  if (warpgroups < 1 || warpgroups > 3)
    return emitError() << "warpgroups must be 1, 2 or 3, but is " << warpgroups;
  for (auto [name, count] : {std::pair{"stages", stages}, {"outer", outer}, {"staging", staging}})
    if (count < 1 || count > 8)
      return emitError() << name << " must be between 1 and 8, but is " << count;
  if (shallow < 0 || (shallow > 0 && stages < 2))
    return emitError() << "shallow must not be negative, and needs at least 2 stages";
  if (warps != 0 && (warps < 0 || warps > 2 || warpgroups > 1 || !warpMma))
    return emitError() << "warps must be 0, or else 1 or 2 with one warpgroup and warp_mma";
  if (section < 0)
    return emitError() << "section must not be negative";
  if (overlap && stages < 2)
    return emitError() << "overlap needs at least 2 stages";
  if (pingpong && warpgroups < 2)
    return emitError() << "pingpong needs at least 2 warpgroups";
  return success();
}

ArrayRef<int64_t> attn::getShape(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getShape() : ArrayRef<int64_t>();
}

Type attn::getDataType(ArrayRef<int64_t> shape, Type element) {
  return shape.empty() ? element : RankedTensorType::get(shape, element);
}

Type attn::withElement(Type like, Type element) {
  auto tensor = dyn_cast<RankedTensorType>(like);
  return tensor ? RankedTensorType::get(tensor.getShape(), element, tensor.getEncoding()) : element;
}

Type attn::getLoadedType(ArrayType array) {
  Type element = array.getElementType();
  return element.isInteger() ? IntegerType::get(array.getContext(), element.getIntOrFloatBitWidth()) : element;
}

StringAttr attn::getArrayName(Value array) {
  if (auto paged = array.getDefiningOp<PagedOp>())
    return getArrayName(paged.getPages());
  auto scratch = array.getDefiningOp<ScratchOp>();
  return scratch ? scratch.getNameAttr() : array.getDefiningOp<ArgumentOp>().getNameAttr();
}

std::string attn::getTypeName(Type element) {
  if (element.isInteger(1))
    return "bool";
  const char *prefix = element.isBF16() ? "bf" : "f";
  if (element.isInteger())
    prefix = element.isUnsignedInteger() ? "u" : "i";
  return prefix + std::to_string(element.getIntOrFloatBitWidth());
}

bool attn::hasF32Dot(Operation *root, bool exact) {
  auto visit = [&](DotOp dot) {
    bool found = getElementTypeOrSelf(dot.getLhs()).isF32() && !(exact && dot.getTf32());
    return found ? WalkResult::interrupt() : WalkResult::advance();
  };
  return root->walk(visit).wasInterrupted();
}

Update attn::getUpdate(Operation *op) {
  return TypeSwitch<Operation *, Update>(op)
      .Case<StoreOp, ScatterOp>([](auto write) { return write.getUpdate(); })
      .Default(Update::Replace);
}

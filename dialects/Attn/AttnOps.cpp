//===- AttnOps.cpp - Verifiers of the attn dialect ------------------------===//

#include "dialects/Attn/AttnOps.h"

using namespace attnc;
using namespace attnc::attn;

#define GET_OP_CLASSES
#include "dialects/Attn/AttnOps.cpp.inc"

static LogicalResult verifyShape(Operation *op, StringRef what, Type actual, ArrayRef<int64_t> expected) {
  if (getShape(actual) == expected)
    return success();
  return op->emitOpError() << "expects " << what << " of shape [" << expected << "], but got " << actual;
}

static LogicalResult verifyRegion(Operation *op, Region &region, TypeRange arguments, TypeRange results) {
  if (!llvm::equal(region.getArgumentTypes(), arguments))
    return op->emitOpError() << "expects region arguments (" << arguments << "), but got (" << region.getArgumentTypes()
                             << ")";
  auto yield = dyn_cast<YieldOp>(region.front().back());
  if (!yield || !llvm::equal(yield.getValues().getTypes(), results))
    return op->emitOpError() << "expects its region to yield (" << results << ")";
  return success();
}

static LogicalResult verifyAxis(Operation *op, uint64_t axis, Type type) {
  if (axis < getShape(type).size())
    return success();
  return op->emitOpError() << "axis " << static_cast<int64_t>(axis) << " is not an axis of " << type;
}

static bool isWhole(Value array) { return isa_and_nonnull<ArgumentOp, ScratchOp>(array.getDefiningOp()); }

static LogicalResult verifyAccess(Operation *op, TypedValue<ArrayType> array, size_t subscripts, Type data) {
  if (!isWhole(array) && !(isa<LoadOp>(op) && array.getDefiningOp<PagedOp>()))
    return op->emitOpError("expects its array to come from attn.argument");
  if (subscripts != array.getType().getRank())
    return op->emitOpError() << "has " << subscripts << " subscripts for an array of rank "
                             << array.getType().getRank();
  if (getElementTypeOrSelf(data) != getLoadedType(array.getType()))
    return op->emitOpError() << "moves " << data << ", but the array holds " << array.getType().getElementType();
  return success();
}

static LogicalResult verifyTiles(Operation *op, ValueRange subscripts, Type data) {
  SmallVector<int64_t> shape;
  for (Value subscript : subscripts) {
    if (!isa<TileType>(subscript.getType()))
      continue;
    auto tile = subscript.getDefiningOp<TileOp>();
    if (!tile)
      return op->emitOpError("expects its tiles to come from attn.tile");
    shape.push_back(tile.getSize());
  }
  return verifyShape(op, "data", data, shape);
}

static LogicalResult verifyIndices(Operation *op, ValueRange indices, Value mask, Type data) {
  for (Type index : indices.getTypes())
    if (isa<TensorType>(index) && failed(verifyShape(op, "indices", index, getShape(data))))
      return failure();
  return verifyShape(op, "a mask", mask.getType(), getShape(data));
}

LogicalResult ArgumentOp::verify() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  if (!kernel)
    return emitOpError("must be inside attn.kernel");
  for (auto parameter : kernel.getParameters().getAsRange<ParameterAttr>())
    if (parameter.getName() == getName() &&
        (parameter.getDeclaredType().getValue() == getType() || !isa<ArrayType>(getType())))
      return success();
  return emitOpError() << "names no parameter '" << getName() << "' of type " << getType();
}

LogicalResult GridOp::verify() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getExtents().getTypes()))
    return emitOpError("expects one i64 block argument for each extent");
  return success();
}

LogicalResult PrintOp::verify() {
  if (getPieces().size() != getValues().size() + 1)
    return emitOpError("expects one more piece of text than values");
  return success();
}

LogicalResult PagedOp::verify() {
  ArrayType pages = getPages().getType();
  ArrayType table = getTable().getType();
  if (!isWhole(getPages()) || !isWhole(getTable()))
    return emitOpError("expects its arrays to come from attn.argument");
  if (!table.getElementType().isInteger(32) || getOrigin().empty() || getOrigin().size() != table.getRank())
    return emitOpError("expects a table of i32, and one index for each of its axes");
  if (getPageAxis() >= getSlotAxis() || getSlotAxis() >= pages.getRank())
    return emitOpError("expects two ascending axes of the pages");
  if (getType().getRank() != pages.getRank() || getType().getElementType() != pages.getElementType())
    return emitOpError("expects a result with the rank and the elements of the pages");
  return success();
}

LogicalResult LoadOp::verify() {
  return success(succeeded(verifyAccess(*this, getArray(), getSubscripts().size(), getType())) &&
                 succeeded(verifyTiles(*this, getSubscripts(), getType())));
}

template <typename Op> static LogicalResult verifyUpdate(Op op) {
  Type element = getElementTypeOrSelf(op.getValue());
  bool onIntegers = (element.isInteger(32) || element.isInteger(64)) && op.getUpdate() != Update::AddDeterministic;
  if (op.getUpdate() != Update::Replace && !onIntegers && !(element.isF32() && op.getUpdate() != Update::Max))
    return op.emitOpError() << "has no atomic " << stringifyUpdate(op.getUpdate()) << " for " << element;
  return success();
}

LogicalResult StoreOp::verify() {
  Type type = getValue().getType();
  return success(succeeded(verifyAccess(*this, getArray(), getSubscripts().size(), type)) &&
                 succeeded(verifyTiles(*this, getSubscripts(), type)) && succeeded(verifyUpdate(*this)));
}

LogicalResult GatherOp::verify() {
  return success(succeeded(verifyAccess(*this, getArray(), getIndices().size(), getType())) &&
                 succeeded(verifyIndices(*this, getIndices(), getMask(), getType())));
}

LogicalResult ScatterOp::verify() {
  Type type = getValue().getType();
  return success(succeeded(verifyAccess(*this, getArray(), getIndices().size(), type)) &&
                 succeeded(verifyIndices(*this, getIndices(), getMask(), type)) && succeeded(verifyUpdate(*this)));
}

LogicalResult BroadcastOp::verify() {
  ArrayRef<int64_t> from = getShape(getSource());
  if (getAxes().size() != from.size())
    return emitOpError("expects one entry in `axes` for each axis of the source");
  int64_t previous = -1;
  for (auto [size, axis] : llvm::zip(from, getAxes())) {
    if (axis <= previous || axis >= getType().getRank())
      return emitOpError("expects ascending axes of the result");
    if (size != 1 && size != getType().getDimSize(axis))
      return emitOpError() << "cannot stretch an axis of " << size << " to " << getType().getDimSize(axis);
    previous = axis;
  }
  return success();
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> from = getShape(getSource());
  return verifyShape(*this, "a result", getType(), {from[1], from[0]});
}

LogicalResult ReshapeOp::verify() {
  if (getSource().getType().getNumElements() != getType().getNumElements())
    return emitOpError() << "cannot turn " << getSource().getType().getNumElements() << " elements into "
                         << getType().getNumElements();
  return success();
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyAxis(*this, getAxis(), getSource().getType())))
    return failure();
  SmallVector<int64_t> shape(getShape(getSource()));
  shape.erase(shape.begin() + getAxis());
  return verifyShape(*this, "a result", getType(), shape);
}

LogicalResult CumsumOp::verify() { return verifyAxis(*this, getAxis(), getType()); }

LogicalResult DotOp::verify() {
  ArrayRef<int64_t> lhs = getShape(getLhs());
  int64_t columns = getShape(getRhs())[1];
  return success(succeeded(verifyShape(*this, "a right operand", getRhs().getType(), {lhs[1], columns})) &&
                 succeeded(verifyShape(*this, "a result", getType(), {lhs[0], columns})));
}

LogicalResult ScanOp::verifyRegions() {
  if (getBody()->getNumArguments() < 2)
    return emitOpError("expects its body to take the tile's start and `keep`");
  ArrayRef<int64_t> shape = getShape(getKeep());
  size_t rank = getFixed() ? 2 : 1;
  if (shape.size() != rank)
    return emitOpError() << "expects `keep` of rank " << rank << ", but got " << getKeep().getType();
  if (failed(verifyAxis(*this, getAxis(), getKeep().getType())))
    return failure();
  if (getFixed() && (!getFixed().getDefiningOp<TileOp>() || getFixed().getType().getSize() != shape[1 - getAxis()]))
    return emitOpError() << "expects an attn.tile of size " << shape[1 - getAxis()] << " as its fixed tile";

  Builder builder(getContext());
  Type keep = getDataType(shape, builder.getI1Type());
  SmallVector<Type> positions(rank, getDataType(shape, builder.getI64Type()));
  SmallVector<Type> arguments{builder.getI64Type(), keep};
  llvm::append_range(arguments, getResultTypes());
  return success(succeeded(verifyRegion(*this, getPredicate(), positions, keep)) &&
                 succeeded(verifyRegion(*this, getRegion(), arguments, getResultTypes())));
}

template <typename Op> static LogicalResult verifyPositional(Op op, SmallVector<Type> arguments) {
  arguments.append(2, withElement(op.getType(), IntegerType::get(op.getContext(), 64)));
  return success(succeeded(verifyTiles(op, {op.getRows(), op.getColumns()}, op.getType())) &&
                 succeeded(verifyRegion(op, op.getRegion(), arguments, op.getType())));
}

LogicalResult BiasOp::verifyRegions() { return verifyPositional(*this, {}); }

LogicalResult ScoreOp::verifyRegions() { return verifyPositional(*this, {getType()}); }

LogicalResult BeforeOp::verify() {
  return verifyShape(*this, "limits", getLimits().getType(), getType().getDimSize(0));
}

LogicalResult RampOp::verify() { return verifyShape(*this, "starts", getFirst().getType(), getType().getDimSize(0)); }

LogicalResult PatchOp::verifyRegions() {
  return success(succeeded(verifyShape(*this, "a condition", getNeeded().getType(), getType().getDimSize(0))) &&
                 succeeded(verifyRegion(*this, getRegion(), {}, getType())));
}

LogicalResult PullbackOp::verifyRegions() {
  if (!getElementTypeOrSelf(getType()).isF32() || (getInput() && getInput().getType() != getType()))
    return emitOpError("expects an f32 cotangent, and an input of the same type");
  auto suits = [](Value primal, Value gradient) {
    auto array = dyn_cast<ArrayType>(primal.getType());
    auto sums = cast<ArrayType>(gradient.getType());
    return sums.getElementType().isF32() && sums.getRank() == (array ? array.getRank() : 1);
  };
  if (!llvm::all_of_zip(getPrimals(), getGradients(), suits))
    return emitOpError("expects an f32 array for each primal, with its axes, or with one axis for a scalar");
  return verifyRegion(*this, getRegion(), {}, getType());
}

//===- WarpOps.cpp - Verifiers of the warp dialect ------------------------===//

#include "dialects/Warp/WarpOps.h"

using namespace attnc;
using namespace attnc::warp;

/// As a type of its own, or as a buffer without its dialect's prefix.
static ParseResult parseOperand(OpAsmParser &parser, Type &type) {
  BufferType buffer;
  if (OptionalParseResult parsed = parser.parseOptionalType(type); parsed.has_value())
    return *parsed;
  ParseResult result = parser.parseCustomTypeWithFallback(buffer);
  type = buffer;
  return result;
}

static void printOperand(OpAsmPrinter &printer, Operation *, Type type) {
  if (auto buffer = dyn_cast<BufferType>(type))
    printer.printStrippedAttrOrType(buffer);
  else
    printer << type;
}

#define GET_OP_CLASSES
#include "dialects/Warp/WarpOps.cpp.inc"

int64_t StageOp::getNumWarps() {
  uint64_t end = 1;
  for (RoleOp role : getOps<RoleOp>())
    end = std::max(end, role.getFirst() + role.getWarps());
  return static_cast<int64_t>(llvm::alignTo(end, getSchedule().getWarps() ? 1 : kGroupWarps));
}

LogicalResult StageOp::verifyRegions() {
  uint64_t next = 0;
  for (RoleOp role : getOps<RoleOp>()) {
    if (role.getFirst() < next)
      return role.emitOpError() << "starts at warp " << role.getFirst() << ", but earlier roles reach warp "
                                << next - 1;
    next = role.getFirst() + role.getWarps();
  }
  if (next > 32)
    return emitOpError() << "has " << next << " warps, but a block holds 32";
  return success();
}

LogicalResult RoleOp::verify() {
  if (getWarps() < 1 || (getElected() && getWarps() != 1))
    return emitOpError("needs at least one warp, and exactly one if it is elected");
  if (std::optional<uint64_t> registers = getRegisters()) {
    if (*registers % 8 != 0 || *registers < 24 || *registers > 256)
      return emitOpError() << "asks for " << *registers << " registers; setmaxnreg takes multiples of 8 from 24 to 256";
    if (getFirst() % kGroupWarps != 0)
      return emitOpError("sets its registers, so it must start a warpgroup");
  }
  return success();
}

void AgreedOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  setRange(getResult(), operands[0]);
}

static bool covers(ArrayRef<int64_t> outer, ArrayRef<int64_t> inner) {
  return outer.size() == inner.size() && llvm::all_of_zip(outer, inner, std::greater_equal<>());
}

static LogicalResult verifyFits(Operation *op, RankedTensorType tensor, BufferType buffer) {
  bool fits = buffer.getSwizzle() ? covers(buffer.getShape(), tensor.getShape())
                                  : ShapedType::getNumElements(buffer.getShape()) >= tensor.getNumElements();
  if (!fits || tensor.getElementType() != buffer.getElementType())
    return op->emitOpError() << "cannot fit " << tensor << " in " << buffer;
  return success();
}

LogicalResult WriteOp::verify() { return verifyFits(*this, getValue().getType(), getBuffer().getType()); }

LogicalResult ReadOp::verify() {
  if (getTransposed() && (!getBuffer().getType().getSwizzle() || !(isAccumulator(getType()) || isFragments(getType()))))
    return emitOpError("transposes only from a swizzled buffer to accumulator layout");
  return verifyFits(*this,
                    getTransposed() ? RankedTensorType::get({getType().getDimSize(1), getType().getDimSize(0)},
                                                            getType().getElementType())
                                    : getType(),
                    getBuffer().getType());
}

template <typename Op> static LogicalResult verifyWords(Op op) {
  return verifyFits(op, RankedTensorType::get(std::ssize(op.getWords()), IntegerType::get(op.getContext(), 32)),
                    op.getBuffer().getType());
}

LogicalResult SendOp::verify() { return verifyWords(*this); }

LogicalResult ReceiveOp::verify() { return verifyWords(*this); }

template <typename Op> static LogicalResult verifyOrigin(Op op) {
  unsigned rank = op.getArray().getType().getRank();
  if (op.getOrigin().size() != rank || op.getRowAxis() + 1 >= rank)
    return op.emitOpError("expects one coordinate for each axis, and a row axis before the last");
  auto paged = op.getArray().template getDefiningOp<attn::PagedOp>();
  if constexpr (llvm::is_one_of<Op, CopyInOp, FetchOp>::value) {
    if (op.getRun().has_value() != static_cast<bool>(paged) ||
        (paged && (paged.getSize() % *op.getRun() != 0 || paged.getSlotAxis() != op.getRowAxis() || !op.getLimit())))
      return op.emitOpError("expects a run that divides a page, and limited rows along the slots, for a paged array");
  } else if (paged) {
    return op.emitOpError("cannot take a paged array");
  }
  return success();
}

template <typename Op> static LogicalResult verifyCopy(Op op, BufferType buffer) {
  attn::ArrayType array = op.getArray().getType();
  if (failed(verifyOrigin(op)))
    return failure();
  if (array.getRank() > 5)
    return op.emitOpError("needs a tensor map of more than 5 axes");
  bool isRow = llvm::is_one_of<Op, CopyInOp, FetchOp>::value && buffer.getShape().size() == 2 &&
               buffer.getShape()[0] == 1 && buffer.getBytes() >= 128;
  if (buffer.getPaired() && !std::is_same_v<Op, FetchOp>)
    return op.emitOpError("cannot use a paired buffer, whose swizzle TMA lacks");
  if ((!buffer.getSwizzle() && !isRow) || buffer.getElementType() != attn::getLoadedType(array))
    return op.emitOpError() << "expects a swizzled buffer of " << array.getElementType() << ", but got " << buffer;
  return success();
}

template <typename Op> static LogicalResult verifyBox(Op op) {
  BufferType buffer = op.getBuffer().getType();
  if (failed(verifyCopy(op, buffer)))
    return failure();
  if (!covers(buffer.getShape(), op.getBox()) || op.getBox()[1] % buffer.getPanelColumns() != 0)
    return op.emitOpError() << "expects a box of whole panels within " << buffer;
  if (op.getBox()[0] > 256)
    return op.emitOpError() << "has a box of " << op.getBox()[0] << " rows, but TMA copies at most 256";
  return success();
}

static bool isPaired(Operation *op) {
  auto stage = op->getParentOfType<StageOp>();
  return stage && stage.getPaired();
}

LogicalResult ArriveOp::verify() {
  if (getMulticast() && (getBytes() != 0 || !isPaired(*this)))
    return emitOpError("is multicast, so it needs a paired stage and expects no bytes");
  return success();
}

LogicalResult CopyInOp::verify() {
  if (failed(verifyBox(*this)))
    return failure();
  if (std::optional<uint64_t> run = getRun();
      run && (*run % kMmaDepth != 0 || getBox()[0] % *run != 0 || getOptional()))
    return emitOpError("expects whole runs of a multiple of 16 rows, in a copy that is not optional");
  if (getMulticast() && (getRun() || !isPaired(*this)))
    return emitOpError("is multicast, so it needs a paired stage and an array without pages");
  return success();
}

LogicalResult WarmOp::verify() { return verifyBox(*this); }

LogicalResult DrainOp::verify() {
  return getBuffer().getType().getElementType().isF32() ? verifyBox(*this) : emitOpError("adds only f32");
}

LogicalResult FillOp::verify() { return verifyCopy(*this, getBuffer().getType()); }

LogicalResult CopyOutOp::verify() {
  if (!isAccumulator(getValue().getType()))
    return emitOpError("expects a value in accumulator layout");
  if (getAdd() != getValue().getType().getElementType().isF32())
    return emitOpError("either adds f32 or stores 16-bit floats");
  if (getTransposed() && !getAdd())
    return emitOpError("transposes only what it adds");
  return verifyCopy(*this, getStaging().getType());
}

LogicalResult FetchOp::verify() {
  BufferType buffer = getBuffer().getType();
  if (buffer.getSwizzle() && buffer.getShape()[0] % kMmaDepth != 0)
    return emitOpError() << "expects a multiple of 16 rows, but got " << buffer;
  return verifyCopy(*this, buffer);
}

LogicalResult PutOp::verify() {
  Type element = getValue().getType().getElementType();
  if (!isFragments(getValue().getType()) || element != getArray().getType().getElementType())
    return emitOpError("expects a value of the array's type, in the accumulator layout of mma.sync");
  if (!element.isF32() && (getAdd() || !isShortFloat(element)))
    return emitOpError("stores floats, and adds only f32");
  return verifyOrigin(*this);
}

Type MmaOp::getElementType() {
  auto buffer = dyn_cast<BufferType>(getRhs().getType());
  return buffer ? buffer.getElementType() : getElementTypeOrSelf(getRhs());
}

LogicalResult MmaOp::verify() {
  auto isInLayout = getByWarp() ? isFragments : isAccumulator;
  if (!isInLayout(getType()) || !getType().getElementType().isF32())
    return emitOpError("expects an f32 result in accumulator layout");
  if (getByWarp() && getAsync())
    return emitOpError("cannot be async, as mma.sync is not");
  if (getAccumulator() && getAccumulator().getType() != getType())
    return emitOpError("expects the accumulator to have the result's type");
  if (getDepth() % kMmaDepth != 0)
    return emitOpError() << "expects a depth that is a multiple of 16, but got " << getDepth();

  const Layout &layout = getLayout(getResult());
  auto depth = static_cast<int64_t>(getDepth());
  Type element = getElementType();
  auto verifyBuffer = [&](BufferType buffer, bool transposed, int64_t rows, int64_t columns) -> LogicalResult {
    if (transposed)
      std::swap(rows, columns);
    if (!buffer.getSwizzle() || !covers(buffer.getShape(), {rows, columns}) || buffer.getElementType() != element ||
        !(isShortFloat(element) || (getByWarp() && element.isF32())) || (buffer.getPaired() && !getByWarp()))
      return emitOpError() << "reads " << rows << " x " << columns << " swizzled " << (getByWarp() ? "" : "16-bit ")
                           << "floats from " << buffer;
    return success();
  };
  if (auto buffer = dyn_cast<BufferType>(getRhs().getType())) {
    if (failed(verifyBuffer(buffer, getTransposeRhs(), depth, layout.getExtent(1))))
      return failure();
  } else if (!getByWarp() || getTransposeRhs() || !isShortFloat(element) ||
             getLayout(getRhs()) != layout.getRightOperand(depth)) {
    return emitOpError("takes a right operand from registers only by_warp, as 16-bit floats in its own layout");
  }
  if (auto buffer = dyn_cast<BufferType>(getLhs().getType()))
    return verifyBuffer(buffer, getTransposeLhs(), layout.getExtent(0), depth);
  if (getTransposeLhs() || getElementTypeOrSelf(getLhs()) != element ||
      getLayout(getLhs()) != layout.getLeftOperand(depth))
    return emitOpError() << "expects a left operand of " << layout.getExtent(0) << " x " << depth << ' ' << element
                         << " in accumulator layout, not transposed";
  return success();
}

void ShuffleOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  setRange(getResult(), operands[0]);
}

LogicalResult ShuffleOp::verify() {
  const Layout &layout = getLayout(getResult());
  if (layout.getRank() != 1 ||
      getLayout(getSource()) != Layout::striped(getType().getDimSize(0), layout.getSize(Level::Warp)))
    return emitOpError("expects a vector that is striped over the lanes of each warp");
  if (!layout.isStriped(kWarpLanes))
    return emitOpError("expects a result in which each register comes from one register of the source");
  return success();
}

static Type getFoldedType(Type source, int axis, Within within) {
  Layout layout = getLayout(source).fold(axis, within == Within::Thread ? Level::Lane : Level::Warp);
  SmallVector<int64_t> shape(attn::getShape(source));
  shape[axis] = layout.getExtent(axis);
  return withLayout(RankedTensorType::get(shape, getElementTypeOrSelf(source)), layout);
}

LogicalResult AnyOp::verify() {
  return getSource().getType().getElementType().isInteger(1) ? success() : emitOpError("expects booleans");
}

void FoldOp::build(OpBuilder &builder, OperationState &state, attn::Combiner combiner, Value source, int axis,
                   Within within) {
  build(builder, state, getFoldedType(source.getType(), axis, within), combiner, source, axis, within);
}

LogicalResult FoldOp::verify() {
  if (getAxis() >= attn::getShape(getSource()).size())
    return emitOpError() << "axis " << getAxis() << " is not an axis of the source";
  Type expected = getFoldedType(getSource().getType(), static_cast<int>(getAxis()), getWithin());
  if (getType() != expected)
    return emitOpError() << "expects a result of type " << expected;
  return success();
}

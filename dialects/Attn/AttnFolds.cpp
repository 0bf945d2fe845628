//===- AttnFolds.cpp - Canonical form and integer ranges ------------------===//
//
// The canonical form computes on as few axes as it can and broadcasts last, so
// that what depends only on a row, or only on a column, is a vector.
//
//===----------------------------------------------------------------------===//

#include "dialects/Attn/Scalar.h"

#include "mlir/Dialect/CommonFolders.h"
#include "mlir/IR/Matchers.h"

using namespace attnc;
using namespace attnc::attn;

int64_t attn::floorDivide(int64_t lhs, int64_t rhs) {
  if (rhs == 0 || rhs == -1)
    return static_cast<int64_t>(static_cast<uint64_t>(lhs) * static_cast<uint64_t>(rhs));
  return llvm::divideFloorSigned(lhs, rhs);
}

int64_t attn::floorModulo(int64_t lhs, int64_t rhs) {
  if (rhs == 0 || rhs == -1)
    return 0;
  int64_t remainder = lhs % rhs;
  return remainder != 0 && (remainder < 0) != (rhs < 0) ? remainder + rhs : remainder;
}

static Attribute foldDivision(ArrayRef<Attribute> operands, int64_t (*divide)(int64_t, int64_t)) {
  return constFoldBinaryOp<IntegerAttr, APInt, void>(operands, [&](const APInt &lhs, const APInt &rhs) {
    return APInt(64, divide(lhs.getSExtValue(), rhs.getSExtValue()), /*isSigned=*/true);
  });
}

OpFoldResult FloorDivOp::fold(FoldAdaptor adaptor) {
  if (matchPattern(getRhs(), m_One()))
    return getLhs();
  return foldDivision(adaptor.getOperands(), floorDivide);
}

OpFoldResult ModOp::fold(FoldAdaptor adaptor) { return foldDivision(adaptor.getOperands(), floorModulo); }

OpFoldResult SizeOp::fold(FoldAdaptor) { return dyn_cast<IntegerAttr>(getExtent()); }

/// The one value of a constant scalar or of a constant splat.
static Attribute getSplat(Attribute constant) {
  if (auto splat = dyn_cast_or_null<SplatElementsAttr>(constant))
    return splat.getSplatValue<Attribute>();
  return isa_and_nonnull<IntegerAttr, FloatAttr>(constant) ? constant : Attribute();
}

static OpFoldResult foldSplat(Attribute constant, ShapedType type) {
  Attribute splat = getSplat(constant);
  return splat ? DenseElementsAttr::get(type, splat) : OpFoldResult();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  if (getSource().getType() == getType())
    return getSource();
  if (auto inner = getSource().getDefiningOp<BroadcastOp>()) {
    setAxes(llvm::map_to_vector(inner.getAxes(), [&](int64_t axis) { return getAxes()[axis]; }));
    getSourceMutable().assign(inner.getSource());
    return getResult();
  }
  return foldSplat(adaptor.getSource(), getType());
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (auto inner = getSource().getDefiningOp<TransposeOp>(); inner && inner.getSource().getType() == getType())
    return inner.getSource();
  return foldSplat(adaptor.getSource(), getType());
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (getSource().getType() == getType())
    return getSource();
  return foldSplat(adaptor.getSource(), getType());
}

//===----------------------------------------------------------------------===//
// Broadcasting last
//===----------------------------------------------------------------------===//

/// f(broadcast(x), broadcast(y)) becomes broadcast(f(x, y)), for an `op` that
/// works element by element on its tensor operands.
static LogicalResult broadcastLast(Operation *op, PatternRewriter &rewriter) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type || type.getEncoding())
    return failure();

  // All operands that vary must vary along the same axes.
  BroadcastOp widest;
  for (Value operand : op->getOperands()) {
    Attribute constant;
    if (!isa<TensorType>(operand.getType()) || (matchPattern(operand, m_Constant(&constant)) && getSplat(constant)))
      continue;
    auto broadcast = operand.getDefiningOp<BroadcastOp>();
    if (!broadcast)
      return failure();
    if (broadcast.getAxes().empty())
      continue;
    if (widest &&
        (widest.getAxes() != broadcast.getAxes() || getShape(widest.getSource()) != getShape(broadcast.getSource())))
      return failure();
    widest = broadcast;
  }
  ArrayRef<int64_t> shape = widest ? getShape(widest.getSource()) : ArrayRef<int64_t>();
  ArrayRef<int64_t> axes = widest ? widest.getAxes() : ArrayRef<int64_t>();

  auto narrow = [&](Value operand) -> Value {
    if (!isa<TensorType>(operand.getType()))
      return operand;
    Value source;
    if (Attribute constant; matchPattern(operand, m_Constant(&constant)))
      source = arith::ConstantOp::create(rewriter, op->getLoc(), cast<TypedAttr>(getSplat(constant)));
    else
      source = operand.getDefiningOp<BroadcastOp>().getSource();
    if (getShape(source) == shape)
      return source;
    return rewriter.createOrFold<BroadcastOp>(op->getLoc(), getDataType(shape, source.getType()), source,
                                              ArrayRef<int64_t>());
  };
  SmallVector<Value> operands = llvm::map_to_vector(op->getOperands(), narrow);
  Operation *narrowed = rewriter.clone(*op);
  narrowed->setOperands(operands);
  narrowed->getResult(0).setType(getDataType(shape, type.getElementType()));
  rewriter.replaceOpWithNewOp<BroadcastOp>(op, type, narrowed->getResult(0), axes);
  return success();
}

LogicalResult GatherOp::canonicalize(GatherOp op, PatternRewriter &rewriter) { return broadcastLast(op, rewriter); }

/// `tensor` without an axis along which it does not vary, or null.
static Value dropAxis(PatternRewriter &rewriter, Value tensor, int64_t axis, bool build) {
  SmallVector<int64_t> shape(getShape(tensor));
  if (shape.empty())
    return tensor;
  shape.erase(shape.begin() + axis);
  if (Attribute constant; matchPattern(tensor, m_Constant(&constant)) && getSplat(constant))
    return build ? createBroadcast(
                       rewriter, tensor.getLoc(),
                       arith::ConstantOp::create(rewriter, tensor.getLoc(), cast<TypedAttr>(getSplat(constant))), shape)
                 : tensor;
  auto broadcast = tensor.getDefiningOp<BroadcastOp>();
  if (!broadcast || llvm::is_contained(broadcast.getAxes(), axis))
    return {};
  auto axes = llvm::map_to_vector(broadcast.getAxes(), [&](int64_t kept) { return kept - (kept > axis ? 1 : 0); });
  return build ? createBroadcast(rewriter, tensor.getLoc(), broadcast.getSource(), shape, axes) : tensor;
}

/// What is added to one element is summed first.
LogicalResult ScatterOp::canonicalize(ScatterOp op, PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op.getValue()).isF32() || op.getUpdate() == Update::Replace)
    return failure();
  MutableArrayRef<OpOperand> places = op->getOpOperands().drop_front(2);
  for (int64_t axis : llvm::reverse(llvm::seq(std::ssize(getShape(op.getValue()))))) {
    if (cast<RankedTensorType>(op.getValue().getType()).getEncoding() ||
        !llvm::all_of(places, [&](OpOperand &place) { return dropAxis(rewriter, place.get(), axis, /*build=*/false); }))
      continue;
    rewriter.modifyOpInPlace(op, [&] {
      op.getValueMutable().assign(createReduce(rewriter, op.getLoc(), Combiner::Sum, op.getValue(), axis));
      for (OpOperand &place : places)
        place.set(dropAxis(rewriter, place.get(), axis, /*build=*/true));
    });
    return success();
  }
  return failure();
}

namespace {
struct BroadcastLast : OpTraitRewritePattern<OpTrait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (op->getNumResults() != 1 || isa<MaskOp>(op) || !op->getParentOfType<KernelOp>())
      return failure();
    return broadcastLast(op, rewriter);
  }
};
} // namespace

void AttnDialect::getCanonicalizationPatterns(RewritePatternSet &patterns) const {
  patterns.add<BroadcastLast>(getContext());
}

//===----------------------------------------------------------------------===//
// Integer ranges
//===----------------------------------------------------------------------===//

static ConstantIntRanges between(int64_t low, int64_t high) {
  return ConstantIntRanges::fromSigned(APInt(64, low, /*isSigned=*/true), APInt(64, high, /*isSigned=*/true));
}

void SizeOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn setRange) {
  setRange(getResult(), between(0, kMaxExtent));
}

void IotaOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn setRange) {
  setRange(getResult(), between(0, getType().getDimSize(0) - 1));
}

void RandomOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn setRange) {
  setRange(getResult(), between(0, UINT16_MAX));
}

void BroadcastOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  setRange(getResult(), operands[0]);
}

void TransposeOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  setRange(getResult(), operands[0]);
}

void FloorDivOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  int64_t divisor = operands[1].smin().getSExtValue();
  if (divisor < 0) {
    // A quotient is no further from zero than its dividend.
    APInt most = llvm::APIntOps::umax(operands[0].smin().abs(), operands[0].smax().abs());
    return setRange(getResult(),
                    most.isNegative() ? ConstantIntRanges::maxRange(64) : ConstantIntRanges::fromSigned(-most, most));
  }
  divisor = std::max<int64_t>(divisor, 1);
  setRange(getResult(), between(std::min<int64_t>(floorDivide(operands[0].smin().getSExtValue(), divisor), 0),
                                std::max<int64_t>(floorDivide(operands[0].smax().getSExtValue(), divisor), 0)));
}

void ModOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  setRange(getResult(), between(std::min<int64_t>(operands[1].smin().getSExtValue(), -1) + 1,
                                std::max<int64_t>(operands[1].smax().getSExtValue(), 1) - 1));
}

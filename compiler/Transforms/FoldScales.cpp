//===- FoldScales.cpp - Cheap arithmetic between dots ---------------------===//
//
// A softmax step, as it is written and as this pass leaves it:
//
//   s = mask(dot * c)              x = mask(dot)
//   m = max(s)                     m = max(x) * c
//   p = exp(s - m)                 p = exp2(fma(x, c log2(e), -m log2(e)))
//   acc = dot(p, v, acc * r)       acc = dot(p, v, patch acc where r != 1)
//
// That needs c > 0 and a moderate m; branches that are rarely taken cover the
// rest. Only f32 values computed from a dot are touched: a dot's own rounding
// is unspecified, so nobody can rely on their last bits.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/PositionFunction.h"
#include "compiler/Analysis/Slice.h"
#include "compiler/Transforms/Passes.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"

#include <numbers>

namespace attnc {
#define GEN_PASS_DEF_FOLDSCALESPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using Predicate = arith::CmpFPredicate;

namespace {
/// Up to this shift, rounding shift * log2(e) moves a weight by less than 2^-12 of itself.
constexpr double kMaxShift = 4096;
/// Below this, scale * log2(e) is finite.
constexpr double kMaxScale = 0x1p100;

/// The vector that a matrix repeats along its rows.
Value getPerRow(Value matrix) {
  auto broadcast = matrix.getDefiningOp<attn::BroadcastOp>();
  ArrayRef<int64_t> shape = attn::getShape(matrix);
  bool matches = broadcast && shape.size() == 2 && broadcast.getAxes() == ArrayRef<int64_t>{0} &&
                 attn::getShape(broadcast.getSource())[0] == shape[0];
  return matches ? broadcast.getSource() : Value();
}

class Folder {
public:
  explicit Folder(attn::KernelOp kernel) : kernel(kernel), builder(kernel.getLoc(), kernel.getContext()) {}

  void run() {
    each<arith::DivFOp>(&Folder::divideByConstant);
    each<arith::MulFOp>(&Folder::mergeFactors);
    each<attn::ReduceOp>(&Folder::scaleAfterMaximum);
    each<math::ExpOp>(&Folder::fuseExponential);
    each<attn::DotOp>(&Folder::skipRescale);
    each<arith::AddFOp>(&Folder::contract);
    each<math::TanhOp>(&Folder::approximate<math::TanhOp>);
    each<math::ExpOp>(&Folder::approximate<math::ExpOp>);
    each<math::Exp2Op>(&Folder::approximate<math::Exp2Op>);
    each<arith::DivFOp>(&Folder::approximate<arith::DivFOp>);
  }

private:
  /// value = base * factor, for a positive scalar factor.
  struct Scaled {
    Value base, factor;
  };

  template <typename Op> void each(void (Folder::*rewrite)(Op)) {
    SmallVector<Op> ops;
    DenseSet<Value> dependents = findDotDependents(kernel);
    kernel.walk([&](Op op) {
      if (dependents.contains(op) && isa<TensorType>(op.getType()) && getElementTypeOrSelf(op.getType()).isF32())
        ops.push_back(op);
    });
    for (Op op : ops) {
      moveTo(op);
      (this->*rewrite)(op);
    }
    // Dead ops would count as users.
    kernel.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (isOpTriviallyDead(op))
        op->erase();
    });
    scaled.clear();
  }

  void moveTo(Operation *op) {
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
  }

  Value constant(Value like, double value) { return createFloat(builder, builder.getLoc(), like.getType(), value); }
  Value spread(Value source, Value like) {
    return createBroadcast(builder, builder.getLoc(), source, attn::getShape(like),
                           llvm::to_vector(llvm::seq(std::ssize(attn::getShape(source)))));
  }
  Value multiply(Value lhs, Value rhs) { return builder.createOrFold<arith::MulFOp>(lhs, spread(rhs, lhs)); }
  Value compare(Predicate predicate, Value lhs, double rhs) {
    return builder.createOrFold<arith::CmpFOp>(predicate, lhs, constant(lhs, rhs));
  }
  Value select(Value condition, Value yes, Value no) {
    return builder.createOrFold<arith::SelectOp>(condition, yes, no);
  }

  Value patch(Value source, Value needed, function_ref<Value()> build) {
    auto op = attn::PatchOp::create(builder, source, needed);
    builder.createBlock(&op.getRegion());
    attn::YieldOp::create(builder, build());
    builder.setInsertionPointAfter(op);
    return op;
  }

  std::optional<Scaled> matchProduct(Value value) {
    if (auto product = value.getDefiningOp<arith::MulFOp>())
      for (unsigned side : {1, 0})
        if (Value scalar = getUniform(builder, product->getOperand(side)))
          return Scaled{product->getOperand(1 - side), scalar};
    return std::nullopt;
  }

  void divideByConstant(arith::DivFOp op) {
    APFloat divisor(0.0F);
    if (matchPattern(op.getRhs(), m_ConstantFloat(&divisor)) && std::isnormal(1 / divisor.convertToFloat()))
      op.replaceAllUsesWith(multiply(op.getLhs(), constant(op, 1 / divisor.convertToDouble())));
  }

  /// (x * a) * b becomes x * (a * b), where b is a constant that cannot make a * b overflow.
  void mergeFactors(arith::MulFOp op) {
    APFloat outer(0.0F);
    if (!matchPattern(op.getRhs(), m_ConstantFloat(&outer)) || std::abs(outer.convertToFloat()) > 1)
      return;
    if (std::optional<Scaled> inner = matchProduct(op.getLhs()))
      op.replaceAllUsesWith(
          multiply(inner->base, multiply(inner->factor, constant(inner->factor, outer.convertToDouble()))));
  }

  /// Rewrites `value` as a product with a positive scalar, if it is one under any number of masks.
  std::optional<Scaled> factorize(Value value) {
    Operation *op = value.getDefiningOp();
    if (auto known = scaled.find(value); known != scaled.end())
      return known->second;
    if (!op)
      return std::nullopt;
    OpBuilder::InsertionGuard guard(builder);
    moveTo(op);
    std::optional<Scaled> result = matchProduct(value);
    if (result) {
      auto [base, factor] = *result;
      Value usable = builder.createOrFold<arith::AndIOp>(compare(Predicate::OGT, factor, 0),
                                                         compare(Predicate::OLT, factor, kMaxScale));
      auto keep = [&](OpBuilder &, Location) { scf::YieldOp::create(builder, base); };
      auto apply = [&](OpBuilder &, Location) { scf::YieldOp::create(builder, multiply(base, factor)); };
      if (!matchPattern(usable, m_One()))
        result = {scf::IfOp::create(builder, usable, keep, apply).getResult(0),
                  select(usable, factor, constant(factor, 1))};
      bounded.insert(result->factor);
    } else if (isa<attn::MaskOp, arith::SelectOp>(op)) {
      unsigned source = isa<attn::MaskOp>(op) ? 0 : 1;
      if (!matchPattern(op->getOperand(2), m_NegInfFloat()) || !(result = factorize(op->getOperand(source))))
        return std::nullopt;
      Operation *masked = builder.clone(*op);
      masked->setOperand(source, result->base);
      result->base = masked->getResult(0);
    } else {
      return std::nullopt;
    }
    Value product = arith::MulFOp::create(builder, result->base, spread(result->factor, value));
    value.replaceAllUsesWith(product);
    return scaled[product] = *result;
  }

  void scaleAfterMaximum(attn::ReduceOp op) {
    if (op.getCombiner() != attn::Combiner::Max)
      return;
    if (std::optional<Scaled> source = factorize(op.getSource())) {
      Value peak = attn::ReduceOp::create(builder, op.getType(), op.getCombiner(), source->base, op.getAxis());
      op.replaceAllUsesWith(multiply(peak, source->factor));
    }
  }

  void fuseExponential(math::ExpOp op) {
    auto difference = op.getOperand().getDefiningOp<arith::SubFOp>();
    Value shift = difference ? getPerRow(difference.getRhs()) : Value();
    if (!shift)
      return;
    // Any factor will do here, provided that its product with log2(e) is finite.
    Value one = createFloat(builder, op.getLoc(), builder.getF32Type(), 1);
    auto [base, factor] = matchProduct(difference.getLhs()).value_or(Scaled{difference.getLhs(), one});
    Value log2e = constant(shift, std::numbers::log2e);
    Value slope = multiply(log2e, factor);
    Value extreme = compare(Predicate::UGT, math::AbsFOp::create(builder, shift), kMaxShift);
    if (!isBounded(factor))
      extreme = arith::OrIOp::create(builder, extreme,
                                     compare(Predicate::UGT, math::AbsFOp::create(builder, slope), kMaxScale));
    Value input = patch(base, extreme, [&] {
      Value exact = arith::SubFOp::create(builder, multiply(base, factor), spread(shift, base));
      return select(spread(extreme, base), exact, base);
    });
    Value offset = select(extreme, constant(shift, 0), multiply(shift, constant(shift, -std::numbers::log2e)));
    Value exponent =
        math::FmaOp::create(builder, input, spread(select(extreme, log2e, slope), base), spread(offset, base));
    op.replaceAllUsesWith(math::Exp2Op::create(builder, exponent).getResult());
  }

  /// Whether a scalar is known to lie within kMaxScale.
  bool isBounded(Value factor) {
    APFloat number(0.0F);
    return bounded.contains(factor) ||
           (matchPattern(factor, m_ConstantFloat(&number)) && std::abs(number.convertToDouble()) < kMaxScale);
  }

  void skipRescale(attn::DotOp op) {
    auto product = op.getAccumulator().getDefiningOp<arith::MulFOp>();
    for (unsigned side = 0; product && side < 2; ++side) {
      Value rescale = getPerRow(product->getOperand(side));
      Value source = product->getOperand(1 - side);
      if (rescale && isa<BlockArgument>(source) && product->hasOneUse())
        return op.getAccumulatorMutable().assign(
            patch(source, compare(Predicate::UNE, rescale, 1), [&] { return multiply(source, rescale); }));
    }
  }

  void contract(arith::AddFOp op) {
    for (unsigned side : {0, 1})
      if (auto product = op->getOperand(side).getDefiningOp<arith::MulFOp>(); product && product->hasOneUse())
        return op.replaceAllUsesWith(
            math::FmaOp::create(builder, product.getLhs(), product.getRhs(), op->getOperand(1 - side)).getResult());
  }

  template <typename Op> void approximate(Op op) { op.setFastmath(arith::FastMathFlags::afn); }

  attn::KernelOp kernel;
  ImplicitLocOpBuilder builder;
  DenseMap<Value, Scaled> scaled;
  DenseSet<Value> bounded;
};

struct FoldScalesPass : attnc::impl::FoldScalesPassBase<FoldScalesPass> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<attn::KernelOp>())
      Folder(kernel).run();
  }
};
} // namespace

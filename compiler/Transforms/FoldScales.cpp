//===- FoldScales.cpp - Cheap arithmetic between dots ---------------------===//
//
// A softmax step, as it is written and as this pass leaves it:
//
//   s = mask(dot * c)              x = mask(dot)
//   m = max(s)                     m = max(x) * c
//   p = exp(s - m)                 p = exp2(fma(x, c log2(e), -m log2(e)))
//   acc = dot(p, v, acc * r)       acc = dot(p, v, patch acc where r != 1)
//
// With a term such as ALiBi's, s = dot * c + n * u, x is fma(n, u / c, dot).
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
/// Below this, a product with any integer is finite.
constexpr double kMaxSlope = 0x1p60;

Value getPerRow(Value matrix) { return attn::getShape(matrix).size() == 2 ? getVector(matrix, 0) : Value(); }

class Folder {
public:
  explicit Folder(attn::KernelOp kernel) : kernel(kernel), builder(kernel.getLoc(), kernel.getContext()) {}

  void run() {
    each<arith::MulFOp>(&Folder::mergeFactors);
    each<arith::DivFOp>(&Folder::divideByScalar);
    each<attn::ReduceOp>(&Folder::scaleAfterMaximum);
    each<math::ExpOp>(&Folder::fuseExponential);
    each<attn::DotOp>(&Folder::skipRescale);
    each<arith::AddFOp>(&Folder::contract);
    // tanh.approx has 11 bits.
    if (!attn::hasF32Dot(kernel, /*exact=*/true))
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

  /// An exact division would be a call, which spills registers.
  Value divide(Value lhs, Value rhs) {
    return builder.createOrFold<arith::DivFOp>(lhs, rhs, arith::FastMathFlags::afn);
  }
  Value magnitude(Value value) { return builder.createOrFold<math::AbsFOp>(value); }
  Value both(Value a, Value b) { return builder.createOrFold<arith::AndIOp>(a, b); }
  Value isModerate(Value scalar) {
    return both(compare(Predicate::OGT, magnitude(scalar), 1 / kMaxScale),
                compare(Predicate::OLT, magnitude(scalar), kMaxScale));
  }

  /// `common` where a scalar condition holds, and else the result of `rare`.
  Value unless(Value condition, Value common, function_ref<Value()> rare) {
    if (matchPattern(condition, m_One()))
      return common;
    auto keep = [&](OpBuilder &, Location) { scf::YieldOp::create(builder, common); };
    auto apply = [&](OpBuilder &, Location) { scf::YieldOp::create(builder, rare()); };
    return scf::IfOp::create(builder, condition, keep, apply).getResult(0);
  }

  /// Makes `op`, which is x * a and then a product or quotient with a scalar, one product with a * `factor`.
  void mergeWith(Operation *op, Value factor, Value usable) {
    Value source = op->getOperand(0);
    Scaled inner = matchProduct(source).value_or(Scaled{source, constant(factor, 1)});
    Value merged = multiply(inner.factor, factor);
    usable = both(usable, isModerate(merged));
    Value base = unless(usable, inner.base, [&] {
      Value product = multiply(inner.base, inner.factor);
      Operation *exact = builder.clone(*op);
      exact->setOperand(0, product);

      return exact->getResult(0);
    });
    op->getResult(0).replaceAllUsesWith(multiply(base, select(usable, merged, constant(merged, 1))));
  }

  void divideByScalar(arith::DivFOp op) {
    if (Value divisor = getUniform(builder, op.getRhs()))
      mergeWith(op, divide(constant(divisor, 1), divisor), isModerate(divisor));
  }

  void mergeFactors(arith::MulFOp op) {
    Value factor = getUniform(builder, op.getRhs());
    if (factor && matchProduct(op.getLhs()))
      mergeWith(op, factor, Int(builder, op.getLoc(), 1, 1));
  }

  /// `product`, with a factor that is positive and bounded. A `condition` that fails makes the factor 1 as well.
  Scaled makePositive(Scaled product, Value condition) {
    auto [base, factor] = product;
    Value usable =
        both(both(compare(Predicate::OGT, factor, 0), compare(Predicate::OLT, factor, kMaxScale)), condition);
    Scaled result{unless(usable, base, [&] { return multiply(base, factor); }),
                  select(usable, factor, constant(factor, 1))};
    bounded.insert(result.factor);
    return result;
  }

  /// x * c + n * u, for converted integers n.
  std::optional<Scaled> factorizeSum(arith::AddFOp sum) {
    for (unsigned side : {0, 1}) {
      std::optional<Scaled> product = matchProduct(sum->getOperand(side));
      std::optional<Scaled> term = matchProduct(sum->getOperand(1 - side));
      if (!product || !term || !term->base.getDefiningOp<arith::SIToFPOp>())
        continue;
      Value ratio = divide(term->factor, product->factor);
      Value usable = both(isModerate(product->factor), compare(Predicate::OLT, magnitude(ratio), kMaxSlope));
      auto [base, factor] = makePositive(*product, usable);
      ratio = select(builder.createOrFold<arith::CmpFOp>(Predicate::OEQ, factor, product->factor), ratio, term->factor);
      return Scaled{math::FmaOp::create(builder, term->base, spread(ratio, base), base), factor};
    }
    return std::nullopt;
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
      result = makePositive(*result, Int(builder, op->getLoc(), 1, 1));
    } else if (auto sum = dyn_cast<arith::AddFOp>(op)) {
      if (!(result = factorizeSum(sum)))
        return std::nullopt;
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
      if (auto product = op->getOperand(side).getDefiningOp<arith::MulFOp>();
          product && llvm::all_of(product->getUsers(), llvm::IsaPred<arith::AddFOp>))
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

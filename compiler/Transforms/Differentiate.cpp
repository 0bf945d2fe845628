//===- Differentiate.cpp - Gradients of functions, in reverse mode ------------------------------------------------===//
//
//   pullback %dy to %s { tanh(%s) * table[%j] }   =>   %t = tanh(%s)
//                                                      scatter add %dy * %t to d_table[%j]
//                                                      %dy * table[%j] * (1 - %t * %t)
//
// Gradients are f32 whatever the function's types. A gradient of zero stays zero where
// a derivative is not finite: in the arm of a select that is not taken, and on its way
// from a masked element to an argument's sum.
//
//===----------------------------------------------------------------------===//

#include "compiler/Transforms/Passes.h"
#include "dialects/Attn/Scalar.h"

#include <numbers>

namespace attnc {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using Predicate = arith::CmpFPredicate;

namespace {
class Differentiator {
public:
  explicit Differentiator(attn::PullbackOp op) : pullback(op), builder(op.getLoc(), op) {}

  LogicalResult run() {
    SmallVector<Operation *> ops(llvm::make_pointer_range(pullback.getBody()->without_terminator()));
    for (auto [primal, gradient] : llvm::zip(pullback.getPrimals(), pullback.getGradients()))
      sums[primal] = gradient;
    active.insert_range(pullback.getPrimals());
    if (Value input = pullback.getInput())
      active.insert(input);
    for (Operation *op : ops) {
      op->moveBefore(pullback);
      markActive(op);
    }

    pass(pullback.getBody()->getTerminator()->getOperand(0), [&] { return pullback.getCotangent(); });
    for (Operation *op : llvm::reverse(ops)) {
      if (llvm::none_of(op->getResults(), [&](Value result) { return cotangents.contains(result); }))
        continue;
      builder.setLoc(op->getLoc());
      if (!applyRule(op))
        return emitError(op->getLoc(), "this cannot be differentiated; a function with a gradient must work element by "
                                       "element, and loop only over al.static_range");
    }
    builder.setLoc(pullback.getLoc());
    for (Value primal : pullback.getPrimals())
      if (Value total = cotangents.lookup(primal))
        accumulate(primal, clean(total), Int(builder, builder.getLoc(), 1, 1),
                   Value(Int(builder, builder.getLoc(), 0)));
    Value result = cotangents.lookup(pullback.getInput());
    pullback.replaceAllUsesWith(result ? result : constant(pullback, 0));
    pullback.erase();
    return success();
  }

private:
  void markActive(Operation *op) {
    WalkResult reads = op->walk([&](Operation *inner) {
      return llvm::any_of(inner->getOperands(), [&](Value value) { return active.contains(value); })
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    });
    if (reads.wasInterrupted() && !isa<math::FloorOp, math::CeilOp, math::RoundEvenOp, arith::BitcastOp>(op))
      active.insert_range(llvm::make_filter_range(op->getResults(),
                                                  [](Value result) { return getElementTypeOrSelf(result).isFloat(); }));
  }

  Value constant(Value like, double value) { return createFloat(builder, builder.getLoc(), like.getType(), value); }
  Value add(Value a, Value b) { return builder.createOrFold<arith::AddFOp>(a, b); }
  Value multiply(Value a, Value b) { return builder.createOrFold<arith::MulFOp>(a, b); }
  Value multiply(Value a, double b) { return multiply(a, constant(a, b)); }
  Value divide(Value a, Value b) { return builder.createOrFold<arith::DivFOp>(a, b); }
  Value negate(Value a) { return builder.createOrFold<arith::NegFOp>(a); }
  Value compare(Predicate predicate, Value a, Value b) { return builder.createOrFold<arith::CmpFOp>(predicate, a, b); }
  Value where(Value condition, Value a) { return builder.createOrFold<arith::SelectOp>(condition, a, constant(a, 0)); }
  Value widen(Value a) {
    Type type = attn::withElement(a.getType(), builder.getF32Type());
    return a.getType() == type ? a : builder.createOrFold<arith::ExtFOp>(type, a);
  }
  Value whereNonzero(Value test, Value a) { return where(compare(Predicate::UNE, test, constant(test, 0)), a); }

  /// For a gradient that is about to be summed over elements.
  Value clean(Value gradient) {
    Value seed = pullback.getCotangent();
    return gradient != seed && gradient.getType() == seed.getType() ? whereNonzero(seed, gradient) : gradient;
  }

  void pass(Value value, function_ref<Value()> contribution) {
    if (!active.contains(value))
      return;
    Value term = contribution();
    Value &sum = cotangents[value];
    sum = sum ? add(sum, term) : term;
  }

  void accumulate(Value primal, Value gradient, Value mask, ValueRange indices) {
    attn::ScatterOp::create(builder, gradient, sums.lookup(primal), mask, indices,
                            pullback.getDeterministic() ? attn::Update::AddDeterministic : attn::Update::Add);
  }

  Value unbroadcast(attn::BroadcastOp op, Value gradient) {
    ArrayRef<int64_t> shape = attn::getShape(op.getSource());
    SmallVector<int64_t> kept;
    for (int64_t axis = op.getType().getRank() - 1; axis >= 0; --axis) {
      int64_t from = llvm::find(op.getAxes(), axis) - op.getAxes().begin();
      if (from < std::ssize(shape) && shape[from] != 1)
        kept.insert(kept.begin(), from);
      else
        gradient = createReduce(builder, op.getLoc(), attn::Combiner::Sum, gradient, axis);
    }
    return createBroadcast(builder, op.getLoc(), gradient, shape, kept);
  }

  /// As in PyTorch, equal operands share the gradient.
  Value splitExtreme(Operation *op, unsigned side, Value gradient) {
    Value mine = op->getOperand(side);
    Value tied = compare(Predicate::OEQ, mine, op->getOperand(1 - side));
    Value half = multiply(gradient, 0.5);
    Value share = builder.createOrFold<arith::SelectOp>(tied, half, gradient);
    return where(compare(Predicate::OEQ, mine, op->getResult(0)), share);
  }

  /// The share of `gradient` for one operand of an elementwise op, or null if there is no rule.
  Value chain(Operation *op, unsigned side, Value gradient) {
    auto x = [&] { return widen(op->getOperand(0)); };
    auto y = [&] { return widen(op->getResult(0)); };
    auto choose = [&](Value condition, bool taken) {
      return where(taken ? condition : ~Int(builder, op->getLoc(), condition), gradient);
    };
    return TypeSwitch<Operation *, Value>(op)
        .Case<arith::AddFOp, arith::ExtFOp, arith::TruncFOp>([&](auto) { return gradient; })
        .Case([&](arith::SubFOp) { return side == 0 ? gradient : negate(gradient); })
        .Case([&](arith::NegFOp) { return negate(gradient); })
        .Case([&](arith::MulFOp) { return multiply(gradient, widen(op->getOperand(1 - side))); })
        .Case([&](arith::DivFOp) {
          Value quotient = divide(gradient, widen(op->getOperand(1)));
          return side == 0 ? quotient : negate(multiply(quotient, y()));
        })
        .Case<arith::MaxNumFOp, arith::MinNumFOp>([&](auto) { return splitExtreme(op, side, gradient); })
        .Case([&](arith::SelectOp select) { return choose(select.getCondition(), side == 1); })
        .Case([&](attn::MaskOp mask) { return choose(mask.getKeep(), side == 0); })
        .Case([&](math::AbsFOp) {
          Value negative = compare(Predicate::OLT, x(), constant(gradient, 0));
          return whereNonzero(x(), builder.createOrFold<arith::SelectOp>(negative, negate(gradient), gradient));
        })
        .Case([&](math::ExpOp) { return multiply(gradient, y()); })
        .Case([&](math::Exp2Op) { return multiply(multiply(gradient, y()), std::numbers::ln2); })
        .Case([&](math::LogOp) { return divide(gradient, x()); })
        .Case([&](math::Log2Op) { return multiply(divide(gradient, x()), std::numbers::log2e); })
        .Case([&](math::SqrtOp) { return multiply(divide(gradient, y()), 0.5); })
        .Case([&](math::RsqrtOp) { return multiply(multiply(gradient, divide(y(), x())), -0.5); })
        .Case([&](math::TanhOp) {
          Value negated = negate(y());
          return multiply(gradient, math::FmaOp::create(builder, negated, y(), constant(gradient, 1)));
        })
        .Case([&](math::ErfOp) {
          Value bell = math::ExpOp::create(builder, negate(multiply(x(), x())));
          return multiply(multiply(gradient, bell), 2 * std::numbers::inv_sqrtpi);
        })
        .Default(Value());
  }

  bool applyRule(Operation *op) {
    Value gradient = cotangents.lookup(op->getResult(0));
    bool selected = selectedAway.contains(op->getResult(0));
    if (selected || isa<arith::SelectOp, attn::MaskOp, arith::MaxNumFOp, arith::MinNumFOp>(op))
      selectedAway.insert_range(op->getOperands());
    else if (isa<arith::DivFOp>(op))
      selectedAway.insert(op->getOperand(1));
    if (auto gather = dyn_cast<attn::GatherOp>(op)) {
      accumulate(gather.getArray(), clean(gradient), gather.getMask(), gather.getIndices());
      return true;
    }
    if (auto broadcast = dyn_cast<attn::BroadcastOp>(op)) {
      pass(broadcast.getSource(), [&] { return unbroadcast(broadcast, clean(gradient)); });
      return true;
    }
    for (OpOperand &operand : op->getOpOperands()) {
      if (!active.contains(operand.get()))
        continue;
      Value share = chain(op, operand.getOperandNumber(), gradient);
      if (!share)
        return false;
      bool scales = isa<arith::MulFOp, arith::DivFOp>(op) || isa<math::MathDialect>(op->getDialect());
      pass(operand.get(), [&] { return selected && scales ? whereNonzero(gradient, share) : share; });
    }
    return op->getNumRegions() == 0;
  }

  attn::PullbackOp pullback;
  ImplicitLocOpBuilder builder;
  /// The floats that depend on the input or on a primal.
  DenseSet<Value> active;
  /// The values that need not be finite for the result to be: the arms of selects, and divisors, as in 1 / (1 +
  /// exp(x)).
  DenseSet<Value> selectedAway;
  DenseMap<Value, Value> cotangents, sums;
};

struct DifferentiatePass : attnc::impl::DifferentiatePassBase<DifferentiatePass> {
  void runOnOperation() override {
    if (getOperation().walk([](attn::PullbackOp op) { return WalkResult(Differentiator(op).run()); }).wasInterrupted())
      signalPassFailure();
  }
};
} // namespace

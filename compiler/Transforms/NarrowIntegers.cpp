//===- NarrowIntegers.cpp - 32-bit arithmetic where it is safe ------------===//
//
// The language's integers are i64, and the GPU's are i32. An op whose values are
// proved to fit is wrapped in conversions, which cancel between neighbours.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/HostExpression.h"
#include "compiler/Analysis/IntegerRanges.h"
#include "compiler/Transforms/Passes.h"
#include "dialects/Attn/Scalar.h"

namespace attnc {
#define GEN_PASS_DEF_NARROWINTEGERSPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;

namespace {
bool isWide(Value value) { return getElementTypeOrSelf(value).isInteger(64); }

class Narrower {
public:
  explicit Narrower(MLIRContext *context) : builder(context) {}

  void run(Operation *root) {
    // The barrier checker is done with these, and they hide constants.
    root->walk([](warp::AgreedOp op) {
      op.replaceAllUsesWith(op.getValue());
      op.erase();
    });
    ranges = findIntegerRanges(root);
    SmallVector<Operation *> ops;
    root->walk<WalkOrder::PreOrder>([&](Operation *op) {
      ops.push_back(op);
      if (isa<attn::FloorDivOp, attn::ModOp>(op) &&
          llvm::all_of(op->getOperands(), [](Value operand) { return operand.getDefiningOp<attn::SizeOp>(); }))
        sizes[op] = getHostExpression(op->getResult(0));
    });
    for (Operation *op : ops) {
      builder.setInsertionPoint(op);
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        narrowCounter(loop);
      } else if (Value better = op->getNumResults() == 1 && op->getNumOperands() >= 2 ? rewrite(op) : Value()) {
        ranges.try_emplace(better, ranges.lookup(op->getResult(0)));
        op->getResult(0).replaceAllUsesWith(better);
      }
    }
  }

private:
  Int integer(Value value) { return {builder, value.getLoc(), value}; }
  bool isNarrow(Value value) { return !isWide(value) || ranges.lookup(value).isNarrow(); }

  Value rewrite(Operation *op) {
    Value result = op->getResult(0);
    if (!isWide(op->getOperands().back()))
      return {};
    // What the launch can compute takes no register.
    if (IntegerRange range = ranges.lookup(result);
        sizes.contains(op) && range.low >= 0 && range.high <= attn::kMaxExtent)
      return attn::SizeOp::create(builder, op->getLoc(), result.getType(), sizes.lookup(op));
    IntegerRange lhs = ranges.lookup(op->getOperand(0));
    IntegerRange rhs = ranges.lookup(op->getOperand(1));
    if (isa<arith::MinSIOp, arith::MaxSIOp>(op) && (lhs.high <= rhs.low || rhs.high <= lhs.low))
      return op->getOperand((lhs.high <= rhs.low) == isa<arith::MinSIOp>(op) ? 0 : 1);
    if (isa<attn::FloorDivOp, attn::ModOp>(op))
      return divide(op, lhs, rhs);
    // The low bits of these depend only on the low bits of their operands.
    bool modular =
        isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp>(
            op);
    bool ordering = isa<arith::MinSIOp, arith::MaxSIOp, arith::CmpIOp>(op);
    if (!(modular && isNarrow(result)) && !(ordering && lhs.isNarrow() && rhs.isNarrow()))
      return {};
    auto operands = llvm::map_to_vector(op->getOperands(),
                                        [&](Value value) { return isWide(value) ? integer(value).to(32) : value; });
    Operation *narrow = builder.clone(*op);
    narrow->setOperands(operands);
    if (!isWide(result))
      return narrow->getResult(0);
    narrow->getResult(0).setType(operands.back().getType());
    return integer(narrow->getResult(0)).to(64);
  }

  Value divide(Operation *op, IntegerRange lhs, IntegerRange rhs) {
    unsigned width = lhs.isNarrow() && rhs.isNarrow() ? 32 : 64;
    bool shifts = rhs.low == rhs.high && rhs.low > 0 && llvm::isPowerOf2_64(rhs.low);
    if (!shifts && (lhs.low < 0 || rhs.low < 0))
      return width == 32 && lhs.low > INT32_MIN ? divideSigned(op) : Value();
    Int dividend = integer(op->getOperand(0)).to(width);
    if (shifts)
      return (isa<attn::ModOp>(op) ? dividend & (rhs.low - 1)
                                   : dividend.apply<arith::ShRSIOp>(int64_t{llvm::Log2_64(rhs.low)}))
          .to(64);
    Int divisor = integer(op->getOperand(1)).to(width);
    if (rhs.low == 0) {
      dividend = divisor.differs(0).select(dividend, 0);
      divisor = divisor.max(1);
    }
    return (isa<attn::ModOp>(op) ? dividend % divisor : dividend / divisor).to(64);
  }

  Value divideSigned(Operation *op) {
    Int lhs = integer(op->getOperand(0)).to(32);
    Int rhs = integer(op->getOperand(1)).to(32);
    return divideFloor(lhs, rhs)[isa<attn::ModOp>(op)].to(64);
  }

  void narrowCounter(scf::ForOp loop) {
    MutableArrayRef<OpOperand> bounds = loop->getOpOperands().take_front(3);
    Value counter = loop.getInductionVar();
    if (!isWide(counter) || loop.getConstantStep() != 1 || !isNarrow(bounds[0].get()) || !isNarrow(bounds[1].get()))
      return;
    for (OpOperand &bound : bounds)
      bound.set(integer(bound.get()).to(32));
    counter.setType(builder.getI32Type());
    builder.setInsertionPointToStart(loop.getBody());
    Value wide = integer(counter).to(64);
    counter.replaceAllUsesExcept(wide, wide.getDefiningOp());
    IntegerRange range = ranges.lookup(counter);
    ranges[wide] = range;
  }

  OpBuilder builder;
  DenseMap<Operation *, Attribute> sizes;
  DenseMap<Value, IntegerRange> ranges;
};

struct NarrowIntegersPass : attnc::impl::NarrowIntegersPassBase<NarrowIntegersPass> {
  void runOnOperation() override { Narrower(&getContext()).run(getOperation()); }
};
} // namespace

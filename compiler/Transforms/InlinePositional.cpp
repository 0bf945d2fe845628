//===- InlinePositional.cpp - Bias and score functions as arithmetic ------===//
//
// A table that is read by a clamped or divided distance gives one value on most tiles,
// and its gradient is one sum.
// Such a function is inlined twice, and bounds on its indices choose for each tile.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/Explain.h"
#include "compiler/Analysis/Intervals.h"
#include "compiler/Transforms/Passes.h"

namespace attnc {
#define GEN_PASS_DEF_INLINEPOSITIONALPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;

namespace {
/// Whether an index may stay the same while positions change.
bool saturates(const PositionFunction &function, Value index, int depth = 0) {
  Operation *op = index.getDefiningOp();
  if (!op || !function.isInside(index) || depth > 8)
    return false;
  return isa<arith::MinSIOp, arith::MaxSIOp, arith::SelectOp, attn::FloorDivOp>(op) ||
         llvm::any_of(op->getOperands(), [&](Value operand) { return saturates(function, operand, depth + 1); });
}

/// The mask and the indices of a gather or scatter.
std::pair<Value, ValueRange> getPlace(Operation *op) {
  return TypeSwitch<Operation *, std::pair<Value, ValueRange>>(op)
      .Case<attn::GatherOp, attn::ScatterOp>(
          [](auto access) { return std::pair<Value, ValueRange>(access.getMask(), access.getIndices()); })
      .Default(std::pair<Value, ValueRange>());
}

template <typename Op> class Inliner {
public:
  explicit Inliner(Op op) : op(op), function(*op.getBody(), 2), builder(op), loc(op.getLoc()) {}

  void run() {
    SmallVector<Operation *> tables;
    for (Operation &inner : *op.getBody())
      if (isTable(&inner))
        tables.push_back(&inner);
    if (tables.empty())
      op.replaceAllUsesWith(emitFunction({}));
    else
      op.replaceAllUsesWith(emitBoth(tables));
    op.erase();
  }

private:
  bool isTable(Operation *access) {
    auto [mask, indices] = getPlace(access);
    unsigned axes = 0;
    for (Value index : indices)
      axes |= function.getAxes(index);
    if (axes != 3 || !matchPattern(mask, m_One()) ||
        !llvm::all_of(indices, [&](Value index) { return function.isPointwise(index); }))
      return false;
    BoundsPlan plan(function, SmallVector<Value>(indices));
    return !plan.loose && plan.measured.empty() &&
           llvm::all_of(indices, [&](Value index) { return !function.isInside(index) || saturates(function, index); });
  }

  attn::TileOp getTile(size_t axis) { return op->getOperand(1 + axis).template getDefiningOp<attn::TileOp>(); }

  /// `mapping` holds the values that are already known.
  Value emitFunction(IRMapping mapping) {
    for (auto [axis, position] : llvm::enumerate(function.getPositions()))
      mapping.map(position, createBroadcast(builder, loc, createPositions(builder, loc, getTile(axis)),
                                            op.getType().getShape(), static_cast<int64_t>(axis)));
    if (isa<attn::ScoreOp>(*op))
      mapping.map(op.getBody()->getArgument(0), op.getSource());
    for (Operation &inner : op.getBody()->without_terminator())
      if (inner.getNumResults() != 1 || !mapping.contains(inner.getResult(0)))
        builder.clone(inner, mapping);
    Value result = mapping.lookupOrDefault(op.getBody()->getTerminator()->getOperand(0));
    return isa<attn::ScoreOp>(*op) ? result : arith::AddFOp::create(builder, loc, op.getSource(), result);
  }

  Value emitBoth(ArrayRef<Operation *> tables) {
    IRMapping identity;
    BoundsBuilder bounds(builder, function, {}, identity);
    for (auto [axis, position] : llvm::enumerate(function.getPositions()))
      bounds.set(position, getTile(axis).getStart(),
                 Int(builder, loc, getTile(axis).getStart()) + (getTile(axis).getSize() - 1));
    Int always(builder, loc, 1, 1);
    Int single = always;
    IRMapping known;
    for (Operation *access : tables) {
      SmallVector<Value> indices;
      for (Value index : getPlace(access).second) {
        single = bounds.get(index).isPoint() & single;
        indices.push_back(bounds.get(index).low);
        if (function.isInside(index))
          known.map(index, createBroadcast(builder, loc, indices.back(), op.getType().getShape()));
      }
      auto gather = dyn_cast<attn::GatherOp>(access);
      if (!gather)
        continue;
      Value element = attn::GatherOp::create(builder, gather.getLoc(), getElementTypeOrSelf(gather.getType()),
                                             gather.getArray(), always, indices);
      known.map(gather, createBroadcast(builder, loc, element, op.getType().getShape()));
      explain(gather.getLoc(), "this is read only once in a tile all of whose elements read the same place");
    }
    return scf::IfOp::create(
               builder, loc, single,
               [&](OpBuilder &, Location) { scf::YieldOp::create(builder, loc, emitFunction(known)); },
               [&](OpBuilder &, Location) { scf::YieldOp::create(builder, loc, emitFunction({})); })
        .getResult(0);
  }

  Op op;
  PositionFunction function;
  OpBuilder builder;
  Location loc;
};

struct InlinePositionalPass : attnc::impl::InlinePositionalPassBase<InlinePositionalPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (auto score = dyn_cast<attn::ScoreOp>(op))
        Inliner(score).run();
      else if (auto bias = dyn_cast<attn::BiasOp>(op))
        Inliner(bias).run();
    });
  }
};
} // namespace

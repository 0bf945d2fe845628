//===- LowerScans.cpp - Scans as counted loops ----------------------------===//
//
// Each clause of the predicate bounds the tiles in which it keeps any pair, and
// those in which it keeps all. For `j <= i` on rows 256 to 383, in tiles of 128:
//
//   scf.for %n = 0 to 3 {                      // tiles 2, 1, 0
//     %s = scf.if (tile >= 2) { attn.mask ... } else { %unmasked }
//   }
//
// The union of the clauses' tiles is one loop, so that it is pipelined as one.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/AffineMask.h"
#include "compiler/Analysis/Explain.h"
#include "compiler/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace attnc {
#define GEN_PASS_DEF_LOWERSCANSPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;

namespace {
/// From `low` up to but not including `high`.
struct Interval {
  Int low, high;

  /// Keeps the x with coefficient * x + offset >= 0.
  void restrict(int64_t coefficient, const Int &offset) {
    if (coefficient > 0)
      low = low.max(-offset.floorDiv(coefficient));
    else if (coefficient < 0)
      high = high.min(offset.floorDiv(-coefficient) + 1);
    else
      high = (offset >= 0).select(high, 0);
  }
};

class ScanLowering {
public:
  explicit ScanLowering(attn::ScanOp scan)
      : scan(scan), clauses(findClauses(scan)), builder(scan), loc(scan.getLoc()), axis(scan.getAxis()),
        size(scan.getTileSize()), shape(attn::getShape(scan.getKeep())),
        fixed(scan.getFixed() ? scan.getFixed().getDefiningOp<attn::TileOp>() : nullptr) {}

  void run() {
    explainClauses();
    SmallVector<Interval> visited = mergeVisited();
    SmallVector<Interval> full;
    for (const Clause &clause : clauses)
      if (clause.opaque.empty())
        full.push_back(findTiles(clause, /*whole=*/true));
    Int count = constant(0);
    for (const Interval &tiles : visited)
      count = count + (tiles.high - tiles.low).max(0);

    Value zero = constant(0);
    auto loop = scf::ForOp::create(builder, loc, zero, count, constant(1), scan.getInits(), [](auto &&...) {});
    builder.setInsertionPointToStart(loop.getBody());
    Int index = integer(loop.getInductionVar());
    Int tile = selectTile(visited, scan.getOrder() == attn::Order::Ascending ? index : count - 1 - index);
    start = (tile * size + scan.getStart()).min(scan.getStop()).max(0);
    Int whole(builder, loc, 0, 1);
    for (const Interval &tiles : full)
      whole = whole | ((tile >= tiles.low) & (tile < tiles.high));

    scan.getTileStart().replaceAllUsesWith(start);
    for (auto [from, to] : llvm::zip(scan.getCarried(), loop.getRegionIterArgs()))
      from.replaceAllUsesWith(to);
    Operation *yield = scan.getBody()->getTerminator();
    loop.getBody()->getOperations().splice(loop.getBody()->end(), scan.getBody()->getOperations());
    builder.setInsertionPoint(yield);
    scf::YieldOp::create(builder, loc, yield->getOperands());
    yield->erase();
    replaceKeep(whole);
    scan.replaceAllUsesWith(loop.getResults());
    scan.erase();
  }

private:
  Int integer(Value value) { return {builder, loc, value}; }
  Int constant(int64_t value) { return {builder, loc, value}; }

  void explainClauses() {
    for (const Clause &clause : clauses)
      for (auto [term, wanted] : clause.opaque)
        return explain(term.getLoc(),
                       "this part of the mask is not affine in the positions, so it skips no tile and is "
                       "evaluated on each one that is visited");
    explain(loc, "the mask is affine: empty tiles are skipped, and full tiles run unmasked");
  }

  /// The tiles in which a clause may keep some pair, or with `whole` those in which it keeps every pair.
  Interval findTiles(const Clause &clause, bool whole) {
    Int first = integer(scan.getStart());
    Interval positions{first, integer(scan.getStop())};
    Value lowest = fixed ? fixed.getStart() : Value(constant(0));
    Value highest = lowest;
    if (fixed) {
      highest = integer(lowest) + (fixed.getSize() - 1);
      if (whole)
        positions.restrict(0, integer(fixed.getLimit()) - 1 - highest);
      else
        highest = integer(highest).min(integer(fixed.getLimit()) - 1).max(lowest);
    }
    for (const Atom &atom : clause.atoms) {
      int64_t across = atom.coefficients[1 - axis];
      positions.restrict(atom.coefficients[axis],
                         integer((across > 0) == whole ? lowest : highest) * across + atom.offset);
    }
    Int low = (positions.low.min(scan.getStop()) - first).max(0);
    Int high = (positions.high.max(0) - first).max(0);
    if (whole)
      return {low.ceilDiv(size), high.floorDiv(size)};
    return {low.floorDiv(size), (low < high).select(high.ceilDiv(size), 0)};
  }

  /// The union of the clauses' tiles, as ascending intervals that do not overlap.
  SmallVector<Interval> mergeVisited() {
    SmallVector<Interval> sorted;
    for (const Clause &clause : clauses) {
      sorted.push_back(findTiles(clause, /*whole=*/false));
      for (size_t next = sorted.size() - 1; next > 0; --next) {
        auto [a, b] = std::pair(sorted[next - 1], sorted[next]);
        Int ordered = a.low <= b.low;
        sorted[next - 1] = {a.low.min(b.low), ordered.select(a.high, b.high)};
        sorted[next] = {a.low.max(b.low), ordered.select(b.high, a.high)};
      }
    }
    for (size_t next = 1; next < sorted.size(); ++next) {
      sorted[next].low = sorted[next].low.max(sorted[next - 1].high);
      sorted[next].high = sorted[next].high.max(sorted[next - 1].high);
    }
    return sorted;
  }

  Int selectTile(ArrayRef<Interval> intervals, const Int &rank) {
    if (intervals.size() <= 1)
      return intervals.empty() ? rank : rank + intervals[0].low;
    Int length = (intervals[0].high - intervals[0].low).max(0);
    Int here = rank + intervals[0].low;
    return (rank < length).select(here, selectTile(intervals.drop_front(), rank - length));
  }

  Value getStart(size_t along) { return along == axis ? start : fixed.getStart(); }
  Value getLimit(size_t along) { return along == axis ? scan.getStop() : fixed.getLimit(); }

  /// In each row, a clause's atoms keep one interval of columns.
  Int emitAtoms(const Clause &clause) {
    auto perRow = [&](Value scalar) { return integer(createBroadcast(builder, loc, scalar, shape[0])); };
    Int rows = integer(createPositions(builder, loc, getStart(0), shape[0]));
    Interval columns{perRow(constant(0)), perRow(integer(getLimit(1)) - getStart(1))};
    columns.restrict(0, perRow(integer(getLimit(0)) - 1) - rows);
    for (const Atom &atom : clause.atoms) {
      Int offset = perRow(integer(getStart(1)) * atom.coefficients[1] + atom.offset);
      columns.restrict(atom.coefficients[1], rows * atom.coefficients[0] + offset);
    }
    auto before = [&](const Int &limits) {
      return integer(attn::BeforeOp::create(builder, loc, scan.getKeep().getType(), limits.clamp(0, shape[1])));
    };
    Int keep = before(columns.high);
    return matchPattern(Value(columns.low), m_Zero()) ? keep : keep & ~before(columns.low);
  }

  Value emitKeep() {
    Block &predicate = scan.getPredicate().front();
    IRMapping mapping;
    for (auto [along, argument] : llvm::enumerate(predicate.getArguments())) {
      Value positions = createPositions(builder, loc, getStart(along), shape[along]);
      mapping.map(argument, createBroadcast(builder, loc, positions, shape, static_cast<int64_t>(along)));
    }
    for (Operation &op : predicate.without_terminator())
      builder.clone(op, mapping);
    if (!fixed) {
      Int inside =
          integer(mapping.lookup(predicate.getArgument(0))) < createBroadcast(builder, loc, getLimit(0), shape);
      return inside & mapping.lookupOrDefault(predicate.getTerminator()->getOperand(0));
    }
    Int keep = integer(createInteger(builder, loc, scan.getKeep().getType(), 0));
    for (const Clause &clause : clauses) {
      Int kept = emitAtoms(clause);
      for (auto [term, wanted] : clause.opaque)
        kept = kept & (wanted ? integer(mapping.lookupOrDefault(term)) : ~integer(mapping.lookupOrDefault(term)));
      keep = kept | keep;
    }
    return keep;
  }

  void replaceKeep(Value whole) {
    for (OpOperand &use : llvm::make_early_inc_range(scan.getKeep().getUses())) {
      Operation *user = use.getOwner();
      builder.setInsertionPoint(user);
      unsigned condition = isa<attn::MaskOp>(user) ? 1 : 0;
      if (isa<attn::MaskOp, arith::SelectOp>(user) && use.getOperandNumber() == condition &&
          !getElementTypeOrSelf(user->getResult(0)).isInteger(1)) {
        auto branch = scf::IfOp::create(builder, loc, user->getResultTypes(), whole, /*withElseRegion=*/true);
        user->replaceAllUsesWith(branch);
        builder.setInsertionPointToEnd(branch.thenBlock());
        scf::YieldOp::create(builder, loc, user->getOperand(1 - condition));
        builder.setInsertionPointToEnd(branch.elseBlock());
        user->moveBefore(scf::YieldOp::create(builder, loc, user->getResult(0)));
        builder.setInsertionPoint(user);
      }
      use.set(emitKeep());
    }
  }

  attn::ScanOp scan;
  SmallVector<Clause> clauses;
  OpBuilder builder;
  Location loc;
  size_t axis;
  int64_t size;
  ArrayRef<int64_t> shape;
  attn::TileOp fixed;
  /// Of the tile being visited.
  Value start;
};

struct LowerScansPass : attnc::impl::LowerScansPassBase<LowerScansPass> {
  void runOnOperation() override {
    getOperation().walk([](attn::ScanOp scan) { ScanLowering(scan).run(); });
  }
};
} // namespace

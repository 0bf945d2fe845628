//===- FixSums.cpp - Sums whose order does not matter -------------------------------------------------------------===//
//
// Integers give the same sum in any order. A grid that adds deterministically to an
// f32 array becomes three:
//
// 1. A copy that writes nothing, but counts the terms and finds the largest.
// 2. The grid itself, which adds each term to an i64, in the smallest unit in which
//    that many of the largest cannot overflow.
// 3. One that adds those integers to the array.
//
// With n terms, each is rounded to 2^-60 n of the largest. If one is not finite, the
// whole array becomes NaN.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/Signature.h"
#include "compiler/Analysis/Slice.h"
#include "compiler/Transforms/Passes.h"
#include "dialects/Attn/Scalar.h"

namespace attnc {
#define GEN_PASS_DEF_FIXSUMSPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;

namespace {
/// The places in a sum's record.
enum Statistic : uint8_t { Largest, Count, NumStatistics };
constexpr int64_t kRun = 1024;
constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;

class FixedSum {
public:
  FixedSum(attn::GridOp grid, Value array) : builder(grid.getLoc(), grid), array(array) {
    auto kernel = cast<attn::KernelOp>(grid->getParentOp());
    auto type = cast<attn::ArrayType>(array.getType());
    for (unsigned axis : llvm::seq(type.getRank()))
      extents.push_back(type.getExtent(axis));
    integers = createScratch(builder, builder.getLoc(), kernel, extents, builder.getI64Type(), /*zero=*/true);
    record = createScratch(builder, builder.getLoc(), kernel, builder.getI64IntegerAttr(NumStatistics),
                           builder.getI64Type(), /*zero=*/true);
  }

  /// For the copy of `op` that would stand at `place`.
  void measure(const OpBuilder &place, attn::ScatterOp op, const IRMapping &mapping) {
    builder.restoreInsertionPoint(place.saveInsertionPoint());
    Value terms = mapping.lookupOrDefault(op.getValue());
    // The bits of magnitudes are in their order, and those of NaN come last.
    Int bits =
        integer(arith::BitcastOp::create(builder, attn::withElement(terms.getType(), builder.getI32Type()), terms));
    Int counts = integer(mapping.lookupOrDefault(op.getMask()));
    for (auto [index, extent] : llvm::zip(op.getIndices(), extents)) {
      auto spread = [&](Value value) { return createBroadcast(builder, op.getLoc(), value, attn::getShape(terms)); };
      Value at = mapping.lookupOrDefault(index);
      counts = counts & integer(at.getType().isInteger() ? spread(at) : at).within(spread(getSize(extent)));
    }
    Value largest = counts.select((bits & INT32_MAX).to(64), 0);
    while (isa<TensorType>(largest.getType()))
      largest =
          createReduce(builder, op.getLoc(), attn::Combiner::Max, largest, std::ssize(attn::getShape(largest)) - 1);
    attn::ScatterOp::create(builder, largest, record, constant(1, 1), Value(constant(Largest)), attn::Update::Max);
    attn::ScatterOp::create(builder, constant(ShapedType::getNumElements(attn::getShape(terms))), record,
                            constant(1, 1), Value(constant(Count)), attn::Update::Add);
  }

  void quantize(attn::ScatterOp op) {
    builder.setInsertionPoint(op);
    Value units = math::RoundEvenOp::create(builder, scale(op.getValue(), findShift()));
    op.getValueMutable().assign(
        arith::FPToSIOp::create(builder, attn::withElement(units.getType(), builder.getI64Type()), units));
    op.getArrayMutable().assign(integers);
    op.setUpdate(attn::Update::Add);
  }

  /// Axes that the array may broadcast are summed in order within a point. The others make the grid.
  void finish(attn::GridOp after) {
    builder.setInsertionPointAfter(after);
    ArrayAttr dims = cast<attn::ArrayType>(array.getType()).getDims();
    auto broadcasts = [&](size_t axis) { return dims[axis] != extents[axis]; };
    bool inRuns = !extents.empty() && !broadcasts(extents.size() - 1);
    SmallVector<Value> counts =
        llvm::map_to_vector(extents, [&](Attribute extent) -> Value { return getSize(extent); });
    if (inRuns)
      counts.back() = integer(counts.back()).ceilDiv(kRun);
    SmallVector<Value> parallel;
    for (auto [axis, count] : llvm::enumerate(counts))
      parallel.push_back(broadcasts(axis) ? constant(1) : count);
    if (parallel.empty())
      parallel.push_back(constant(1));
    SmallVector<Value> indices(
        createGrid(builder, builder.getLoc(), parallel).getBody()->getArguments().take_front(extents.size()));
    for (auto [axis, index] : llvm::enumerate(indices)) {
      if (!broadcasts(axis))
        continue;
      Value zero = constant(0);
      auto loop = scf::ForOp::create(builder, zero, counts[axis], constant(1));
      builder.setInsertionPointToStart(loop.getBody());
      index = loop.getInductionVar();
    }
    if (inRuns)
      indices.back() = createPositions(builder, builder.getLoc(), integer(indices.back()) * kRun, kRun);

    Type type = inRuns ? indices.back().getType() : builder.getI64Type();
    Value all = createInteger(builder, builder.getLoc(), attn::withElement(type, builder.getI1Type()), 1);
    Value units = attn::GatherOp::create(builder, type, integers, all, indices);
    Value sums =
        scale(arith::SIToFPOp::create(builder, attn::withElement(type, builder.getF32Type()), units), -findShift());
    Value nan = createFloat(builder, builder.getLoc(), sums.getType(), NAN);
    sums = arith::SelectOp::create(builder, (read(Largest) >> kFractionBits) > 2 * kExponentBias, nan, sums);
    attn::ScatterOp::create(builder, sums, array, all, indices, attn::Update::Add);
  }

private:
  Int integer(Value value) { return {builder, builder.getLoc(), value}; }
  Int constant(int64_t value, unsigned width = 64) { return {builder, builder.getLoc(), value, width}; }
  Int getSize(Attribute extent) { return integer(builder.createOrFold<attn::SizeOp>(builder.getI64Type(), extent)); }
  Int read(Statistic statistic) {
    return integer(
        attn::GatherOp::create(builder, builder.getI64Type(), record, constant(1, 1), Value(constant(statistic))));
  }

  /// The exponent of the number of units in 1.
  Int findShift() {
    Value count = arith::SIToFPOp::create(builder, builder.getF32Type(), read(Count));
    Int countBits = integer(arith::BitcastOp::create(builder, builder.getI32Type(), count)).to(64);
    Int exponents = (countBits >> kFractionBits) + (read(Largest) >> kFractionBits);
    // Each of the two is below twice the power that its exponent gives.
    return (-exponents + (2 * kExponentBias + 60)).clamp(-200, 200);
  }

  /// In two steps, since 2^shift may not be an f32.
  Value scale(Value x, const Int &shift) {
    Int half = shift.floorDiv(2);
    for (const Int &exponent : {half, shift - half}) {
      Value factor =
          arith::BitcastOp::create(builder, builder.getF32Type(), ((exponent + kExponentBias) << kFractionBits).to(32));
      x = arith::MulFOp::create(builder, x, createBroadcast(builder, builder.getLoc(), factor, attn::getShape(x)));
    }
    return x;
  }

  ImplicitLocOpBuilder builder;
  Value array, integers, record;
  SmallVector<Attribute> extents;
};

LogicalResult fixSums(attn::GridOp grid) {
  grid.walk([](attn::StoreOp store) {
    if (store.getUpdate() == attn::Update::AddDeterministic)
      expandStore(store);
  });
  SmallVector<attn::ScatterOp> all;
  grid.walk([&](attn::ScatterOp op) {
    if (op.getUpdate() == attn::Update::AddDeterministic)
      all.push_back(op);
  });
  if (all.empty())
    return success();
  DenseSet<StringAttr> written = findWrittenArrays(grid);
  WalkResult reads = grid.walk([&](Operation *op) -> WalkResult {
    if (readsAny(op, written))
      return emitError(op->getLoc(), "a grid that adds deterministically runs twice, so it cannot read what it writes");
    return WalkResult::advance();
  });
  if (reads.wasInterrupted())
    return failure();

  llvm::MapVector<Value, FixedSum> sums;
  for (attn::ScatterOp op : all)
    sums.try_emplace(op.getArray(), grid, op.getArray());
  Slice terms;
  for (attn::ScatterOp op : all) {
    terms.addControl(op);
    terms.add(op.getValue());
    terms.add(op.getMask());
    for (Value index : op.getIndices())
      terms.add(index);
  }
  OpBuilder builder(grid);
  IRMapping mapping;
  mapping.map(grid.getBody()->getArguments(),
              createGrid(builder, grid.getLoc(), grid.getExtents()).getBody()->getArguments());
  terms.clone(*grid.getBody(), builder, mapping, [&](Operation *op) {
    if (llvm::is_contained(all, op))
      sums.find(op->getOperand(1))->second.measure(builder, cast<attn::ScatterOp>(op), mapping);
  });
  for (attn::ScatterOp op : all)
    sums.find(op.getArray())->second.quantize(op);
  for (FixedSum &sum : sums.values())
    sum.finish(grid);
  return success();
}

struct FixSumsPass : attnc::impl::FixSumsPassBase<FixSumsPass> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<attn::KernelOp>())
      for (auto grid : llvm::to_vector(kernel.getOps<attn::GridOp>()))
        if (failed(fixSums(grid)))
          return signalPassFailure();
  }
};
} // namespace

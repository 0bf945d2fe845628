//===- AttnToWarp.cpp - A grid as a stage ---------------------------------===//
//
//   attn.grid {             warp.role "consumer" { while (point = receive) {
//     for {                     for { await; mma; release }; store } }
//       load; dot     =>    warp.role "producer" { while (item = next_item) {
//     }                         send point; for { acquire; copy_in; commit } } }
//     store
//   }
//
// The producer is a copy of the scalar code that places the staged loads, and a
// sender one of that which places a loop's sums. Under `warp_mma` there are neither: one role runs one point, and
// fetches its own loads.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/Explain.h"
#include "compiler/Analysis/HostExpression.h"
#include "compiler/Analysis/Signature.h"
#include "compiler/Analysis/Slice.h"
#include "compiler/Conversion/AttnToWarp/Consumer.h"
#include "compiler/Conversion/AttnToWarp/Warming.h"
#include "compiler/Conversion/AttnToWarp/WorkOrder.h"
#include "compiler/Conversion/Passes.h"
#include "dialects/Attn/Target.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/ScopeExit.h"

namespace attnc {
#define GEN_PASS_DEF_ATTNTOWARPPASS
#include "compiler/Conversion/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using namespace attnc::warp;

namespace {
/// With two, the producer can start on the next point before the consumers have finished this one.
constexpr int64_t kMessageStages = 2;
/// The id of the `warp.agreed` that says whether another point follows.
constexpr int64_t kMorePoints = 0;

/// Copies what a grid uses from outside into its body.
LogicalResult isolate(attn::GridOp grid) {
  auto kernel = cast<attn::KernelOp>(grid->getParentOp());
  Slice outside;
  visitUsedValuesDefinedAbove(grid.getRegion(), [&](OpOperand *use) { outside.add(use->get()); });
  DenseSet<StringAttr> written = findWrittenArrays(kernel);
  for (Operation *op : outside.getOps())
    if (isa<attn::LoadOp, attn::GatherOp>(op) && written.contains(attn::getArrayName(op->getOperand(0))))
      return emitError(op->getLoc()) << "the kernel writes '" << attn::getArrayName(op->getOperand(0)).getValue()
                                     << "', so on the GPU it can be read only inside al.grid";
  auto builder = OpBuilder::atBlockBegin(grid.getBody());
  IRMapping mapping;
  outside.clone(*kernel.getBody(), builder, mapping);
  for (auto [from, to] : mapping.getValueMap())
    replaceAllUsesInRegionWith(from, to, grid.getRegion());
  return success();
}

LogicalResult checkSupported(attn::GridOp grid, attn::ScheduleAttr schedule) {
  if (!schedule.getWarpMma() && (!getTarget(grid).hasWgmma || attn::hasF32Dot(grid)))
    return emitError(grid.getLoc(), "the schedule needs warp_mma=1, because ")
           << (attn::hasF32Dot(grid) ? "a dot takes f32" : getTarget(grid).name.str() + " has no wgmma");
  if (grid.getExtents().empty() || !llvm::all_of(grid.getExtents(), getHostExpression))
    return emitError(grid.getLoc(), "on the GPU, the outermost al.grid needs extents that come from sizes and integer "
                                    "arguments; put a second al.grid inside it for bounds that are loaded");
  WalkResult result = grid.walk([](Operation *op) -> WalkResult {
    if (isa<attn::ScanOp, attn::BiasOp, attn::ScoreOp, attn::PullbackOp>(op) ||
        attn::getUpdate(op) == attn::Update::AddDeterministic)
      return op->emitOpError("must be lowered before the grid is mapped to warps");
    if (isa<attn::PrintOp>(op)) {
      explain(op->getLoc(), "print works only on the CPU evaluator, and is left out");
      op->erase();
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

void markAgreed(attn::GridOp grid) {
  int64_t id = kMorePoints;
  grid.walk([&](Operation *op) {
    if (!isa<scf::ForOp, scf::IfOp>(op))
      return;
    OpOperand &control = op->getOpOperand(isa<scf::ForOp>(op) ? 1 : 0);
    OpBuilder builder(op);
    control.set(AgreedOp::create(builder, op->getLoc(), ++id, control.get()));
  });
}

class StageBuilder {
public:
  StageBuilder(attn::GridOp grid, attn::ScheduleAttr schedule)
      : grid(grid), schedule(schedule),
        loads(findStagedLoads(grid, schedule.getStream(), schedule.getWarpMma(), schedule.getPreload())),
        order(grid, loads, schedule), builder(grid.getLoc(), grid),
        words(grid.getExtents().size(), builder.getI32Type()) {}

  StageOp run() {
    markAgreed(grid);
    auto stage = StageOp::create(builder, order.getItems(), schedule, IntegerAttr(), order.getPaired());
    builder.createBlock(&stage.getRegion());
    if (!schedule.getWarpMma())
      messages = createRing(kMessageStages, builder.getType<BufferType>(ArrayRef{std::ssize(words)}, words[0], 0));
    for (auto [staged, stages] : llvm::zip(loads, countStages()))
      rings.push_back(createRing(stages, chooseBuffer(staged.load, schedule)));
    if (schedule.getSender())
      sums = findSentSums(grid);
    for (SentSum &sum : sums)
      sumRings.push_back(createRing(1, chooseBuffer(sum.store.getValue(), schedule)));
    mapConsumer(schedule.getWarpMma() ? buildWorker() : buildRoles(), schedule, loads, rings);
    return stage;
  }

private:
  /// Gives the consumer.
  RoleOp buildRoles() {
    // The producer's warpgroup gives up the registers that the consumers take. One warpgroup has the most there can be.
    int64_t moved = schedule.getLean() ? 8 : 0;
    std::array<std::array<int64_t, 2>, 3> shares = {{{0, 0}, {232 + moved, 40 - 2 * moved}, {160, 32}}};
    auto [many, few] = shares[schedule.getWarpgroups() - 1];
    int64_t warps = countComputingWarps(schedule);
    auto consumer =
        RoleOp::create(builder, "consumer", 0, warps, false, many ? builder.getI64IntegerAttr(many) : nullptr);
    auto producer = RoleOp::create(builder, "producer", warps, 1, true, few ? builder.getI64IntegerAttr(few) : nullptr);
    if (!sums.empty()) {
      builder.createBlock(&RoleOp::create(builder, "sender", warps + kGroupWarps - 1, 1, true, nullptr).getRegion());
      receivePoints([&](ValueRange point) { buildSender(point); });
    }
    builder.createBlock(&producer.getRegion());
    buildProducer();
    for (auto [sum, ring] : llvm::zip(sums, sumRings)) {
      builder.setInsertionPoint(sum.store);
      fill(ring, [&](Value buffer) { WriteOp::create(builder, sum.store.getLoc(), sum.store.getValue(), buffer); });
      sum.store.erase();
    }
    builder.createBlock(&consumer.getRegion());
    receivePoints([&](ValueRange point) { inlineBody(point); });
    return consumer;
  }

  RoleOp buildWorker() {
    auto role = RoleOp::create(builder, "worker", 0, countComputingWarps(schedule), false, nullptr);
    builder.createBlock(&role.getRegion());
    Value item = NextItemOp::create(builder, builder.getI64Type(), Value());
    inlineBody(order.decode(builder, builder.getLoc(), integer(item).to(32)));
    return role;
  }

  void inlineBody(ValueRange point) {
    for (auto [index, word] : llvm::zip(grid.getBody()->getArguments(), point))
      index.replaceAllUsesWith(toIndex(word));
    builder.getBlock()->getOperations().splice(builder.getBlock()->end(), grid.getBody()->getOperations());
  }

  Int integer(Value value) { return {builder, builder.getLoc(), value}; }
  Value createRing(int64_t stages, BufferType buffer) {
    return RingOp::create(builder, builder.getType<RingType>(stages, buffer));
  }

  /// The shallow rings are first those that no dot reads, since they are held for the shortest time, and then the last.
  SmallVector<int64_t> countStages() {
    SmallVector<int64_t> counts(loads.size(), schedule.getOuter());
    int shallow = schedule.getShallow();
    // A second buffer for a vector is cheaper than the barrier that it saves.
    int vectors = std::max(schedule.getStages(), schedule.getWarpMma() ? 2 : 1);
    for (bool forDots : {false, true})
      for (auto [staged, count] : llvm::zip(llvm::reverse(loads), llvm::reverse(counts)))
        if (staged.load->getParentOfType<scf::ForOp>() && feedsDot(staged.load) == forDots)
          count = staged.box.rows ? schedule.getStages() - (shallow-- > 0 ? 1 : 0) : vectors;
    return counts;
  }

  /// The mask changes no index, and tells later passes their range.
  Value toIndex(Value word) { return (integer(word) & (attn::kMaxExtent - 1)).to(64); }

  void fill(Value ring, function_ref<void(Value)> write) {
    Value position = TurnOp::create(builder, ring);
    AcquireOp::create(builder, ring, position);
    write(SlotOp::create(builder, ring, position));
    CommitOp::create(builder, ring, position);
  }

  void read(Value ring, function_ref<void(Value)> use) {
    Value position = TurnOp::create(builder, ring);
    AwaitOp::create(builder, ring, position);
    use(SlotOp::create(builder, ring, position));
    ReleaseOp::create(builder, ring, position);
  }

  IRMapping bind(ValueRange point) {
    IRMapping mapping;
    for (auto [index, word] : llvm::zip(grid.getBody()->getArguments(), point))
      mapping.map(index, toIndex(word));
    return mapping;
  }

  void buildProducer() {
    Value first = NextItemOp::create(builder, builder.getI64Type(), Value());
    SmallVector<Type> passed = words;
    passed.push_back(first.getType());
    auto loop = scf::WhileOp::create(builder, passed, first);

    Value item = builder.createBlock(&loop.getBefore(), {}, first.getType(), builder.getLoc())->getArgument(0);
    Int more =
        integer(item).to(32) < integer(builder.createOrFold<attn::SizeOp>(first.getType(), order.getItems())).to(32);
    // Past the end the point is not used, but decoding it must not divide by zero.
    SmallVector<Value> point = order.decode(builder, builder.getLoc(), more.select(integer(item).to(32), 0));
    point[0] = more.select(integer(point[0]), -1);
    fill(messages, [&](Value buffer) { SendOp::create(builder, buffer, point); });
    point.push_back(item);
    scf::ConditionOp::create(builder, AgreedOp::create(builder, kMorePoints, more), point);

    Block *body =
        builder.createBlock(&loop.getAfter(), {}, passed, SmallVector<Location>(passed.size(), builder.getLoc()));
    IRMapping mapping = bind(body->getArguments());
    Slice slice;
    for (StagedLoad &staged : loads)
      slice.addAccess(staged.load);
    slice.clone(*grid.getBody(), builder, mapping, [&](Operation *op) {
      for (auto [staged, ring] : llvm::zip(loads, rings))
        if (staged.load == op)
          copyIn(staged, ring, mapping);
    });
    scf::YieldOp::create(builder,
                         NextItemOp::create(builder, first.getType(), body->getArguments().back()).getResult());
    warmOuterLoads(*body);
  }

  void copyIn(StagedLoad &staged, Value ring, const IRMapping &mapping) {
    auto map = [&](Value value) { return mapping.lookupOrNull(value); };
    fill(ring, [&](Value buffer) {
      CopyInOp::create(builder, staged.load.getLoc(), map(staged.load.getArray()),
                       llvm::map_to_vector(staged.box.getOrigin(), map), map(staged.box.getLimit()), staged.box.rowAxis,
                       staged.box.rows
                           ? padMatrix(staged.load.getType().getShape(), staged.load.getType().getElementType())
                           : SmallVector<int64_t>{1, staged.box.columns.getSize()},
                       buffer, Value(), Value(), /*optional=*/!feedsDot(staged.load), staged.box.getRun(),
                       order.isShared(staged.load));
    });
  }

  void buildSender(ValueRange point) {
    IRMapping mapping = bind(point);
    Slice slice;
    for (SentSum &sum : sums)
      slice.addAccess(sum.store);
    auto map = [&](Value value) { return mapping.lookupOrNull(value); };
    slice.clone(*grid.getBody(), builder, mapping, [&](Operation *op) {
      for (auto [sum, ring] : llvm::zip(sums, sumRings))
        if (sum.store == op)
          read(ring, [&](Value buffer) {
            DrainOp::create(builder, op->getLoc(), buffer, map(sum.store.getArray()),
                            llvm::map_to_vector(sum.box.getOrigin(), map), map(sum.box.getLimit()), sum.box.rowAxis,
                            padMatrix(attn::getShape(sum.store.getValue()), builder.getF32Type()));
          });
    });
  }

  void receivePoints(function_ref<void(ValueRange)> buildBody) {
    auto loop = scf::WhileOp::create(builder, words, ValueRange());
    builder.createBlock(&loop.getBefore());
    ValueRange point;
    read(messages, [&](Value buffer) { point = ReceiveOp::create(builder, words, buffer).getWords(); });
    scf::ConditionOp::create(builder, AgreedOp::create(builder, kMorePoints, integer(point[0]) >= 0), point);

    Block *body =
        builder.createBlock(&loop.getAfter(), {}, words, SmallVector<Location>(words.size(), builder.getLoc()));
    buildBody(body->getArguments());
    scf::YieldOp::create(builder);
  }

  attn::GridOp grid;
  attn::ScheduleAttr schedule;
  SmallVector<StagedLoad> loads;
  WorkOrder order;
  ImplicitLocOpBuilder builder;
  /// The types of a point's indices in a message.
  SmallVector<Type> words;
  Value messages;
  SmallVector<Value> rings;
  SmallVector<SentSum> sums;
  SmallVector<Value> sumRings;
};

struct AttnToWarpPass : attnc::impl::AttnToWarpPassBase<AttnToWarpPass> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<attn::KernelOp>()) {
      for (auto grid : kernel.getOps<attn::GridOp>()) {
        if (!grid.getScheduleAttr())
          grid.emitOpError("has no schedule; run attn-plan first");
        if (!grid.getScheduleAttr() || failed(mapGrid(grid, grid.getScheduleAttr())))
          return signalPassFailure();
      }
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
        if (!isa<StageOp>(op))
          op.erase();
    }
  }
};
} // namespace

int attnc::countComputingWarps(attn::ScheduleAttr schedule) {
  return schedule.getWarps() ? schedule.getWarps() : kGroupWarps * schedule.getWarpgroups();
}

FailureOr<StageOp> attnc::mapGrid(attn::GridOp grid, attn::ScheduleAttr schedule) {
  auto copy = cast<attn::GridOp>(OpBuilder(grid).clone(*grid));
  llvm::scope_exit eraseCopy([&] { copy.erase(); });
  if (failed(isolate(copy)) || failed(checkSupported(copy, schedule)))
    return failure();
  return StageBuilder(copy, schedule).run();
}

//===- CheckBarriers.cpp - Finding wrong counts, races and deadlocks ------===//
//
// Arrival counts and transaction bytes are checked by reading the program. The rest
// is checked by playing each role's trace on each of its warps, with vector clocks.
// A clock has one component for each warp, and one for each mbarrier, which counts
// its phases. So a race is found even in a run in which the timing was lucky.
//
// The blocks of a pair run the same protocol, so one is played, and its multicast
// arrivals stand for the other's too.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/SyncTrace.h"
#include "compiler/Transforms/Passes.h"

#include <deque>

namespace attnc {
#define GEN_PASS_DEF_CHECKBARRIERSPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using namespace attnc::warp;
using Kind = SyncEvent::Kind;

namespace {
int64_t countArrivalsPerWarp(ArriveOp arrive) {
  return arrive->getParentOfType<RoleOp>().getArrivalsPerWarp(arrive.getArrivers()) *
         (arrive.getMulticast() ? kClusterBlocks : 1);
}

LogicalResult checkArrivals(BarriersOp barriers) {
  DenseMap<Operation *, uint64_t> byRole;
  uint64_t total = 0;
  for (Operation *user : barriers->getUsers()) {
    auto arrive = dyn_cast<ArriveOp>(user);
    auto role = user->getParentOfType<RoleOp>();
    if (!arrive || !role)
      continue;
    uint64_t arrivals = role.getWarps() * countArrivalsPerWarp(arrive);
    auto [entry, first] = byRole.try_emplace(role, arrivals);
    if (entry->second != arrivals)
      return arrive.emitOpError("makes another number of arrivals than the same role makes elsewhere");
    total += first ? arrivals : 0;
  }
  if (total != 0 && total != barriers.getArrivals())
    return barriers.emitOpError() << "expects " << barriers.getArrivals() << " arrivals in a phase, but its roles make "
                                  << total;
  return success();
}

/// An arrival announces the bytes of the copies that follow it in its block.
LogicalResult checkBytes(Block *block) {
  DenseMap<std::pair<Value, Value>, int64_t> copied;
  for (Operation &op : llvm::reverse(*block)) {
    if (auto copy = dyn_cast<CopyInOp>(op)) {
      copied[{copy.getBarriers(), copy.getIndex()}] += copy.getBytes();
    } else if (auto arrive = dyn_cast<ArriveOp>(op)) {
      int64_t bytes = std::exchange(copied[{arrive.getBarriers(), arrive.getIndex()}], 0);
      if (!std::cmp_equal(bytes, arrive.getBytes()))
        return arrive.emitOpError() << "expects " << arrive.getBytes() << " bytes, but the copies after it bring "
                                    << bytes;
    }
  }
  for (auto copy : block->getOps<CopyInOp>())
    if (copied[{copy.getBarriers(), copy.getIndex()}] != 0)
      return copy.emitOpError("brings bytes that no arrival expects");
  return success();
}

LogicalResult checkPlacement(Operation *op) {
  auto role = op->getParentOfType<RoleOp>();
  if (isa<TakeBatonOp, PassBatonOp>(op) && role &&
      (role.getWarps() % kGroupWarps != 0 || role.getWarps() == kGroupWarps))
    return op->emitOpError("needs a role of two or more whole warpgroups");
  auto mma = dyn_cast<MmaOp>(op);
  auto waits = [&](Operation *user) {
    return isa<RetireOp>(user) || (isa<MmaOp>(user) && cast<MmaOp>(user).getAsync());
  };
  if (mma && mma.getAsync() && !llvm::all_of(op->getUsers(), waits))
    return op->emitOpError("has its result used before a warp.retire covers it");
  return success();
}

class Simulation {
public:
  explicit Simulation(const SyncTraces &traces) {
    size_t components = traces.barriers.size();
    for (auto [role, events] : llvm::map_range(
             traces.roles, [](const auto &entry) { return std::pair(entry.first, ArrayRef(entry.second)); })) {
      size_t first = warps.size();
      for (uint64_t index = 0; index < role.getWarps(); ++index)
        warps.push_back({events, components++, first, role.getWarps(), index});
    }
    Clock zero(components);
    for (Warp &warp : warps)
      warp.clock = zero;
    for (BarriersOp op : traces.barriers)
      barriers.push_back({.arrivals = static_cast<int64_t>(op.getArrivals()), .gathered = zero, .completed = zero});
    buffers.assign(traces.buffers, {zero, zero});
  }

  /// Each warp in turn runs as far as it can.
  LogicalResult run(bool reversed) {
    for (bool moved = true; moved && !broken;) {
      moved = false;
      for (size_t index = 0; index < warps.size(); ++index)
        for (Warp &warp = warps[reversed ? warps.size() - 1 - index : index];
             !warp.events.empty() && !broken && step(warp); warp.events = warp.events.drop_front())
          moved = true;
    }
    for (Warp &warp : warps)
      if (!warp.events.empty())
        refuse(warp.events.front().op, "waits for ever: the roles deadlock");
    for (auto [index, barrier] : llvm::enumerate(barriers))
      if (barrier.copy && llvm::none_of(warps, [&](Warp &warp) { return warp.clock[index] >= barrier.copyPhase; }))
        refuse(barrier.copy, "may still be running when the block ends, since nothing waits for it");
    return failure(broken);
  }

private:
  using Clock = SmallVector<int32_t, 0>;

  struct Warp {
    ArrayRef<SyncEvent> events;
    size_t component;
    /// Its role's warps, and its place among them.
    size_t first, count, index;
    Clock clock;
    /// The clock at each `warp.sync` that it has reached.
    std::vector<Clock> syncs;
    size_t syncsPassed = 0, batonsTaken = 0, batonsPassed = 0;
  };

  struct Barrier {
    int64_t arrivals, arrived = 0, bytes = 0;
    int32_t phase = 0;
    /// What the arrivals of this phase knew, and what those of the last one did.
    Clock gathered, completed;
    DenseSet<size_t> arrivers;
    Operation *copy = nullptr;
    int32_t copyPhase = 0;
  };

  struct Buffer {
    Clock written, read;
  };

  static void join(Clock &into, const Clock &from) {
    for (auto [mine, other] : llvm::zip(into, from))
      mine = std::max(mine, other);
  }
  static bool knows(const Warp &warp, const Clock &times) {
    return llvm::all_of_zip(warp.clock, times, std::greater_equal<>());
  }

  void refuse(Operation *op, StringRef message) {
    if (!std::exchange(broken, true))
      op->emitOpError(message);
  }

  /// Runs a warp's next event, unless that has to wait.
  bool step(Warp &warp) {
    const SyncEvent &event = warp.events.front();
    switch (event.kind) {
    case Kind::Wait:
      if (barriers[event.barrier].phase % 2 == event.parity)
        return false;
      join(warp.clock, barriers[event.barrier].completed);
      return true;
    case Kind::Arrive:
      arrive(warp, event);
      return true;
    case Kind::Copy:
    case Kind::Write:
      write(warp, event);
      return true;
    case Kind::Read:
      read(warp, event);
      return true;
    case Kind::Sync:
      return sync(warp);
    case Kind::TakeBaton:
      return takeBaton(warp);
    case Kind::PassBaton:
      passBaton(warp, cast<PassBatonOp>(event.op));
      return true;
    }
    return true;
  }

  void arrive(Warp &warp, const SyncEvent &event) {
    Barrier &barrier = barriers[event.barrier];
    if (warp.clock[event.barrier] < barrier.phase || !barrier.arrivers.insert(warp.component).second)
      refuse(event.op, "may arrive again before the barrier's last phase has ended");
    join(barrier.gathered, warp.clock);
    auto op = cast<ArriveOp>(event.op);
    barrier.arrived += countArrivalsPerWarp(op);
    barrier.bytes += static_cast<int64_t>(op.getBytes());
    settle(event.barrier);
  }

  void settle(int64_t index) {
    Barrier &barrier = barriers[index];
    if (barrier.arrived < barrier.arrivals || barrier.bytes != 0)
      return;
    barrier.gathered[index] = ++barrier.phase;
    barrier.completed = barrier.gathered;
    barrier.arrived = 0;
    barrier.arrivers.clear();
  }

  void write(Warp &warp, const SyncEvent &event) {
    Buffer &buffer = buffers[event.buffer];
    if (!knows(warp, buffer.read))
      refuse(event.op, "reuses a buffer before all of its readers have released it");
    if (event.kind == Kind::Write) {
      buffer.written[warp.component] = ++warp.clock[warp.component];
      return;
    }
    Barrier &barrier = barriers[event.barrier];
    barrier.copy = event.op;
    barrier.copyPhase = buffer.written[event.barrier] = barrier.phase + 1;
    barrier.bytes -= cast<CopyInOp>(event.op).getBytes();
    settle(event.barrier);
  }

  void read(Warp &warp, const SyncEvent &event) {
    Buffer &buffer = buffers[event.buffer];
    if (!knows(warp, buffer.written) || *llvm::max_element(buffer.written) == 0)
      refuse(event.op, "reads a buffer before it is known to be full");
    buffer.read[warp.component] = ++warp.clock[warp.component];
  }

  bool sync(Warp &warp) {
    if (warp.syncs.size() == warp.syncsPassed)
      warp.syncs.push_back(warp.clock);
    ArrayRef<Warp> peers = ArrayRef(warps).slice(warp.first, warp.count);
    if (llvm::any_of(peers, [&](const Warp &peer) { return peer.syncs.size() <= warp.syncsPassed; }))
      return false;
    for (const Warp &peer : peers)
      join(warp.clock, peer.syncs[warp.syncsPassed]);
    ++warp.syncsPassed;
    return true;
  }

  /// The warp at the same place in the warpgroup that is `distance` on.
  Warp &getNeighbour(const Warp &warp, size_t distance) {
    return warps[warp.first + (warp.index + distance) % warp.count];
  }

  bool takeBaton(Warp &warp) {
    if (getNeighbour(warp, warp.count - kGroupWarps).batonsPassed <= warp.batonsTaken)
      return false;
    ++warp.batonsTaken;
    return true;
  }

  void passBaton(Warp &warp, PassBatonOp op) {
    if (op.getInitial() && warp.index + kGroupWarps < warp.count)
      return;
    if (warp.batonsPassed++ > getNeighbour(warp, kGroupWarps).batonsTaken)
      refuse(op, "passes a baton before the last one was taken");
  }

  std::vector<Warp> warps;
  std::vector<Barrier> barriers;
  std::vector<Buffer> buffers;
  bool broken = false;
};

LogicalResult check(StageOp stage) {
  for (auto barriers : stage.getOps<BarriersOp>())
    if (failed(checkArrivals(barriers)))
      return failure();
  if (stage.getOps<RingOp>().empty() &&
      stage.walk([](Block *block) { return WalkResult(checkBytes(block)); }).wasInterrupted())
    return failure();
  if (stage.walk([](Operation *op) { return WalkResult(checkPlacement(op)); }).wasInterrupted())
    return failure();
  FailureOr<SyncTraces> traces = traceSynchronization(stage);
  return success(succeeded(traces) && succeeded(Simulation(*traces).run(false)) &&
                 succeeded(Simulation(*traces).run(true)));
}

struct CheckBarriersPass : attnc::impl::CheckBarriersPassBase<CheckBarriersPass> {
  void runOnOperation() override {
    getOperation().walk([&](StageOp stage) {
      if (failed(check(stage)))
        signalPassFailure();
    });
    markAllAnalysesPreserved();
  }
};
} // namespace

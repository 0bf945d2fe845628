//===- Barriers.cpp - mbarriers, named barriers and cursors ---------------===//

#include "compiler/Conversion/WarpToLLVM/Thread.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
/// Of the 16 named barriers, a role has the one with the number of its first warpgroup, and each warpgroup has one from
/// here on for the baton.
constexpr int64_t kFirstBaton = 8;

template <typename Op> Value locate(Thread &thread, Op op) {
  return thread.scalar(op.getIndex()) * kBarrierBytes + thread.scalar(op.getBarriers());
}

void emitBarriers(Thread &thread, BarriersOp op) {
  auto offsets = llvm::map_to_vector(llvm::seq(op.getCount()), [&](uint64_t index) {
    return static_cast<int64_t>(op.getOffset().value_or(0) + index * kBarrierBytes);
  });
  thread.setRegisters(op.getResult(), Value(thread.constant(offsets[0])));
  emitInit(thread, offsets, static_cast<int64_t>(op.getArrivals()));
}

/// A lane that arrives for its warp waits for the others' reads.
Value isArriver(Thread &thread, ArriveOp op) {
  bool all = !thread.role.getElected() && op.getArrivers() == Arrivers::EachThread;
  if (!all)
    thread.syncWarp();
  return all ? thread.constant(1, 1) : thread.integer(thread.lane).equals(0);
}

/// What was written to a swizzled buffer is for wgmma to read after the next barrier, and a vector that was read is for
/// TMA to replace after its release. "Async Proxy" in the PTX ISA asks for a fence in both cases, and one can serve
/// both.
bool needsFence(Operation *op) {
  bool written = false;
  bool read = false;
  for (Operation *each = &op->getBlock()->front();; each = each->getNextNode()) {
    written |= isa<WriteOp>(each) && cast<WriteOp>(each).getBuffer().getType().getSwizzle();
    read |= isa<ReadOp>(each);
    bool fences = isa<SyncOp>(each) ? written : read && isa<ArriveOp>(each) && cast<ArriveOp>(each).getFenced();
    if (each == op)
      return fences;
    if (fences)
      written = read = false;
  }
}

void emitArrival(Thread &thread, ArriveOp op) {
  Value barrier = locate(thread, op);
  Value arrives = isArriver(thread, op);
  emitArrive(thread, barrier, arrives, op.getBytes());
  if (op.getMulticast())
    thread.assemble("{ .reg .b32 there; mapa.shared::cluster.u32 there, $0, $1; "
                    "@$2 mbarrier.arrive.shared::cluster.b64 _, [there]; }",
                    {}, {thread.getSharedAddress(barrier), thread.getPartner(), arrives});
}

void emitSync(Thread &thread) {
  thread.syncNamed(thread.constant(static_cast<int64_t>(thread.role.getFirst()) / kGroupWarps),
                   static_cast<int64_t>(thread.role.getWarps()));
}

/// A baton's barrier counts the warpgroup that passes it and the one that takes it.
void emitBaton(Thread &thread, Operation *op) {
  constexpr int64_t kWarps = int64_t{2} * kGroupWarps;
  Int group = thread.integer(thread.warp) / kGroupWarps;
  auto pass = dyn_cast<PassBatonOp>(op);
  if (!pass)
    return thread.syncNamed(group + kFirstBaton, kWarps);
  Int last = group.equals(static_cast<int64_t>(thread.role.getWarps()) / kGroupWarps - 1);
  auto arrive = [&] {
    NVVM::BarrierArriveOp::create(thread, last.select(thread.constant(kFirstBaton), group + (kFirstBaton + 1)),
                                  thread.constant(kWarps * kWarpLanes));
  };
  if (pass.getInitial())
    thread.when(last, arrive);
  else
    arrive();
}
} // namespace

void lowering::emitInit(Thread &thread, ArrayRef<int64_t> barriers, int64_t arrivals) {
  thread.when(thread.integer(NVVM::ThreadIdXOp::create(thread, thread.getI32Type())).equals(0), [&] {
    for (int64_t offset : barriers)
      NVVM::MBarrierInitOp::create(thread, thread.getSharedPointer(thread.constant(offset)), thread.constant(arrivals),
                                   Value());
  });
}

/// NVVM's arrive has no predicate, and a branch would split the block that ptxas schedules.
void lowering::emitArrive(Thread &thread, Value barrier, Value condition, uint64_t bytes) {
  thread.assemble(bytes == 0 ? "@$1 mbarrier.arrive.shared::cta.b64 _, [$0];"
                             : "@$1 mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], " + std::to_string(bytes) + ";",
                  {}, {thread.getSharedAddress(barrier), condition});
}

void lowering::emitCompletion(Thread &thread, Value barrier, Value bytes, Value condition) {
  thread.assemble("fence.acq_rel.cta; @$2 mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [$0], $1;", {},
                  {thread.getSharedAddress(barrier), bytes, condition});
}

/// NVVM's loop passes a time limit, which costs instructions that this one does not need.
void lowering::emitWait(Thread &thread, Value barrier, Value parity) {
  thread.assemble(
      "{ .reg .pred ready; again: mbarrier.try_wait.parity.shared::cta.b64 ready, [$0], $1; @!ready bra again; }", {},
      {thread.getSharedAddress(barrier), parity});
}

bool lowering::emitBarrier(Thread &thread, Operation *op) {
  if (isa<SyncOp, ArriveOp>(op) && !thread.isByWarp() && needsFence(op))
    thread.fenceAsyncProxy();
  if (auto barriers = dyn_cast<BarriersOp>(op))
    emitBarriers(thread, barriers);
  else if (auto arrive = dyn_cast<ArriveOp>(op))
    emitArrival(thread, arrive);
  else if (auto wait = dyn_cast<WaitOp>(op))
    emitWait(thread, locate(thread, wait), thread.scalar(wait.getParity()));
  else if (isa<CursorOp>(op))
    thread.setRegisters(op->getResults(), thread.createVariable());
  else if (auto advance = dyn_cast<AdvanceOp>(op))
    thread.setRegisters(
        op->getResults(),
        Value(thread.advance(thread.scalar(advance.getCursor()),
                             static_cast<int64_t>(advance.getCursor().getDefiningOp<CursorOp>().getPeriod()))));
  else if (isa<SyncOp>(op))
    emitSync(thread);
  else if (isa<TakeBatonOp, PassBatonOp>(op))
    emitBaton(thread, op);
  else
    return false;
  return true;
}

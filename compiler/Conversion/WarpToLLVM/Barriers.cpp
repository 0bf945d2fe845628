//===- Barriers.cpp - mbarriers, named barriers and cursors ---------------===//

#include "compiler/Conversion/WarpToLLVM/Thread.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
/// Of the 16 named barriers, a role has the one of its first warpgroup for `warp.sync`, and each warpgroup has
/// one from here on for the baton.
constexpr int64_t kFirstBaton = 8;

template <typename Op> Value getAddress(Thread &thread, Op op) {
  return thread.getSharedAddress(thread.scalar(op.getIndex()) * kBarrierBytes + thread.scalar(op.getBarriers()));
}

void emitBarriers(Thread &thread, BarriersOp op) {
  Int first = thread.constant(static_cast<int64_t>(op.getOffset().value_or(0)));
  thread.setRegisters(op.getResult(), Value(first));
  thread.when(thread.integer(NVVM::ThreadIdXOp::create(thread, thread.getI32Type())).equals(0), [&] {
    for (int64_t index : llvm::seq(static_cast<int64_t>(op.getCount())))
      NVVM::MBarrierInitOp::create(thread, thread.getSharedPointer(first + index * kBarrierBytes),
                                   thread.constant(static_cast<int64_t>(op.getArrivals())), Value());
  });
}

/// NVVM's arrive has no predicate, and a branch would split the block that ptxas schedules.
void emitArrive(Thread &thread, ArriveOp op) {
  bool all = thread.role.getElected() || op.getArrivers() == Arrivers::EachThread;
  Value arrives = all ? thread.constant(1, 1) : thread.integer(thread.lane).equals(0);
  if (op.getBytes() == 0)
    thread.assemble("@$1 mbarrier.arrive.shared::cta.b64 _, [$0];", {}, {getAddress(thread, op), arrives});
  else
    thread.assemble("@$1 mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], " + Twine(op.getBytes()) + ";", {},
                    {getAddress(thread, op), arrives});
}

/// NVVM's loop passes a time limit, which costs instructions that this one does not need.
void emitWait(Thread &thread, WaitOp op) {
  thread.assemble("{ .reg .pred ready; again: mbarrier.try_wait.parity.shared::cta.b64 ready, [$0], $1; @!ready bra again; }", {},
                  {getAddress(thread, op), thread.scalar(op.getParity())});
}

void emitCursor(Thread &thread, CursorOp op) {
  Value slot = LLVM::AllocaOp::create(thread, thread.getType<LLVM::LLVMPointerType>(), thread.getI32Type(), thread.constant(1));
  LLVM::StoreOp::create(thread, thread.constant(0), slot);
  thread.setRegisters(op.getResult(), slot);
}

void emitAdvance(Thread &thread, AdvanceOp op) {
  auto period = static_cast<int64_t>(op.getCursor().getDefiningOp<CursorOp>().getPeriod());
  Value slot = thread.getRegisters(op.getCursor())[0];
  Int position = thread.integer(LLVM::LoadOp::create(thread, thread.getI32Type(), slot));
  Int next = position + 1;
  LLVM::StoreOp::create(thread, llvm::isPowerOf2_64(period) ? next % period : next.differs(period).select(next, 0), slot);
  thread.setRegisters(op.getResult(), Value(position));
}

void syncNamed(Thread &thread, Value id, int64_t warps) {
  NVVM::BarrierOp::create(thread, Type(), id, thread.constant(warps * kWarpLanes), nullptr, Value());
}

/// A baton's barrier counts the warpgroup that passes it and the one that takes it.
void emitBaton(Thread &thread, Operation *op) {
  constexpr int64_t kWarps = int64_t{2} * kGroupWarps;
  Int group = thread.integer(thread.warp) / kGroupWarps;
  auto pass = dyn_cast<PassBatonOp>(op);
  if (!pass)
    return syncNamed(thread, group + kFirstBaton, kWarps);
  Int last = group.equals(static_cast<int64_t>(thread.role.getWarps()) / kGroupWarps - 1);
  auto arrive = [&] {
    NVVM::BarrierArriveOp::create(thread, last.select(thread.constant(kFirstBaton), group + (kFirstBaton + 1)), thread.constant(kWarps * kWarpLanes));
  };
  if (pass.getInitial())
    thread.when(last, arrive);
  else
    arrive();
}
} // namespace

bool lowering::emitBarrier(Thread &thread, Operation *op) {
  if (auto barriers = dyn_cast<BarriersOp>(op))
    emitBarriers(thread, barriers);
  else if (auto arrive = dyn_cast<ArriveOp>(op))
    emitArrive(thread, arrive);
  else if (auto wait = dyn_cast<WaitOp>(op))
    emitWait(thread, wait);
  else if (auto cursor = dyn_cast<CursorOp>(op))
    emitCursor(thread, cursor);
  else if (auto advance = dyn_cast<AdvanceOp>(op))
    emitAdvance(thread, advance);
  else if (isa<SyncOp>(op))
    syncNamed(thread, thread.constant(static_cast<int64_t>(thread.role.getFirst()) / kGroupWarps), static_cast<int64_t>(thread.role.getWarps()));
  else if (isa<TakeBatonOp, PassBatonOp>(op))
    emitBaton(thread, op);
  else
    return false;
  return true;
}

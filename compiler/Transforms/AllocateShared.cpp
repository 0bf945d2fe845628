//===- AllocateShared.cpp - Offsets in shared memory ----------------------===//

#include "compiler/Transforms/Passes.h"
#include "dialects/Attn/Target.h"

namespace attnc {
#define GEN_PASS_DEF_ALLOCATESHAREDPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using namespace attnc::warp;

namespace {
struct AllocateSharedPass : attnc::impl::AllocateSharedPassBase<AllocateSharedPass> {
  void runOnOperation() override {
    getOperation().walk([&](StageOp stage) {
      if (int64_t bytes = placeShared(stage); bytes > getTarget(stage).sharedBytes) {
        emitError(stage.getLoc()) << "this stage needs " << bytes << " bytes of shared memory, but a block has "
                                  << getTarget(stage).sharedBytes;
        signalPassFailure();
      }
    });
  }
};
} // namespace

int64_t attnc::placeShared(StageOp stage) {
  auto allocations = llvm::to_vector(stage.getOps<AllocOp>());
  // The widest alignment first leaves no gaps. Scratch goes last, all at one offset. Staging allocations are of one
  // size.
  auto rank = [](AllocOp op) { return std::pair(op.getScratch(), -op.getType().getAlignment()); };
  llvm::sort(allocations,
             [&](AllocOp a, AllocOp b) { return rank(a) != rank(b) ? rank(a) < rank(b) : a->isBeforeInBlock(b); });
  uint64_t next = 0;
  uint64_t end = 0;
  std::optional<uint64_t> staging;
  for (AllocOp op : allocations) {
    if (op.getStaging() && staging) {
      op.setOffset(staging);
      continue;
    }
    next = llvm::alignTo(next, op.getType().getAlignment());
    op.setOffset(next);
    if (op.getStaging())
      staging = next;
    end = std::max(end, next + op.getCount() * op.getType().getStride());
    if (!op.getScratch())
      next = end;
  }
  for (auto op : stage.getOps<BarriersOp>()) {
    op.setOffset(end);
    end += op.getCount() * kBarrierBytes;
  }
  end += holds<CopyInOp>(stage) ? kMailboxBytes : 0;
  stage.setSharedBytes(end);
  return static_cast<int64_t>(end);
}

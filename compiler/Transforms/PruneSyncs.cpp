//===- PruneSyncs.cpp - Removing barriers that order nothing --------------===//
//
// Each write to a buffer comes with barriers of its own. In a loop that prefetches,
// another barrier has often done their work already.
//
//===----------------------------------------------------------------------===//

#include "compiler/Transforms/Passes.h"

namespace attnc {
#define GEN_PASS_DEF_PRUNESYNCSPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using namespace attnc::warp;

namespace {
/// What may run between a `warp.sync` and the one before it, or the one after it.
class Segment {
public:
  Segment(SyncOp sync, bool after) : after(after) { extend(sync); }

  bool writesWhatIsUsedBy(const Segment &other) const {
    return llvm::any_of(written,
                        [&](Memory memory) { return other.read.contains(memory) || other.written.contains(memory); });
  }

  bool lands = false;

private:
  /// An allocation, an array's name, or null for all scratch allocations.
  using Memory = const void *;

  static Memory identify(Value value) {
    if (isa<attn::ArrayType>(value.getType()))
      return attn::getArrayName(value).getAsOpaquePointer();
    if (auto nth = value.getDefiningOp<NthOp>())
      return identify(nth.getFirst());
    auto alloc = value.getDefiningOp<AllocOp>();
    return alloc && !alloc.getScratch() ? alloc.getOperation() : nullptr;
  }

  void add(Operation *op) {
    lands |= isa<LandOp>(op);
    // Nobody reads what a fetch writes until it has landed.
    if (isa<NthOp>(op) || (isa<FetchOp>(op) && !after))
      return;
    for (Value operand : op->getOperands())
      if (isa<BufferType>(operand.getType()) ||
          (isa<attn::GatherOp, attn::ScatterOp>(op) && isa<attn::ArrayType>(operand.getType())))
        (isa<WriteOp, FetchOp, attn::ScatterOp>(op) ? written : read).insert(identify(operand));
  }

  Operation *step(Operation *op) const { return after ? op->getNextNode() : op->getPrevNode(); }

  /// Adds the ops from `op` to the next sync, and gives false if the block has none.
  bool scan(Operation *op) {
    for (; op && !isa<SyncOp>(op); op = step(op))
      op->walk([&](Operation *nested) { add(nested); });
    return op != nullptr;
  }

  void extend(Operation *from) {
    if (scan(step(from)) || isa<RoleOp>(from->getParentOp()))
      return;
    if (isa<LoopLikeOpInterface>(from->getParentOp()))
      scan(after ? &from->getBlock()->front() : &from->getBlock()->back());
    extend(from->getParentOp());
  }

  bool after;
  DenseSet<Memory> read, written;
};

bool isNeeded(SyncOp sync) {
  Segment before(sync, /*after=*/false);
  Segment after(sync, /*after=*/true);
  // If it is a loop's only one, it also keeps apart what lies on one side of it, in two iterations.
  bool isAlone = llvm::hasSingleElement(sync->getBlock()->getOps<SyncOp>());
  return before.lands || isAlone || before.writesWhatIsUsedBy(after) || after.writesWhatIsUsedBy(before);
}

struct PruneSyncsPass : attnc::impl::PruneSyncsPassBase<PruneSyncsPass> {
  void runOnOperation() override {
    getOperation().walk([](SyncOp sync) {
      // A dot of wgmma may still be reading when the program has passed it.
      if (sync->getParentOfType<StageOp>().getSchedule().getWarpMma() && !isNeeded(sync))
        sync.erase();
    });
  }
};
} // namespace

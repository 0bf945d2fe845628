//===- LowerRings.cpp - Rings as buffers and mbarriers --------------------===//
//
// Each buffer of a ring has a *full* and an *empty* mbarrier. A position counts
// over two laps, so it gives both the buffer and the parity of its phase:
//
//   acquire  wait empty[n], parity ^ 1     (passes at once on the first lap)
//   commit   arrive full[n], expecting the bytes of the copies
//   await    wait full[n], parity
//   release  arrive empty[n], once for each warp
//
// A multicast copy also fills the other block's buffer, so each block's readers
// release it in both.
//
//===----------------------------------------------------------------------===//

#include "compiler/Transforms/Passes.h"
#include "dialects/Attn/Scalar.h"

namespace attnc {
#define GEN_PASS_DEF_LOWERRINGSPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using namespace attnc::warp;

namespace {
class RingLowering {
public:
  explicit RingLowering(RingOp ring) : ring(ring), stages(ring.getType().getStages()), builder(ring.getLoc(), ring) {
    buffers = AllocOp::create(builder, ring.getType().getBuffer(), stages, false, IntegerAttr());
    SmallVector<CopyInOp> copies;
    for (Operation *slot : ring->getUsers())
      for (Operation *user : slot->getUsers())
        if (auto copy = dyn_cast<CopyInOp>(user))
          copies.push_back(copy);
    multicast = llvm::any_of(copies, [](CopyInOp copy) { return copy.getMulticast(); });
    full = createBarriers<CommitOp>(1);
    empty = createBarriers<ReleaseOp>(multicast ? kClusterBlocks : 1);
    // A matrix is read with a fence of its own. A vector's loads are spread among their uses, so its fence comes last.
    copiesVectors = !ring.getType().getBuffer().getSwizzle() && !copies.empty();
    cursor = CursorOp::create(builder, builder.getType<CursorType>(), 2 * stages);
  }

  void run() {
    // A commit finds its copies through their slot, so commits go first.
    SmallVector<Operation *> users(ring->getUsers());
    llvm::partition(users, llvm::IsaPred<CommitOp>);
    for (Operation *op : users) {
      builder.setInsertionPoint(op);
      builder.setLoc(op->getLoc());
      TypeSwitch<Operation *>(op)
          .Case([&](TurnOp) { op->replaceAllUsesWith(AdvanceOp::create(builder, builder.getI32Type(), cursor)); })
          .Case([&](SlotOp) { op->replaceAllUsesWith(NthOp::create(builder, buffers, getIndex(op))); })
          .Case([&](AcquireOp) { wait(op, empty, 1); })
          .Case([&](AwaitOp) { wait(op, full, 0); })
          .Case([&](ReleaseOp) {
            ArriveOp::create(builder, Arrivers::EachWarp, empty, getIndex(op), /*bytes=*/0, copiesVectors, multicast);
          })
          .Case([&](CommitOp commit) { lowerCommit(commit); });
      op->erase();
    }
    ring.erase();
  }

private:
  /// A phase ends when each warp of each role that holds an `Op` on the ring has arrived.
  template <typename Op> Value createBarriers(uint64_t blocks) {
    DenseSet<Operation *> roles;
    uint64_t warps = 0;
    for (Operation *user : ring->getUsers())
      if (auto role = user->getParentOfType<RoleOp>(); isa<Op>(user) && role && roles.insert(role).second)
        warps += role.getWarps();
    return BarriersOp::create(builder, builder.getType<BarriersType>(), stages, std::max<uint64_t>(blocks * warps, 1),
                              IntegerAttr());
  }

  Int getPosition(Operation *op) { return {builder, op->getLoc(), op->getOperand(1)}; }

  Value getIndex(Operation *op) {
    Int position = getPosition(op);
    return llvm::isPowerOf2_64(stages) ? position % stages : position - (position >= stages).to(32) * stages;
  }

  void wait(Operation *op, Value barriers, int flip) {
    Int position = getPosition(op);
    Value index = getIndex(op);
    WaitOp::create(builder, barriers, index,
                   (llvm::isPowerOf2_64(stages) ? position / stages : (position >= stages).to(32)) ^ flip);
  }

  void lowerCommit(CommitOp commit) {
    SmallVector<CopyInOp> copies;
    int64_t bytes = 0;
    for (auto copy : commit->getBlock()->getOps<CopyInOp>()) {
      auto slot = copy.getBuffer().getDefiningOp<SlotOp>();
      if (slot && slot.getRing() == ring && slot.getPosition() == commit.getPosition()) {
        copies.push_back(copy);
        bytes += copy.getBytes();
      }
    }
    if (!copies.empty())
      builder.setInsertionPoint(copies.front());
    Value index = getIndex(commit);
    ArriveOp::create(builder, Arrivers::EachWarp, full, index, bytes);
    for (CopyInOp copy : copies) {
      copy.getBarriersMutable().assign(full);
      copy.getIndexMutable().assign(index);
    }
  }

  RingOp ring;
  int64_t stages;
  bool copiesVectors, multicast;
  ImplicitLocOpBuilder builder;
  Value buffers, full, empty, cursor;
};

/// Rings of one length that take their turns in the same blocks are always at the same position.
void shareTurns(RingOp first, RingOp second) {
  auto findTurns = [](RingOp ring) {
    llvm::MapVector<Block *, SmallVector<Operation *, 1>> turns;
    for (Operation *user : llvm::make_filter_range(ring->getUsers(), llvm::IsaPred<TurnOp>))
      turns[user->getBlock()].push_back(user);
    return turns;
  };
  auto mine = findTurns(first);
  auto others = findTurns(second);
  auto isPaired = [&](const auto &entry) { return entry.second.size() == 1 && others.lookup(entry.first).size() == 1; };
  if (first.getType().getStages() != second.getType().getStages() || mine.size() != others.size() ||
      !llvm::all_of(mine, isPaired))
    return;
  for (auto &[block, turns] : mine) {
    Operation *other = others[block].front();
    if (other->isBeforeInBlock(turns.front()))
      turns.front()->moveBefore(other);
    other->replaceAllUsesWith(turns.front());
    other->erase();
  }
}

struct LowerRingsPass : attnc::impl::LowerRingsPassBase<LowerRingsPass> {
  void runOnOperation() override { getOperation().walk(lowerRings); }
};
} // namespace

void attnc::lowerRings(StageOp stage) {
  auto rings = llvm::to_vector(stage.getOps<RingOp>());
  for (auto [index, ring] : llvm::enumerate(rings))
    for (RingOp later : ArrayRef(rings).drop_front(index + 1))
      shareTurns(ring, later);
  for (RingOp ring : rings)
    RingLowering(ring).run();
}

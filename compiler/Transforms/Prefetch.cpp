//===- Prefetch.cpp - Rings as cp.async pipelines within one role ---------===//
//
// Where the warps that read a ring also fill it, a `warp.sync` tells them both that a
// buffer is full and that the ones they have released are free. So each fetch in a loop
// moves up to the first sync after the release of its buffer:
//
//   for i { fetch a(i); use a;           fetch a(0)
//           fetch b(i); use b }    =>    for i { land; sync; fetch b(i);     use a
//                                                land; sync; fetch a(i + 1); use b }
//
// Rings of several buffers are all awaited, and filled, at an iteration's first sync.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/Explain.h"
#include "compiler/Analysis/Slice.h"
#include "compiler/Transforms/Passes.h"
#include "dialects/Attn/Scalar.h"

namespace attnc {
#define GEN_PASS_DEF_PREFETCHPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using namespace attnc::warp;

namespace {
/// One load, which has a ring to itself.
struct Stream {
  explicit Stream(FetchOp fetch) : original(fetch), fetch(fetch), slot(fetch.getBuffer().getDefiningOp<SlotOp>()) {
    for (Operation *user : slot.getPosition().getUsers()) {
      await = isa<AwaitOp>(user) ? user : await;
      release = isa<ReleaseOp>(user) ? user : release;
    }
    for (Value operand : fetch->getOperands())
      if (operand != slot)
        place.add(operand);
  }

  /// As it was, and as it stands in the end.
  FetchOp original, fetch;
  SlotOp slot;
  Operation *await = nullptr, *release = nullptr;
  Slice place;

  Value buffers;
  int64_t stages = 1;
  /// The `warp.sync` before its first use.
  Operation *ready = nullptr;
  /// The sync after which it is fetched, unless the fetch stays where it is, and for how many iterations ahead.
  Operation *refill = nullptr;
  int64_t distance = 0;
};

/// A warp waits for what it gathers. So if the code that ends with `last` gathers a matrix, as many of its tensors as
/// can be are computed just before `mark`, and after the fetches in between.
void sinkGathers(Operation *last, Operation *mark) {
  SmallVector<Operation *> tensors;
  for (Operation *op = last; op && (isMemoryEffectFree(op) || isa<attn::GatherOp>(op)); op = op->getPrevNode())
    if (op->getNumResults() == 1 && isa<TensorType>(op->getResult(0).getType()))
      tensors.push_back(op);
  if (llvm::none_of(tensors, [](Operation *op) {
        return isa<attn::GatherOp>(op) && attn::getShape(op->getResult(0)).size() == 2;
      }))
    return;
  for (Operation *op : tensors) {
    auto isEarly = [&](Operation *user) {
      return mark->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(mark);
    };
    if (llvm::none_of(op->getUsers(), isEarly))
      op->moveBefore(std::exchange(mark, op));
  }
}

/// The streams of one block.
class Pipeline {
public:
  Pipeline(Block &block, ArrayRef<FetchOp> fetches)
      : block(block), loop(dyn_cast<scf::ForOp>(block.getParentOp())), builder(block.getParentOp()),
        streams(llvm::map_to_vector<0>(fetches, [](FetchOp fetch) { return Stream(fetch); })) {
    llvm::sort(streams, [](const Stream &a, const Stream &b) { return a.await->isBeforeInBlock(b.await); });
  }

  void run() {
    Operation *first = nullptr;
    for (Stream &stream : streams) {
      allocate(stream);
      stream.ready = stream.stages > 1 && first ? first : syncBefore(stream.await);
      first = first || !canLoadAhead(stream) ? first : stream.ready;
    }
    for (Stream &stream : streams)
      placeRefill(stream);
    // Of those that share a sync, the one that is needed soonest goes first.
    llvm::sort(streams, [](const Stream &a, const Stream &b) {
      return a.distance != b.distance ? a.distance < b.distance : a.await->isBeforeInBlock(b.await);
    });
    for (Stream &stream : llvm::reverse(streams))
      move(stream);
    auto order = llvm::to_vector(llvm::make_pointer_range(streams));
    llvm::sort(order, [](Stream *a, Stream *b) { return a->fetch->isBeforeInBlock(b->fetch); });
    land();
    fillAhead(order);
    for (Stream &stream : streams)
      eraseRing(stream);
  }

private:
  Int integer(Value value) { return {builder, value.getLoc(), value}; }

  bool canLoadAhead(const Stream &stream) {
    return loop && matchPattern(loop.getLowerBound(), m_Zero()) && loop.getConstantStep() == 1 &&
           llvm::none_of(loop.getRegionIterArgs(), [&](Value carried) { return stream.place.contains(carried); });
  }

  Value getBuffer(const Stream &stream, Value iteration) {
    if (stream.stages == 1)
      return stream.buffers;
    return NthOp::create(builder, iteration.getLoc(), stream.buffers, integer(iteration).to(32) % stream.stages);
  }

  void allocate(Stream &stream) {
    if (canLoadAhead(stream))
      stream.stages = stream.slot.getRing().getType().getStages();
    else if (stream.fetch->getParentOfType<scf::ForOp>())
      explain(stream.fetch.getLoc(), "this load does not run ahead of its loop, because it is under a condition or its "
                                     "place depends on a value that the loop carries");
    builder.setInsertionPointAfterValue(stream.slot.getRing());
    stream.buffers =
        AllocOp::create(builder, stream.slot.getLoc(), stream.slot.getType(), stream.stages, false, IntegerAttr());
    builder.setInsertionPoint(stream.slot);
    stream.slot.replaceAllUsesWith(getBuffer(stream, loop ? loop.getInductionVar() : Value()));
  }

  /// Loads that are needed at the same time share one.
  Operation *syncBefore(Operation *await) {
    Operation *previous = await->getPrevNode();
    while (isa_and_nonnull<AwaitOp>(previous))
      previous = previous->getPrevNode();
    if (isa_and_nonnull<SyncOp>(previous))
      return previous;
    builder.setInsertionPoint(await);
    return SyncOp::create(builder, await->getLoc());
  }

  /// The next op, going round the loop.
  Operation *follow(Operation *op) { return op->getNextNode() ? op->getNextNode() : &block.front(); }

  void placeRefill(Stream &stream) {
    if (!canLoadAhead(stream))
      return;
    if (stream.stages > 1) {
      stream.refill = stream.ready;
      stream.distance = stream.stages - 1;
      return;
    }
    // A sync that is there already will do, if a dot after it hides the copy.
    Operation *sync = nullptr;
    for (Operation *op = stream.release; op != stream.ready && !stream.refill; op = follow(op)) {
      sync = !sync && isa<SyncOp>(op) ? op : sync;
      stream.refill = holds<MmaOp>(op) ? sync : nullptr;
    }
    if (!stream.refill) {
      builder.setInsertionPointAfter(stream.release);
      stream.refill = SyncOp::create(builder, stream.release->getLoc());
    }
    stream.distance = stream.ready->isBeforeInBlock(stream.refill) ? 1 : 0;
  }

  /// A copy of a fetch, and of the code that places it, for another iteration.
  FetchOp fetchFor(const Stream &stream, Value iteration, Value wanted) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), iteration);
    stream.place.clone(block, builder, mapping);
    mapping.map(FetchOp(stream.original).getBuffer(), getBuffer(stream, iteration));
    auto copy = cast<FetchOp>(builder.clone(*stream.original, mapping));
    if (wanted)
      copy.getWantedMutable().assign(wanted);
    return copy;
  }

  void move(Stream &stream) {
    if (!stream.refill) {
      builder.setInsertionPoint(stream.fetch);
      if (stream.fetch->getParentOfType<scf::ForOp>())
        SyncOp::create(builder, stream.fetch.getLoc());
      return;
    }
    builder.setInsertionPointAfter(stream.refill);
    Int iteration = integer(loop.getInductionVar()) + stream.distance;
    stream.fetch = fetchFor(stream, iteration, stream.distance ? Value(iteration < loop.getUpperBound()) : Value());
  }

  /// Only fetches that are sure to have run count. Leaving one out makes a wait longer.
  void land() {
    DenseSet<Operation *> replaced, moved;
    for (Stream &stream : streams) {
      if (stream.refill) {
        replaced.insert(stream.original);
        moved.insert(stream.fetch);
      }
    }
    llvm::MapVector<Operation *, int64_t> pending;
    for (Stream &stream : streams) {
      int64_t later = 0;
      int64_t laps = stream.distance;
      for (Operation *op = stream.fetch; laps > 0 || op != stream.ready;) {
        laps -= op->getNextNode() ? 0 : 1;
        op = follow(op);
        later += moved.contains(op) || (laps == 0 && isa<FetchOp>(op) && !replaced.contains(op)) ? 1 : 0;
      }
      int64_t &least = pending.try_emplace(stream.ready, later).first->second;
      least = std::min(least, later);
    }
    for (auto [sync, count] : pending) {
      builder.setInsertionPoint(sync);
      LandOp::create(builder, sync->getLoc(), count);
    }
  }

  /// Runs the fetches of the iterations before the first. Those that would load nothing keep the counts right.
  void fillAhead(ArrayRef<Stream *> order) {
    if (streams.back().distance == 0)
      return;
    // What the loop reads from outside it need not have arrived yet.
    Operation *start = loop;
    while (isa_and_nonnull<AwaitOp, ReadOp, ReleaseOp>(start->getPrevNode()))
      start = start->getPrevNode();
    Operation *before = start->getPrevNode();
    builder.setInsertionPoint(start);
    if (loop->getParentOfType<scf::ForOp>())
      SyncOp::create(builder, loop.getLoc());
    Int count = integer(loop.getUpperBound());
    bool started = false;
    for (int64_t early = -streams.back().distance; early < 0; ++early) {
      for (Stream *stream : order) {
        int64_t iteration = early + stream->distance;
        if ((started |= iteration >= 0) && stream->refill)
          fetchFor(*stream, count.constant(std::max<int64_t>(iteration, 0)),
                   iteration < 0 ? Int(builder, loop.getLoc(), 0, 1) : count > iteration);
      }
    }
    sinkGathers(before, start);
  }

  void eraseRing(Stream &stream) {
    if (stream.refill)
      stream.original.erase();
    Operation *turn = stream.slot.getPosition().getDefiningOp();
    Operation *ring = stream.slot.getRing().getDefiningOp();
    for (Operation *op : {stream.await, stream.release, stream.slot.getOperation(), turn, ring})
      op->erase();
  }

  Block &block;
  scf::ForOp loop;
  OpBuilder builder;
  SmallVector<Stream, 0> streams;
};

struct PrefetchPass : attnc::impl::PrefetchPassBase<PrefetchPass> {
  void runOnOperation() override { getOperation().walk(prefetch); }
};
} // namespace

void attnc::prefetch(StageOp stage) {
  stage.walk([](Block *block) {
    auto fetches = llvm::filter_to_vector(block->getOps<FetchOp>(),
                                          [](FetchOp fetch) { return fetch.getBuffer().getDefiningOp<SlotOp>(); });
    if (!fetches.empty())
      Pipeline(*block, fetches).run();
  });
}

//===- Consumer.cpp - A grid's body as the consumers' program -------------===//

#include "compiler/Conversion/AttnToWarp/Consumer.h"

#include "compiler/Conversion/AttnToWarp/Layouts.h"
#include "dialects/Attn/Scalar.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"

using namespace attnc;
using namespace attnc::warp;

namespace {
/// A dot's operand, seen through a transpose.
struct Operand {
  explicit Operand(Value value) : matrix(value) {
    if (auto transpose = value.getDefiningOp<attn::TransposeOp>()) {
      matrix = transpose.getSource();
      transposed = true;
    }
  }

  Value matrix;
  bool transposed = false;
};

class Consumer {
public:
  Consumer(RoleOp role, attn::ScheduleAttr schedule) : role(role), schedule(schedule), builder(role) {}

  void run(ArrayRef<StagedLoad> loads, ValueRange rings) {
    SmallVector<SlotOp> slots;
    for (auto [staged, ring] : llvm::zip(loads, rings))
      slots.push_back(readFromRing(staged, ring));
    role.walk([&](attn::LoadOp load) { expandLoad(load); });
    role.walk([&](attn::DotOp dot) { mapDot(dot); });
    role.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (op->use_empty() && isa<attn::TransposeOp, ReadOp>(op))
        op->erase();
    });
    for (SlotOp slot : slots)
      guardUses(slot);

    Layouts layouts(role);
    role.walk([&](attn::StoreOp store) {
      std::optional<Box> box = layouts.isInAccumulator(store.getValue()) ? matchAsyncStore(store, role) : std::nullopt;
      if (box)
        copyOut(store, *box);
      else
        expandStore(store);
      store.erase();
    });
    role.walk([&](attn::ScatterOp scatter) { orderWrites(scatter); });
    layouts.apply();
  }

private:
  SlotOp readFromRing(StagedLoad staged, Value ring) {
    auto [load, box] = staged;
    builder.setInsertionPoint(load);
    auto slot = SlotOp::create(builder, load.getLoc(), ring, TurnOp::create(builder, load.getLoc(), ring));
    if (!feedsDot(load))
      FillOp::create(builder, load.getLoc(), load.getArray(), box.getOrigin(), box.getLimit(), box.rowAxis, slot);
    Value read = ReadOp::create(builder, load.getLoc(), load.getType(), slot);
    load.replaceAllUsesWith(read);
    load.erase();
    buffers[read] = slot;
    return slot;
  }

  /// Holds a slot from just before its first use until just after its last.
  void guardUses(SlotOp slot) {
    SmallVector<Operation *> users{slot};
    for (Operation *user : slot->getUsers())
      users.push_back(slot->getBlock()->findAncestorOpInBlock(*user));
    llvm::sort(users, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    builder.setInsertionPoint(users[users.size() > 1]);
    AwaitOp::create(builder, slot.getLoc(), slot.getRing(), slot.getPosition());
    builder.setInsertionPointAfter(users.back());
    ReleaseOp::create(builder, slot.getLoc(), slot.getRing(), slot.getPosition());
  }

  /// Gives the mask of the elements, and turns `subscripts` into their indices.
  Value enumerate(Operation *op, Type type, SmallVector<Value> &subscripts) {
    builder.setInsertionPoint(op);
    Value all = createInteger(builder, op->getLoc(), attn::withElement(type, builder.getI1Type()), 1);
    return expandTiles(builder, op->getLoc(), subscripts, llvm::to_vector(llvm::seq(std::ssize(attn::getShape(type)))),
                       all);
  }

  void expandLoad(attn::LoadOp load) {
    SmallVector<Value> indices = load.getSubscripts();
    Value mask = enumerate(load, load.getType(), indices);
    load->replaceAllUsesWith(
        attn::GatherOp::create(builder, load.getLoc(), load.getType(), load.getArray(), mask, indices));
    load.erase();
  }

  void expandStore(attn::StoreOp store) {
    SmallVector<Value> indices = store.getSubscripts();
    Value mask = enumerate(store, store.getValue().getType(), indices);
    attn::ScatterOp::create(builder, store.getLoc(), store.getValue(), store.getArray(), mask, indices);
  }

  void copyOut(attn::StoreOp store, Box box) {
    RankedTensorType value = store.getValue().getType();
    int64_t columns = padMatrix(value.getShape(), value.getElementType())[1];
    int64_t swizzle = chooseSwizzle(value.getShape(), value.getElementType());
    auto type = builder.getType<BufferType>(ArrayRef{kMmaDepth, std::min(columns, schedule.getStaging() * swizzle / 2)},
                                            value.getElementType(), swizzle);
    Value staging = allocateShared(store, type, static_cast<int64_t>(role.getWarps()), /*scratch=*/false);
    builder.setInsertionPoint(store);
    CopyOutOp::create(builder, store.getLoc(), store.getValue(), store.getArray(), box.getOrigin(), box.getLimit(),
                      box.rowAxis, staging);
  }

  /// Other accesses of a point to the same element may be another warp's.
  void orderWrites(attn::ScatterOp scatter) {
    if (scatter.getArray().hasOneUse() && !scatter->getParentOfType<scf::ForOp>())
      return;
    builder.setInsertionPoint(scatter);
    SyncOp::create(builder, scatter.getLoc());
    builder.setInsertionPointAfter(scatter);
    SyncOp::create(builder, scatter.getLoc());
  }

  /// A matrix that no ring brings is written to a buffer of its own, where it is defined.
  Value getBuffer(Value matrix) {
    Value &buffer = buffers[matrix];
    if (!buffer) {
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointAfterValue(matrix);
      buffer = allocateShared(builder.getBlock()->getParentOp(), chooseBuffer(matrix, schedule), 1, /*scratch=*/false);
      publish(builder, matrix, buffer);
    }
    return buffer;
  }

  void mapDot(attn::DotOp dot) {
    Operand lhs(dot.getLhs());
    Operand rhs(dot.getRhs());
    Value rhsBuffer = getBuffer(rhs.matrix);
    auto loop = dot->getParentOfType<scf::ForOp>();
    bool invariant = loop && loop.isDefinedOutsideOfLoop(lhs.matrix);
    bool inRegisters = !lhs.transposed && (invariant ? schedule.getResident() : !lhs.matrix.getDefiningOp<ReadOp>());
    Value accumulator = matchPattern(dot.getAccumulator(), m_AnyZeroFloat()) ? Value() : dot.getAccumulator();
    builder.setInsertionPoint(dot);
    dot->replaceAllUsesWith(MmaOp::create(
        builder, dot.getLoc(), dot.getType(), inRegisters ? lhs.matrix : getBuffer(lhs.matrix), rhsBuffer, accumulator,
        llvm::alignTo(attn::getShape(dot.getLhs())[1], kMmaDepth), lhs.transposed, rhs.transposed, /*async=*/false));
    dot.erase();
  }

  RoleOp role;
  attn::ScheduleAttr schedule;
  OpBuilder builder;
  DenseMap<Value, Value> buffers;
};
} // namespace

BufferType attnc::chooseBuffer(Value matrix, attn::ScheduleAttr schedule) {
  auto isRight = [](OpOperand &use) { return isa<attn::DotOp>(use.getOwner()) && use.getOperandNumber() == 1; };
  auto isLeft = [](OpOperand &use) { return isa<attn::DotOp>(use.getOwner()) && use.getOperandNumber() == 0; };
  // Whether whole warpgroups are spread along each axis.
  std::array<bool, 2> banded{!matrix.getDefiningOp<attn::LoadOp>(), false};
  for (OpOperand &use : matrix.getUses()) {
    if (auto transpose = dyn_cast<attn::TransposeOp>(use.getOwner())) {
      banded[1] |= llvm::any_of(transpose->getUses(), isLeft);
      banded[0] |= llvm::any_of(transpose->getUses(), [&](OpOperand &next) { return !isLeft(next) && !isRight(next); });
    } else {
      banded[0] |= !isRight(use);
    }
  }
  SmallVector<int64_t> shape;
  for (auto [size, wide] : llvm::zip(padMatrix(attn::getShape(matrix), getElementTypeOrSelf(matrix)), banded))
    shape.push_back(static_cast<int64_t>(llvm::alignTo(size, wide ? kMmaRows * schedule.getWarpgroups() : kMmaDepth)));
  return BufferType::get(matrix.getContext(), shape, getElementTypeOrSelf(matrix),
                         chooseSwizzle(attn::getShape(matrix), getElementTypeOrSelf(matrix)));
}

void attnc::mapConsumer(RoleOp role, attn::ScheduleAttr schedule, ArrayRef<StagedLoad> loads, ValueRange rings) {
  Consumer(role, schedule).run(loads, rings);
}

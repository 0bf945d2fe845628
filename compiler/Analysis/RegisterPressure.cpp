//===- RegisterPressure.cpp - How many registers a role's tiles need ------===//
//
// Ops are numbered in program order, and each tensor lives from its definition to
// its last use. Most elementwise results never exist as whole tiles, because the
// assembler interleaves them with their users: such a *transient* value takes no
// registers, and keeps its operands alive instead.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/RegisterPressure.h"

using namespace attnc;
using namespace attnc::warp;

namespace {
bool isTransient(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::ConstantOp, attn::BroadcastOp, attn::TransposeOp, attn::IotaOp, attn::BeforeOp,
                      attn::RampOp, ShuffleOp>(op))
    return true;
  if (isa_and_nonnull<ReadOp>(op) && attn::getShape(value).size() == 1)
    return true;
  if (!op || !(op->hasTrait<OpTrait::Elementwise>() || isa<attn::GatherOp>(op)))
    return false;
  // mma.sync takes its right operand block by block.
  return llvm::none_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    return user->hasTrait<OpTrait::IsTerminator>() || isa<scf::ForOp>(user) ||
           (isa<MmaOp>(user) && use.getOperandNumber() != 1);
  });
}

class Liveness {
public:
  explicit Liveness(RoleOp role) {
    role->walk([&](Operation *op, const WalkStage &stage) {
      if (stage.isBeforeAllRegions())
        spans[op].first = ++count;
      if (stage.isAfterAllRegions())
        spans[op].second = ++count;
    });
    changes.resize(count + 1);
    role.walk([&](Operation *op) {
      for (Value result : op->getResults())
        add(result, spans[op].second);
      if (auto loop = dyn_cast<scf::ForOp>(op))
        for (Value carried : loop.getRegionIterArgs())
          add(carried, spans[op].first);
    });
  }

  int64_t getPeak() const {
    int64_t live = 0;
    int64_t peak = 0;
    for (int64_t change : changes)
      peak = std::max(peak, live += change);
    return peak;
  }

private:
  void add(Value value, int birth) {
    if (!hasLayout(value.getType()))
      return;
    if (isTransient(value)) {
      // Loads and shuffles are in flight in batches, beside all that enters their branch.
      if (Operation *op = value.getDefiningOp(); isa<attn::GatherOp, ShuffleOp>(op)) {
        int start = spans[isa<scf::IfOp>(op->getParentOp()) ? op->getParentOp() : op].first;
        changes[start - 1] += countRegisters(value.getType()) / 3;
        changes[start] -= countRegisters(value.getType()) / 3;
      }
      return;
    }
    // Booleans are read two to a register.
    int64_t registers = countRegisters(value.getType()) / (getElementTypeOrSelf(value).isInteger(1) ? 2 : 1);
    changes[birth] += registers;
    changes[std::max(birth, findDeath(value))] -= registers;
  }

  int findDeath(Value value) {
    if (auto known = deaths.find(value); known != deaths.end())
      return known->second;
    int death = 0;
    for (Operation *user : value.getUsers()) {
      int last = spans[user].first;
      if (user->getNumResults() == 1 && isTransient(user->getResult(0)))
        last = std::max(last, findDeath(user->getResult(0)));
      if (auto mma = dyn_cast<MmaOp>(user); mma && mma.getAsync() && mma.getLhs() == value)
        last = findDeath(mma);
      for (Region *region = user->getParentRegion(); region != value.getParentRegion();
           region = region->getParentRegion()) {
        Operation *parent = region->getParentOp();
        if (isa<LoopLikeOpInterface>(parent))
          last = std::max(last, spans[parent].second);
        else if (region->getRegionNumber() == 1) // An else does not run after its then.
          last = spans[parent].first;
      }
      death = std::max(death, last);
    }
    return deaths[value] = death;
  }

  int count = 0;
  DenseMap<Operation *, std::pair<int, int>> spans;
  DenseMap<Value, int> deaths;
  SmallVector<int64_t> changes;
};
} // namespace

int64_t attnc::estimateRegisters(RoleOp role) {
  // Each dot past two needs addresses of its own.
  int64_t dots = 2;
  role.walk(
      [&](scf::ForOp loop) { dots = std::max(dots, static_cast<int64_t>(llvm::range_size(loop.getOps<MmaOp>()))); });
  return Liveness(role).getPeak() + 4 * (dots - 2);
}

//===- Overhang.cpp - The rows past the end of a scan's fixed tile --------===//

#include "compiler/Transforms/LowerScans/Overhang.h"

using namespace attnc;

namespace {
/// Follows one axis of `keep` forward.
class Flow {
public:
  explicit Flow(attn::TileOp fixed) : fixed(fixed) {}

  bool staysApart(Value keep, int64_t axis) {
    reach(keep, axis);
    for (size_t next = 0; next < axes.size(); ++next) {
      auto [value, along] = *(axes.begin() + static_cast<ptrdiff_t>(next));
      if (!llvm::all_of(value.getUses(), [&, along = along](OpOperand &use) { return follow(use, along); }))
        return false;
    }
    return true;
  }

private:
  bool reach(Value value, int64_t axis) { return axes.try_emplace(value, axis).first->second == axis; }

  /// A value that an op's region yields, or that its loop starts with.
  bool carry(Operation *op, unsigned index, int64_t axis) {
    if (auto scan = dyn_cast<attn::ScanOp>(op); scan && !reach(scan.getCarried()[index], axis))
      return false;
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && !reach(loop.getRegionIterArg(index), axis))
      return false;
    return reach(op->getResult(index), axis);
  }

  bool isClipped(attn::StoreOp store, int64_t axis) {
    auto tiles =
        llvm::filter_to_vector(store.getSubscripts(), [](Value value) { return value.getDefiningOp<attn::TileOp>(); });
    auto tile = tiles[axis].getDefiningOp<attn::TileOp>();
    // A view adds one offset to both ends.
    Value offset;
    using matchers::m_Any, matchers::m_Val;
    auto shortened = tile.getLimit().getDefiningOp<arith::MinSIOp>();
    return tile == fixed ||
           (tile.getStart() == fixed.getStart() && shortened &&
            llvm::is_contained(shortened->getOperands(), fixed.getLimit())) ||
           (matchPattern(tile.getStart(), m_Op<arith::AddIOp>(m_Any(&offset), m_Val(fixed.getStart()))) &&
            matchPattern(tile.getLimit(), m_Op<arith::AddIOp>(m_Val(offset), m_Val(fixed.getLimit()))));
  }

  bool follow(OpOperand &use, int64_t axis) {
    Operation *op = use.getOwner();
    int64_t operand = use.getOperandNumber();
    if (op->hasTrait<OpTrait::Elementwise>() || isa<attn::PatchOp>(op))
      return reach(op->getResult(0), axis);
    return TypeSwitch<Operation *, bool>(op)
        .Case([&](attn::BroadcastOp broadcast) { return reach(broadcast, broadcast.getAxes()[axis]); })
        .Case([&](attn::TransposeOp transpose) { return reach(transpose, 1 - axis); })
        .Case([&](attn::ReduceOp reduce) {
          auto reduced = static_cast<int64_t>(reduce.getAxis());
          return reduced != axis && reach(reduce, axis - (axis > reduced ? 1 : 0));
        })
        .Case([&](attn::DotOp dot) { return (operand == 2 || operand == axis) && reach(dot, axis); })
        .Case([&](attn::StoreOp store) { return isClipped(store, axis); })
        .Case<attn::ScanOp, scf::ForOp>(
            [&](auto) { return carry(op, operand + op->getNumResults() - op->getNumOperands(), axis); })
        .Case<attn::YieldOp, scf::YieldOp>([&](auto) {
          Operation *parent = op->getParentOp();
          return op->getParentRegion() == &parent->getRegions().back() || isa<scf::IfOp>(parent)
                     ? carry(parent, operand, axis)
                     : false;
        })
        .Default(false);
  }

  attn::TileOp fixed;
  llvm::MapVector<Value, int64_t> axes;
};
} // namespace

bool attnc::dropsOverhang(attn::ScanOp scan) {
  return scan.getFixed() && Flow(scan.getFixed().getDefiningOp<attn::TileOp>())
                                .staysApart(scan.getKeep(), 1 - static_cast<int64_t>(scan.getAxis()));
}

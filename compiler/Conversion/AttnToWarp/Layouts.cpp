//===- Layouts.cpp - Giving every tensor of a role a layout ---------------===//

#include "compiler/Conversion/AttnToWarp/Layouts.h"

#include "mlir/IR/Iterators.h"

using namespace attnc;
using namespace attnc::warp;

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

AllocOp attnc::allocateShared(Operation *inside, BufferType type, int64_t count, bool scratch) {
  auto builder = OpBuilder::atBlockBegin(inside->getParentOfType<StageOp>().getBody());
  return AllocOp::create(builder, inside->getLoc(), type, count, scratch, IntegerAttr());
}

/// The same elements under another shape or layout, by way of shared memory.
static Value exchange(OpBuilder &builder, Value tensor, Type type) {
  auto bufferType = builder.getType<BufferType>(attn::getShape(tensor), getElementTypeOrSelf(type), 0);
  Value buffer = allocateShared(builder.getBlock()->getParentOp(), bufferType, 1, /*scratch=*/true);
  // The role's warps may still be reading the buffer, and all of them read it next.
  SyncOp::create(builder, tensor.getLoc());
  WriteOp::create(builder, tensor.getLoc(), tensor, buffer);
  SyncOp::create(builder, tensor.getLoc());
  return ReadOp::create(builder, tensor.getLoc(), type, buffer);
}

/// For each axis of a broadcast's source, the axis of the result that it moves along.
static SmallVector<int64_t> getVaryingAxes(attn::BroadcastOp op) {
  SmallVector<int64_t> axes;
  for (auto [axis, size] : llvm::zip(op.getAxes(), attn::getShape(op.getSource())))
    axes.push_back(size == 1 ? Mode::kCopies : axis);
  return axes;
}

Layouts::Layouts(RoleOp role)
    : role(role), warps(static_cast<int>(role.getWarps())), byWarp(role.getParentOp().getSchedule().getWarpMma()) {
  role.walk([](attn::ReshapeOp op) {
    OpBuilder builder(op);
    op.replaceAllUsesWith(exchange(builder, op.getSource(), op.getType()));
    op.erase();
  });
  SmallVector<Value> pending;
  role.walk([&](MmaOp mma) { pending.push_back(mma.getRhs()); });
  while (!pending.empty())
    if (Value value = pending.pop_back_val(); isTensor(value) && factors.insert(value).second)
      if (Operation *op = value.getDefiningOp();
          op && (op->hasTrait<OpTrait::Elementwise>() || isa<attn::TransposeOp>(op)))
        llvm::append_range(pending, op->getOperands());
  while (spread(*role.getBody(), /*defaults=*/false)) {
  }
  spread(*role.getBody(), /*defaults=*/true);
}

Layout Layouts::getAccumulator(Value tensor) const {
  ArrayRef<int64_t> shape = attn::getShape(tensor);
  return byWarp ? Layout::fragments(shape[0], shape[1], warps)
                : Layout::accumulator(shape[0], shape[1], warps / kGroupWarps);
}

Layout Layouts::getDefault(Value tensor) const { return Layout::blocked(attn::getShape(tensor), warps); }

bool Layouts::isInAccumulator(Value tensor) const {
  return attn::getShape(tensor).size() == 2 && homes.lookup(tensor) == getAccumulator(tensor);
}

std::optional<Layout> Layouts::findHome(ValueRange candidates) const {
  std::optional<Layout> found;
  for (Value candidate : candidates)
    if (homes.contains(candidate) && (!found || isInAccumulator(candidate)))
      found = homes.lookup(candidate);
  return found;
}

/// The layout in which a reduction takes its source.
Layout Layouts::getReduced(attn::ReduceOp op) const {
  Layout plain = getDefault(op.getSource());
  Layout local = Layout::blocked(attn::getShape(op.getSource()), warps, static_cast<int>(op.getAxis()));
  // Beside dots, the rows of a matrix are likely to meet an accumulator's.
  if (byWarp && op.getAxis() == 1 && attn::getShape(op.getSource()).size() == 2 && holds<MmaOp>(role) &&
      getAccumulator(op.getSource()).getSize(Level::Register) <= plain.getSize(Level::Register))
    local = getAccumulator(op.getSource());
  return findHome(op.getSource())
      .value_or(local.getSize(Level::Register) <= plain.getSize(Level::Register) ? local : plain);
}

bool Layouts::isOnlyFactor(Value value) const {
  return factors.contains(value) && llvm::all_of(value.getUses(), [&](OpOperand &use) {
           Operation *user = use.getOwner();
           return isa<MmaOp>(user) ? use.getOperandNumber() == 1
                                   : user->getNumResults() == 1 && factors.contains(user->getResult(0));
         });
}

std::optional<Layout> Layouts::inferResult(Operation *op, bool defaults) const {
  Value result = op->getResult(0);
  std::optional<Layout> source = findHome(op->getOperands());
  return TypeSwitch<Operation *, std::optional<Layout>>(op)
      .Case([&](MmaOp) { return getAccumulator(result); })
      .Case([&](ReadOp read) -> std::optional<Layout> {
        // A vector in a ring can be read in any layout.
        if ((read.getType().getRank() == 1 || isOnlyFactor(read)) && read.getBuffer().getDefiningOp<SlotOp>())
          return std::nullopt;
        return read.getBuffer().getType().getSwizzle() ? getAccumulator(result) : getDefault(result);
      })
      .Case([&](attn::TransposeOp) { return source ? source->transpose() : source; })
      .Case([&](attn::ReduceOp reduce) {
        return source || defaults ? getReduced(reduce).drop(static_cast<int>(reduce.getAxis())) : source;
      })
      .Case([&](attn::CumsumOp cumsum) {
        return Layout::blocked(attn::getShape(result), warps, static_cast<int>(cumsum.getAxis()));
      })
      .Case([&](attn::BroadcastOp broadcast) -> std::optional<Layout> {
        if (!source ||
            broadcast.getType().getNumElements() != ShapedType::getNumElements(attn::getShape(broadcast.getSource())))
          return std::nullopt;
        SmallVector<int64_t> axes(broadcast.getType().getRank(), Mode::kCopies);
        for (auto [from, to] : llvm::enumerate(getVaryingAxes(broadcast)))
          if (to != Mode::kCopies)
            axes[to] = static_cast<int64_t>(from);
        return source->project(axes);
      })
      .Case([&](attn::PatchOp patch) {
        source = findHome(patch.getSource());
        return source || !defaults ? source : getDefault(result);
      })
      .Case<attn::BeforeOp, attn::RampOp>([&](auto) { return std::nullopt; })
      .Default(source);
}

bool Layouts::spread(Block &block, bool defaults) {
  bool changed = false;
  auto settle = [&](Value value, const std::optional<Layout> &layout) {
    if (isTensor(value) && (layout || defaults))
      changed |= homes.try_emplace(value, layout ? *layout : getDefault(value)).second;
  };
  for (Operation &op : block) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      for (auto [init, carried, next, result] :
           llvm::zip(loop.getInitArgs(), loop.getRegionIterArgs(), loop.getYieldedValues(), loop.getResults())) {
        settle(carried, defaults ? findHome({next, init}) : findHome(next));
        settle(result, findHome(carried));
      }
    }
    // No conversion may land in a patch, which not all warps enter.
    for (Region &region : op.getRegions())
      if (!region.empty() && !isa<attn::PatchOp>(op))
        changed |= spread(region.front(), defaults);
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      for (auto [index, result] : llvm::enumerate(op.getResults()))
        settle(result, findHome({branch.thenYield().getOperand(index), branch.elseYield().getOperand(index)}));
    } else if (op.getNumResults() == 1 && isTensor(op.getResult(0)) && !isa<scf::ForOp>(op)) {
      if (std::optional<Layout> layout = inferResult(&op, defaults))
        settle(op.getResult(0), layout);
    }
  }
  return changed;
}

Layout Layouts::getWanted(OpOperand &operand) const {
  Operation *op = operand.getOwner();
  Value tensor = operand.get();
  auto result = [&] { return getLayout(op->getResult(0)); };
  return TypeSwitch<Operation *, Layout>(op)
      .Case([&](MmaOp mma) {
        return operand.getOperandNumber() == 1 ? result().getRightOperand(static_cast<int64_t>(mma.getDepth()))
                                               : getAccumulator(tensor);
      })
      .Case<CopyOutOp, PutOp>([&](auto) { return getAccumulator(tensor); })
      .Case([&](WriteOp write) {
        return write.getBuffer().getType().getSwizzle() ? getAccumulator(tensor)
                                                        : findHome(tensor).value_or(getDefault(tensor));
      })
      .Case([&](attn::ScatterOp) { return findHome(op->getOperands()).value_or(getDefault(tensor)); })
      .Case([&](attn::ReduceOp reduce) { return getReduced(reduce); })
      .Case([&](attn::TransposeOp) { return result().transpose(); })
      .Case([&](attn::BroadcastOp broadcast) { return result().project(getVaryingAxes(broadcast)); })
      .Case<attn::BeforeOp, attn::RampOp, attn::PatchOp>(
          [&](auto) { return attn::getShape(tensor).size() == 1 ? result().drop(1) : result(); })
      .Case([&](scf::ForOp loop) { return getLayout(loop.getTiedLoopResult(&operand)); })
      .Case<scf::YieldOp, attn::YieldOp>(
          [&](auto) { return getLayout(op->getParentOp()->getResult(operand.getOperandNumber())); })
      .Default([&](auto) { return result(); });
}

void Layouts::demandOperands(Operation *op) {
  for (OpOperand &operand : op->getOpOperands())
    if (isTensor(operand.get()))
      demands.emplace_back(&operand, getWanted(operand));
}

/// Where lanes hold copies of many elements, it pays to load or divide each element once, and to shuffle it to the
/// rest.
static bool isWorthSharing(Value tensor, const Layout &layout) {
  Operation *op = tensor.getDefiningOp();
  APInt divisor;
  bool divides = isa<attn::FloorDivOp, attn::ModOp>(op) &&
                 !(matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) && divisor.isPowerOf2());
  return (divides || isa<attn::GatherOp>(op)) && layout.getRank() == 1 && layout.isStriped(kWarpLanes) &&
         layout.getSize(Level::Register) >= 4 * llvm::divideCeilSigned(layout.getExtent(0), kWarpLanes);
}

Value Layouts::provide(Value tensor, const Layout &layout) {
  RankedTensorType type = withLayout(tensor.getType(), layout);
  if (tensor.getType() == type)
    return tensor;
  Value &known = provided[{tensor, type}];
  if (known)
    return known;
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  if (homes.contains(tensor))
    return known = exchange(builder, tensor, type);
  if (isWorthSharing(tensor, layout)) {
    Value striped = provide(tensor, Layout::striped(type.getDimSize(0), warps));
    builder.setInsertionPointAfterValue(striped);
    // `known` may have moved.
    return provided[{tensor, type}] = ShuffleOp::create(builder, tensor.getLoc(), type, striped);
  }
  Operation *copy = builder.clone(*tensor.getDefiningOp());
  copy->getResult(0).setType(type);
  if (auto constant = dyn_cast<arith::ConstantOp>(copy))
    constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue()).reshape(type));
  demandOperands(copy);
  return known = copy->getResult(0);
}

/// Warps reduce their own parts, and swap those only if the axis runs across warps.
void Layouts::splitReduction(attn::ReduceOp op) {
  OpBuilder builder(op);
  auto axis = static_cast<int>(op.getAxis());
  Value parts = FoldOp::create(builder, op.getLoc(), op.getCombiner(), op.getSource(), axis, Within::Warp);
  if (int64_t count = attn::getShape(parts)[axis]; count > 1)
    parts =
        exchange(builder, parts, withLayout(parts.getType(), getLayout(parts).drop(axis).insertLocalAxis(axis, count)));
  op.getSourceMutable().assign(parts);
}

void Layouts::apply() {
  for (auto &[value, layout] : homes)
    Value(value).setType(withLayout(value.getType(), layout));
  auto isHomeless = [](Operation *op) {
    return llvm::any_of(op->getResults(),
                        [](Value result) { return isTensor(result) && !hasLayout(result.getType()); });
  };
  role.walk([&](Operation *op) {
    if (!isHomeless(op))
      demandOperands(op);
  });
  while (!demands.empty()) {
    auto [operand, layout] = demands.pop_back_val();
    operand->set(provide(operand->get(), layout));
  }
  role.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (isHomeless(op))
      op->erase();
  });
  role.walk([&](attn::ReduceOp op) { splitReduction(op); });
}

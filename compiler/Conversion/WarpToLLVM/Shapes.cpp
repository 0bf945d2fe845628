//===- Shapes.cpp - Ops that depend on where elements lie in their tile ---===//

#include "compiler/Conversion/WarpToLLVM/Thread.h"

#include <cmath>

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
/// Independent chains in a reduction, so that one instruction's latency hides behind the others.
constexpr size_t kChains = 2;

int64_t locate(Value value, ArrayRef<int64_t> coordinate) {
  return isa<TensorType>(value.getType()) ? getLayout(value).locate(Level::Register, coordinate) : 0;
}

Value combine(Thread &thread, attn::Combiner combiner, Value lhs, Value rhs) {
  using enum arith::AtomicRMWKind;
  constexpr std::array<std::array<arith::AtomicRMWKind, 2>, 3> kKinds = {
      {{addf, addi}, {maxnumf, maxs}, {minnumf, mins}}};
  return arith::getReductionOp(kKinds[static_cast<size_t>(combiner)][lhs.getType().isInteger()], thread,
                               thread.getLoc(), lhs, rhs);
}

Value getIdentity(Thread &thread, attn::Combiner combiner, Type type) {
  if (combiner == attn::Combiner::Sum)
    return thread.zero(type);
  if (type.isInteger())
    return thread.constant(combiner == attn::Combiner::Max ? INT64_MIN : INT64_MAX, 64);
  return createFloat(thread, thread.getLoc(), type, NAN);
}

/// Combines what one thread holds along the axis.
template <typename Op> Registers foldRegisters(Thread &thread, Op op) {
  Type source = op.getSource().getType();
  auto axis = static_cast<int>(op.getAxis());
  SmallVector<Registers> groups(getRegisterCoordinates(op.getType()).size());
  Value identity = getIdentity(thread, op.getCombiner(), getElementTypeOrSelf(source));
  for (auto [element, inside, coordinate] :
       llvm::zip(thread.getElements(op.getSource()), thread.findInside(source, axis), getRegisterCoordinates(source))) {
    if (attn::getShape(op.getType()).size() < coordinate.size())
      coordinate.erase(coordinate.begin() + axis);
    groups[locate(op, coordinate)].push_back(thread.createOrFold<arith::SelectOp>(inside, element, identity));
  }
  return llvm::map_to_vector(groups, [&](Registers &group) {
    for (size_t index = kChains; index < group.size(); ++index)
      group[index % kChains] = combine(thread, op.getCombiner(), group[index % kChains], group[index]);
    for (size_t chain = 1; chain < std::min(kChains, group.size()); ++chain)
      group[0] = combine(thread, op.getCombiner(), group[0], group[chain]);
    return group[0];
  });
}

Registers emitFold(Thread &thread, FoldOp op) {
  Registers parts = foldRegisters(thread, op);
  for (const Digit &digit : getLayout(op.getSource()).getDigitsAlong(static_cast<int>(op.getAxis())))
    if (digit.level == Level::Lane && op.getWithin() == Within::Warp)
      for (int64_t bit = digit.weight; bit < digit.weight * digit.size; bit *= 2)
        for (Value &part : parts)
          part =
              combine(thread, op.getCombiner(), part, thread.shuffle(NVVM::ShflKind::bfly, part, thread.constant(bit)));
  return parts;
}

/// One warp holds the whole axis. Its lanes take neighbouring elements, and its registers the runs of them.
Registers emitCumsum(Thread &thread, attn::CumsumOp op) {
  Registers sums = thread.getElements(op.getSource());
  auto axis = static_cast<int>(op.getAxis());
  SmallVector<Digit> digits = getLayout(op).getDigitsAlong(axis);
  Digit lanes = !digits.empty() && digits[0].level == Level::Lane ? digits[0] : Digit{{1}, Level::Lane, 1};
  Int place = thread.integer(thread.lane) / lanes.weight % lanes.size;
  auto from = [&](Value value, const Int &other) {
    return thread.shuffle(NVVM::ShflKind::idx, value, (other - place) * lanes.weight + thread.lane);
  };
  for (auto [sum, coordinate] : llvm::zip(sums, getRegisterCoordinates(op.getType()))) {
    for (int64_t distance = 1; distance < lanes.size; distance *= 2)
      sum = arith::SelectOp::create(thread, place >= distance,
                                    combine(thread, attn::Combiner::Sum, from(sum, place - distance), sum), sum);
    if ((coordinate[axis] -= lanes.size) >= 0)
      sum =
          combine(thread, attn::Combiner::Sum, from(sums[locate(op, coordinate)], place.constant(lanes.size - 1)), sum);
  }
  return sums;
}

Registers emitShuffle(Thread &thread, ShuffleOp op) {
  Registers source = thread.getElements(op.getSource());
  Int mine = thread.getCoordinate(getLayout(op), 0);
  return llvm::map_to_vector(getRegisterCoordinates(op.getType()), [&](const Coordinate &coordinate) {
    return thread.shuffle(NVVM::ShflKind::idx, source[coordinate[0] / kWarpLanes], mine + coordinate[0] % kWarpLanes);
  });
}

Registers emitBroadcast(Thread &thread, attn::BroadcastOp op) {
  Registers source = thread.getElements(op.getSource());
  return llvm::map_to_vector(getRegisterCoordinates(op.getType()), [&](const Coordinate &coordinate) {
    return source[locate(op.getSource(),
                         llvm::map_to_vector(op.getAxes(), [&](int64_t axis) { return coordinate[axis]; }))];
  });
}

Registers emitIota(Thread &thread, attn::IotaOp op) {
  Int mine = thread.getCoordinate(getLayout(op), 0);
  return llvm::map_to_vector(getRegisterCoordinates(op.getType()),
                             [&](const Coordinate &coordinate) -> Value { return (mine + coordinate[0]).to(64); });
}

/// With the thread's column taken from the limit, each element compares a register with a constant.
Registers emitBefore(Thread &thread, attn::BeforeOp op) {
  Int column = thread.getCoordinate(getLayout(op), 1);
  auto limits = llvm::map_to_vector(thread.getElements(op.getLimits()),
                                    [&](Value limit) { return thread.integer(limit).to(32) - column; });
  return llvm::map_to_vector(getRegisterCoordinates(op.getType()), [&](const Coordinate &coordinate) -> Value {
    return limits[locate(op.getLimits(), coordinate[0])] > coordinate[1];
  });
}

Registers emitRamp(Thread &thread, attn::RampOp op) {
  Type f32 = thread.getF32Type();
  Value column = arith::SIToFPOp::create(thread, f32, thread.getCoordinate(getLayout(op), 1) * op.getStep());
  auto firsts = llvm::map_to_vector(thread.getElements(op.getFirst()),
                                    [&](Value first) -> Value { return arith::AddFOp::create(thread, first, column); });
  return llvm::map_to_vector(getRegisterCoordinates(op.getType()), [&](const Coordinate &coordinate) -> Value {
    return arith::AddFOp::create(
        thread, firsts[locate(op.getFirst(), coordinate[0])],
        createFloat(thread, op.getLoc(), f32, static_cast<double>(op.getStep() * coordinate[1])));
  });
}

Registers emitConstant(Thread &thread, arith::ConstantOp op) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!splat && isa<TensorType>(op.getType()))
    return {};
  return Registers(getRegisterCoordinates(op.getType()).size(),
                   arith::ConstantOp::create(thread, splat ? splat.getSplatValue<TypedAttr>() : op.getValue()));
}
} // namespace

bool lowering::emitShape(Thread &thread, Operation *op) {
  Registers elements = TypeSwitch<Operation *, Registers>(op)
                           .Case([&](arith::ConstantOp op) { return emitConstant(thread, op); })
                           .Case([&](attn::IotaOp op) { return emitIota(thread, op); })
                           .Case([&](attn::BroadcastOp op) { return emitBroadcast(thread, op); })
                           .Case([&](attn::TransposeOp op) { return thread.getElements(op.getSource()); })
                           .Case([&](attn::BeforeOp op) { return emitBefore(thread, op); })
                           .Case([&](attn::RampOp op) { return emitRamp(thread, op); })
                           .Case([&](attn::ReduceOp op) { return foldRegisters(thread, op); })
                           .Case([&](ShuffleOp op) { return emitShuffle(thread, op); })
                           .Case([&](FoldOp op) { return emitFold(thread, op); })
                           .Case([&](attn::CumsumOp op) { return emitCumsum(thread, op); })
                           .Default(Registers());
  if (!elements.empty())
    thread.setElements(op->getResult(0), elements);
  return !elements.empty();
}

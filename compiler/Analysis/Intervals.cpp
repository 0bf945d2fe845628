//===- Intervals.cpp - Bounds on a function over whole tiles --------------===//

#include "compiler/Analysis/Intervals.h"

#include "compiler/Analysis/IntegerSemantics.h"

using namespace attnc;
using Predicate = arith::CmpIPredicate;

namespace {
bool hasRule(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return compare.getPredicate() < Predicate::ult && getWidth(compare.getLhs()) > 1;
  Type element = getElementTypeOrSelf(op->getResult(0));
  if (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
    return element.isInteger(1);
  if (isa<arith::ExtSIOp, arith::ExtUIOp>(op))
    return isa<arith::ExtUIOp>(op) == (getWidth(op->getOperand(0)) == 1);
  if (isa<arith::SelectOp>(op))
    return element.isInteger();
  return element.isInteger(64) && isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::MinSIOp, arith::MaxSIOp,
                                      attn::FloorDivOp, attn::ModOp>(op);
}

Bounds choose(const Int &condition, const Bounds &yes, const Bounds &no) {
  return {condition.select(yes.low, no.low), condition.select(yes.high, no.high)};
}

/// Whether both lie within 2^bits of zero.
Int areSmall(const Bounds &a, const Bounds &b, int bits) {
  return (a.low.min(b.low) > -(int64_t{1} << bits)) & (a.high.max(b.high) < (int64_t{1} << bits));
}

Bounds negate(const Bounds &truth) { return {truth.high ^ 1, truth.low ^ 1}; }

Bounds compare(Predicate predicate, const Bounds &a, const Bounds &b) {
  switch (predicate) {
  case Predicate::slt:
    return {(a.high < b.low).to(64), (a.low < b.high).to(64)};
  case Predicate::sgt:
    return compare(Predicate::slt, b, a);
  case Predicate::eq:
    return {((a.high <= b.low) & (b.high <= a.low)).to(64), ((a.low <= b.high) & (b.low <= a.high)).to(64)};
  default:
    return negate(compare(arith::invertPredicate(predicate), a, b));
  }
}

Bounds multiply(const Bounds &a, const Bounds &b) {
  std::array corners{a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
  return {corners[0].min(corners[1]).min(corners[2]).min(corners[3]),
          corners[0].max(corners[1]).max(corners[2]).max(corners[3])};
}

/// For a divisor that is one positive number.
Bounds divide(bool remainder, const Bounds &a, const Int &divisor) {
  Bounds quotient{a.low.floorDiv(divisor), a.high.floorDiv(divisor)};
  if (!remainder)
    return quotient;
  Bounds rest{a.low.apply<attn::ModOp>(divisor), a.high.apply<attn::ModOp>(divisor)};
  return choose(quotient.isPoint(), rest, {divisor.constant(0), divisor - 1});
}
} // namespace

BoundsPlan::BoundsPlan(const PositionFunction &function, ArrayRef<Value> values) {
  DenseSet<Value> irregular;
  auto isIrregular = [&](Value value) { return irregular.contains(value); };
  for (Operation &op : function.getBlock().without_terminator())
    if (op.getNumResults() == 1 && (!hasRule(&op) || llvm::any_of(op.getOperands(), isIrregular)))
      irregular.insert(op.getResult(0));

  SetVector<Value> reached(values.begin(), values.end());
  for (size_t next = 0; next < reached.size(); ++next) {
    Value value = reached[next];
    if (!isIrregular(value))
      continue;
    Operation *op = value.getDefiningOp();
    if (llvm::has_single_bit(function.getAxes(value))) {
      measured.insert(value);
      continue;
    }
    loose |= !hasRule(op);
    if (hasRule(op) || isa<attn::GatherOp>(op))
      reached.insert_range(op->getOperands());
  }
}

Int BoundsBuilder::spread(Value value) {
  return Int(builder, value.getLoc(), createBroadcast(builder, value.getLoc(), value, shape)).to(64);
}

void BoundsBuilder::set(Value value, Value low, Value high) {
  known.try_emplace(value, Bounds{spread(low), spread(high)});
}

Bounds BoundsBuilder::get(Value value) {
  if (!known.contains(value) && !function.isInside(value)) {
    Value scalar = getUniform(builder, mapping.lookupOrDefault(value));
    set(value, scalar, scalar);
  } else if (!known.contains(value)) {
    Bounds bounds = compute(value.getDefiningOp());
    known.try_emplace(value, bounds);
  }
  return known.at(value);
}

Bounds BoundsBuilder::getTypeRange(Value value) {
  unsigned width = getWidth(value);
  auto constant = [&](int64_t number) { return spread(Int(builder, value.getLoc(), number)); };
  return {constant(width == 1 ? 0 : llvm::minIntN(width)), constant(width == 1 ? 1 : llvm::maxIntN(width))};
}

/// A gather is known if all of a tile reads one element, as in a mask by blocks.
Bounds BoundsBuilder::gather(attn::GatherOp op) {
  Bounds wanted = get(op.getMask());
  Int single = wanted.isPoint();
  SmallVector<Value> indices;
  for (Value index : op.getIndices()) {
    single = get(index).isPoint() & single;
    indices.push_back(get(index).low);
  }
  Int loaded =
      spread(attn::GatherOp::create(builder, op.getLoc(), attn::getDataType(shape, getElementTypeOrSelf(op.getType())),
                                    mapping.lookupOrDefault(op.getArray()), wanted.low.differs(0) & single, indices));
  return choose(single, {loaded, loaded}, getTypeRange(op));
}

Bounds BoundsBuilder::compute(Operation *op) {
  if (auto read = dyn_cast<attn::GatherOp>(op))
    return gather(read);
  Bounds unknown = getTypeRange(op->getResult(0));
  if (!hasRule(op))
    return unknown;
  Bounds a = get(op->getOperands().front());
  Bounds b = get(op->getOperands().back());
  return TypeSwitch<Operation *, Bounds>(op)
      .Case([&](arith::CmpIOp cmp) { return compare(cmp.getPredicate(), a, b); })
      .Case<arith::AndIOp, arith::MinSIOp>([&](auto) { return Bounds{a.low.min(b.low), a.high.min(b.high)}; })
      .Case<arith::OrIOp, arith::MaxSIOp>([&](auto) { return Bounds{a.low.max(b.low), a.high.max(b.high)}; })
      .Case([&](arith::XOrIOp) { return choose(a.isPoint() & b.isPoint(), {a.low ^ b.low, a.low ^ b.low}, unknown); })
      // Integers wrap, so bounds that might are no bounds.
      .Case([&](arith::AddIOp) { return choose(areSmall(a, b, 62), {a.low + b.low, a.high + b.high}, unknown); })
      .Case([&](arith::SubIOp) { return choose(areSmall(a, b, 62), {a.low - b.high, a.high - b.low}, unknown); })
      .Case([&](arith::MulIOp) { return choose(areSmall(a, b, 31), multiply(a, b), unknown); })
      .Case<attn::FloorDivOp, attn::ModOp>(
          [&](auto) { return choose(b.isPoint() & (b.low > 0), divide(isa<attn::ModOp>(op), a, b.low), unknown); })
      .Case([&](arith::SelectOp select) {
        Bounds yes = get(select.getTrueValue());
        return choose(a.low.differs(0), yes, choose(a.high.equals(0), b, {yes.low.min(b.low), yes.high.max(b.high)}));
      })
      .Default([&](auto) { return a; });
}

//===- HostExpression.cpp - Integers that the host can compute before a launch -===//

#include "compiler/Analysis/HostExpression.h"

using namespace attnc;

Attribute attnc::makeHostExpression(StringRef symbol, Attribute lhs, Attribute rhs) {
  if (!lhs || !rhs)
    return {};
  return ArrayAttr::get(lhs.getContext(), {StringAttr::get(lhs.getContext(), symbol), lhs, rhs});
}

static StringRef getSymbol(Operation *op) {
  constexpr std::array<StringLiteral, 6> kSigned = {"==", "!=", "<", "<=", ">", ">="};
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    auto predicate = static_cast<size_t>(compare.getPredicate());
    return predicate < kSigned.size() ? StringRef(kSigned[predicate]) : "";
  }
  return TypeSwitch<Operation *, StringRef>(op)
      .Case([](arith::AddIOp) { return "+"; })
      .Case([](arith::SubIOp) { return "-"; })
      .Case([](arith::MulIOp) { return "*"; })
      .Case([](attn::FloorDivOp) { return "//"; })
      .Case([](attn::ModOp) { return "%"; })
      .Case([](arith::MinSIOp) { return "min"; })
      .Case([](arith::MaxSIOp) { return "max"; })
      .Case([](arith::AndIOp) { return "&"; })
      .Case([](arith::OrIOp) { return "|"; })
      .Case([](arith::XOrIOp) { return "^"; })
      .Default(StringRef());
}

/// An expression is a tree, so `budget` stops shared operands from making it exponential.
static Attribute translate(Value value, int &budget) {
  Operation *op = value.getDefiningOp();
  if (!op || !getElementTypeOrSelf(value).isInteger() || --budget < 0)
    return {};
  Builder builder(value.getContext());
  if (APInt bits; matchPattern(value, m_ConstantInt(&bits)))
    return builder.getI64IntegerAttr(bits.getBitWidth() == 1 ? bits.getBoolValue() : bits.getSExtValue());
  if (auto size = dyn_cast<attn::SizeOp>(op))
    return size.getExtent();
  if (auto argument = dyn_cast<attn::ArgumentOp>(op))
    return argument.getNameAttr();
  auto operand = [&](unsigned index) { return translate(op->getOperand(index), budget); };
  if (isa<arith::ExtSIOp, arith::ExtUIOp, attn::BroadcastOp>(op))
    return operand(0);
  if (isa<arith::SelectOp>(op)) {
    Attribute difference = makeHostExpression("-", operand(1), operand(2));
    return makeHostExpression("+", operand(2), makeHostExpression("*", operand(0), difference));
  }
  StringRef symbol = getSymbol(op);
  return symbol.empty() ? Attribute() : makeHostExpression(symbol, operand(0), operand(1));
}

Attribute attnc::getHostExpression(Value value) {
  int budget = 2000;
  return translate(value, budget);
}

/// The bits, with the sign, of the widest number that evaluating a value's host expression can meet. Over 64, it is 65.
static unsigned countBits(Value value) {
  Operation *op = value.getDefiningOp();
  if (APInt bits; matchPattern(value, m_ConstantInt(&bits)))
    return bits.getSignificantBits() + 1;
  if (auto size = dyn_cast<attn::SizeOp>(op))
    return isa<StringAttr>(size.getExtent()) ? 32 : 64;
  if (isa<attn::ArgumentOp>(op))
    return std::min(value.getType().getIntOrFloatBitWidth() + 1, 64U);
  SmallVector<unsigned> operands = llvm::map_to_vector(op->getOperands(), countBits);
  unsigned bits = *llvm::max_element(operands);
  if (isa<arith::MulIOp>(op))
    bits = operands[0] + operands[1];
  else if (isa<arith::AddIOp, arith::SubIOp, attn::FloorDivOp, arith::SelectOp>(op))
    ++bits;
  else if (isa<arith::CmpIOp>(op) && bits <= 64)
    bits = 2;
  return std::min(bits, 65U);
}

Attribute attnc::getSafeHostExpression(Value value) {
  int budget = 100;
  Attribute expression = translate(value, budget);
  return expression && countBits(value) <= 64 ? expression : Attribute();
}

static bool isNonNegative(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  if (APInt bits; matchPattern(value, m_ConstantInt(&bits)))
    return bits.isNonNegative();
  auto operand = [&](Value next) { return depth > 0 && isNonNegative(next, depth - 1); };
  if (isa_and_nonnull<arith::MaxSIOp>(op))
    return llvm::any_of(op->getOperands(), operand);
  return isa_and_nonnull<attn::SizeOp, arith::MinSIOp>(op) && llvm::all_of(op->getOperands(), operand);
}

static Attribute findUpperBound(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  if (Attribute exact = getHostExpression(value); exact || !op || depth == 0)
    return exact;
  auto operand = [&](unsigned index) { return findUpperBound(op->getOperand(index), depth - 1); };
  if (isa<arith::MinSIOp>(op))
    return operand(1) ? operand(1) : operand(0);
  if (isa<arith::MaxSIOp, arith::SelectOp>(op))
    return makeHostExpression("max", operand(op->getNumOperands() - 2), operand(op->getNumOperands() - 1));
  return isa<arith::SubIOp>(op) && isNonNegative(op->getOperand(1), depth) ? operand(0) : Attribute();
}

Attribute attnc::getUpperBound(Value value) { return findUpperBound(value, 6); }

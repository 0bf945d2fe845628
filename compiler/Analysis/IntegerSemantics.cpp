//===- IntegerSemantics.cpp - What integer ops compute --------------------===//

#include "compiler/Analysis/IntegerSemantics.h"

#include "mlir/IR/Matchers.h"

using namespace attnc;

std::optional<int64_t> attnc::computeInteger(Operation *op, function_ref<std::optional<int64_t>(Value)> lookup) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isInteger())
    return std::nullopt;
  unsigned width = getWidth(op->getResult(0));
  if (APInt bits; matchPattern(op, m_ConstantInt(&bits)))
    return wrapInteger(bits.getZExtValue(), width);
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    std::optional<int64_t> condition = lookup(select.getCondition());
    return condition ? lookup(*condition ? select.getTrueValue() : select.getFalseValue()) : std::nullopt;
  }
  std::optional<int64_t> result;
  dispatchIntegerOp(op, [&](auto function) {
    std::optional<int64_t> lhs = lookup(op->getOperands().front());
    std::optional<int64_t> rhs = lookup(op->getOperands().back());
    if (lhs && rhs)
      result = wrapInteger(function(*lhs, *rhs), width);
  });
  return result;
}

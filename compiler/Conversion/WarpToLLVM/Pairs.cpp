//===- Pairs.cpp - Arithmetic on both halves of a register at once --------===//

#include "compiler/Conversion/WarpToLLVM/Thread.h"

using namespace attnc;
using namespace attnc::lowering;

namespace {
constexpr unsigned kHalfBits = 16;

/// The constant of `x & constant`.
std::optional<APInt> getMask(Operation *op) {
  APInt mask;
  if (isa_and_nonnull<arith::AndIOp>(op) && matchPattern(op->getOperand(1), m_ConstantInt(&mask)))
    return mask;
  return std::nullopt;
}

/// What crosses into the other half is cleared, unless every user clears it.
Value shift(Operation *op, const Int &word, const APInt &count) {
  bool left = isa<arith::ShLIOp>(op);
  APInt kept = left ? APInt::getAllOnes(kHalfBits).shl(count) : APInt::getAllOnes(kHalfBits).lshr(count);
  Int shifted = left ? word << count.getSExtValue() : word >> count.getSExtValue();
  bool cleared = llvm::all_of(op->getUsers(), [&](Operation *user) {
    std::optional<APInt> mask = getMask(user);
    return mask && mask->isSubsetOf(kept);
  });
  return cleared ? shifted : shifted & APInt::getSplat(2 * kHalfBits, kept).getSExtValue();
}

Value emitWord(Thread &thread, Operation *op, function_ref<Value(Value)> getWord) {
  Value lhs = getWord(op->getOperand(0));
  if (isa<arith::BitcastOp>(op))
    return lhs;
  if (APInt count; isa<arith::ShLIOp, arith::ShRUIOp>(op) && matchPattern(op->getOperand(1), m_ConstantInt(&count)))
    return shift(op, thread.integer(lhs), count);
  Value rhs = getWord(op->getOperand(1));
  // An instruction holds one constant, so ptxas would spend two on (x & a) | b. 0xEA is its truth table.
  if (Operation *masked = op->getOperand(0).getDefiningOp(); isa<arith::OrIOp>(op) && getMask(masked))
    return thread.assemble("lop3.b32 $0, $1, $2, $3, 0xEA;", thread.getI32Type(),
                           {getWord(masked->getOperand(0)), getWord(masked->getOperand(1)), rhs},
                           Thread::Effects::None)[0];
  Type element = getElementTypeOrSelf(op->getResult(0));
  Type pair = element.isInteger() ? Type(thread.getI32Type()) : VectorType::get(2, element);
  auto cast = [&](Value value, Type type) { return thread.createOrFold<LLVM::BitcastOp>(type, value); };
  Operation *both = op->clone();
  both->setOperands({cast(lhs, pair), cast(rhs, pair)});
  both->getResult(0).setType(pair);
  return cast(thread.insert(both)->getResult(0), thread.getI32Type());
}
} // namespace

bool lowering::emitOnPairs(Thread &thread, Operation *op) {
  APInt count;
  bool shifts = isa<arith::ShLIOp, arith::ShRUIOp>(op) && matchPattern(op->getOperand(1), m_ConstantInt(&count)) &&
                count.ult(kHalfBits);
  if (!warp::isPacked(op->getResult(0).getType()) ||
      !(shifts ||
        isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::BitcastOp, arith::AddFOp, arith::SubFOp, arith::MulFOp>(
            op)))
    return false;
  Registers words = thread.getRegisters(op->getOperand(0));
  for (size_t index = 0; index < words.size(); ++index)
    words[index] = emitWord(thread, op, [&](Value operand) { return thread.getRegisters(operand)[index]; });
  thread.setRegisters(op->getResults(), words);
  return true;
}

//===- Elementwise.cpp - Arithmetic, one element at a time ----------------===//

#include "compiler/Conversion/WarpToLLVM/Thread.h"

#include <numbers>

using namespace attnc;
using namespace attnc::lowering;

namespace {
Value callIntrinsic(Thread &thread, StringRef name, Type type, ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(thread, type, thread.getStringAttr(name), operands).getResult(0);
}

/// The f32 functions that the GPU has instructions for. Under `afn` they may flush subnormals and be less exact.
Value emitFunction(Thread &thread, Operation *op, ArrayRef<Value> in) {
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  bool fast = flagged && flagged.getFastMathFlagsAttr() &&
              arith::bitEnumContainsAll(flagged.getFastMathFlagsAttr().getValue(), arith::FastMathFlags::afn);
  Type f32 = thread.getF32Type();
  auto times = [&](Value x, double factor) {
    return arith::MulFOp::create(thread, x, createFloat(thread, op->getLoc(), f32, factor));
  };
  auto exp2 = [&](Value x) {
    return callIntrinsic(thread, fast ? "llvm.nvvm.ex2.approx.ftz" : "llvm.nvvm.ex2.approx", f32, x);
  };
  auto log2 = [&] { return callIntrinsic(thread, "llvm.nvvm.lg2.approx.f", f32, in[0]); };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](math::Exp2Op) { return exp2(in[0]); })
      .Case([&](math::ExpOp) { return exp2(times(in[0], std::numbers::log2e)); })
      .Case([&](math::Log2Op) { return log2(); })
      .Case([&](math::LogOp) { return times(log2(), std::numbers::ln2); })
      .Case([&](math::RsqrtOp) { return callIntrinsic(thread, "llvm.nvvm.rsqrt.approx.f", f32, in[0]); })
      .Case([&](math::TanhOp) {
        return fast ? thread.assemble("tanh.approx.f32 $0, $1;", f32, in, Thread::Effects::None)[0] : Value();
      })
      .Case([&](arith::DivFOp) -> Value {
        if (fast && matchPattern(in[0], m_OneFloat()))
          return NVVM::RcpApproxFtzF32Op::create(thread, f32, in[1]);
        return fast ? callIntrinsic(thread, "llvm.nvvm.div.full", f32, in) : Value();
      })
      .Default(Value());
}

Value emitElement(Thread &thread, Operation *op, Type type, SmallVector<Value> in) {

  // 16-bit arithmetic is done in f32, and rounded once.
  if (warp::isShortFloat(in.back().getType()) &&
      !isa<arith::SelectOp, attn::MaskOp, arith::BitcastOp, arith::ExtFOp>(op)) {
    for (Value &operand : in)
      operand = arith::ExtFOp::create(thread, thread.getF32Type(), operand);
    Value wide = emitElement(thread, op, warp::isShortFloat(type) ? thread.getF32Type() : type, in);
    return warp::isShortFloat(type) ? arith::TruncFOp::create(thread, type, wide) : wide;
  }
  // LLVM would make one select for each condition that a mask joins.
  if (isa<attn::MaskOp>(op) && type.isF32())
    return thread.assemble("selp.f32 $0, $1, $3, $2;", type, in, Thread::Effects::None)[0];
  if (isa<attn::MaskOp>(op))
    return arith::SelectOp::create(thread, in[1], in[0], in[2]);
  if (isa<attn::FloorDivOp, attn::ModOp>(op))
    return divideFloor(thread.integer(in[0]), thread.integer(in[1]))[isa<attn::ModOp>(op)];
  if (isa<arith::FPToSIOp>(op))
    return callIntrinsic(thread, "llvm.fptosi.sat", type, in);
  if (Value result = emitFunction(thread, op, in))
    return result;
  Operation *scalar = op->clone();
  scalar->setOperands(in);
  scalar->getResult(0).setType(type);
  return thread.insert(scalar)->getResult(0);
}
} // namespace

bool lowering::emitElementwise(Thread &thread, Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() != 1)
    return false;
  if (emitOnPairs(thread, op))
    return true;
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) { return thread.getElements(operand); });
  SmallVector<SmallVector<Value>, 0> tuples(operands.back().size());
  // Elements that come from broadcasts repeat.
  DenseMap<ArrayRef<Value>, Value> known;
  Registers results;
  for (auto [index, tuple] : llvm::enumerate(tuples)) {
    for (const Registers &operand : operands)
      tuple.push_back(operand[index % operand.size()]);
    Value &result = known[tuple];
    if (!result)
      result = emitElement(thread, op, getElementTypeOrSelf(op->getResult(0)), tuple);
    results.push_back(result);
  }
  thread.setElements(op->getResult(0), results);
  return true;
}

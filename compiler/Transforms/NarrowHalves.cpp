//===- NarrowHalves.cpp - 16-bit arithmetic where it gives the same bits --===//
//
// The language computes in i64 and f32. Unpacking a quantised matrix starts and ends
// in 16 bits, where a register holds two elements:
//
//   trunc((ext(w) >> 4) & 15 | 0x4300)   =>   (w >> 4) & 15 | 0x4300
//   trunc(ext(x) - 136.0)                =>   x - 136.0
//
// f32 has more than twice the digits of a 16-bit float, so rounding a sum or a product
// through it changes nothing.
//
//===----------------------------------------------------------------------===//

#include "compiler/Transforms/Passes.h"
#include "dialects/Attn/Scalar.h"

#include "mlir/IR/Matchers.h"

namespace attnc {
#define GEN_PASS_DEF_NARROWHALVESPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;

namespace {
constexpr unsigned kHalfBits = 16;
/// Shared operands could otherwise make the work exponential.
constexpr int kMaxDepth = 8;

/// An i16 that agrees with `value` in the `wanted` bits, or null unless that is made only of 16-bit integers.
Value narrowBits(OpBuilder &builder, Value value, const APInt &wanted, int depth) {
  Operation *op = value.getDefiningOp();
  Location loc = value.getLoc();
  if (matchPattern(value, m_Constant()))
    return Int(builder, loc, value).to(kHalfBits);
  if (isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(op))
    return getElementTypeOrSelf(op->getOperand(0)).isInteger(kHalfBits) ? op->getOperand(0) : Value();
  if (depth == 0 || !isa_and_nonnull<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::ShLIOp, arith::ShRSIOp>(op))
    return {};

  APInt known;
  bool isKnown = matchPattern(op->getOperand(1), m_ConstantInt(&known));
  APInt used = isa<arith::AndIOp>(op) && isKnown ? wanted & known.trunc(kHalfBits) : wanted;
  if (isa<arith::ShLIOp, arith::ShRSIOp>(op)) {
    if (!isKnown || known.uge(kHalfBits) || (isa<arith::ShRSIOp>(op) && known.ugt(wanted.countl_zero())))
      return {};
    used = isa<arith::ShLIOp>(op) ? wanted.lshr(known) : wanted.shl(known);
  }
  Value lhs = narrowBits(builder, op->getOperand(0), used, depth - 1);
  Value rhs = lhs ? narrowBits(builder, op->getOperand(1), wanted, depth - 1) : Value();
  if (!rhs)
    return {};
  // No wanted bit comes from the sign.
  if (isa<arith::ShRSIOp>(op))
    return Int(builder, loc, lhs) >> rhs;
  return builder.create(loc, op->getName().getIdentifier(), {lhs, rhs}, lhs.getType())->getResult(0);
}

/// The same numbers as `element`s, or null if they may not be.
Value narrowReal(OpBuilder &builder, Value value, FloatType element) {
  Type type = attn::withElement(value.getType(), element);
  if (auto widened = value.getDefiningOp<arith::ExtFOp>())
    return widened.getIn().getType() == type ? widened.getIn() : Value();
  if (auto broadcast = value.getDefiningOp<attn::BroadcastOp>()) {
    Value source = narrowReal(builder, broadcast.getSource(), element);
    return source ? attn::BroadcastOp::create(builder, value.getLoc(), type, source, broadcast.getAxes()) : Value();
  }
  APFloat number(0.0F);
  bool inexact = true;
  if (matchPattern(value, m_ConstantFloat(&number)))
    number.convert(element.getFloatSemantics(), APFloat::rmNearestTiesToEven, &inexact);
  return inexact ? Value() : createFloat(builder, value.getLoc(), type, number.convertToDouble());
}

Value narrowArithmetic(OpBuilder &builder, arith::TruncFOp rounding) {
  Operation *op = rounding.getIn().getDefiningOp();
  if (!isa_and_nonnull<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
    return {};
  auto element = cast<FloatType>(getElementTypeOrSelf(rounding.getType()));
  Value lhs = narrowReal(builder, op->getOperand(0), element);
  Value rhs = narrowReal(builder, op->getOperand(1), element);
  return lhs && rhs
             ? builder.create(op->getLoc(), op->getName().getIdentifier(), {lhs, rhs}, lhs.getType())->getResult(0)
             : Value();
}

struct NarrowHalvesPass : attnc::impl::NarrowHalvesPassBase<NarrowHalvesPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (!isa<arith::TruncIOp, arith::TruncFOp>(op) || attn::getShape(op->getResult(0)).size() != 2 ||
          getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth() != kHalfBits)
        return;
      OpBuilder builder(op);
      auto rounding = dyn_cast<arith::TruncFOp>(op);
      if (Value narrow = rounding ? narrowArithmetic(builder, rounding)
                                  : narrowBits(builder, op->getOperand(0), APInt::getAllOnes(kHalfBits), kMaxDepth))
        op->getResult(0).replaceAllUsesWith(narrow);
    });
  }
};
} // namespace

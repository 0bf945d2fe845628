//===- IntegerSemantics.h - What integer ops compute ------------*- C++ -*-===//
//
// An integer of any width is held in an int64_t, extended by its sign. A boolean is 0 or 1.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_ANALYSIS_INTEGERSEMANTICS_H
#define ATTNC_COMPILER_ANALYSIS_INTEGERSEMANTICS_H

#include "dialects/Attn/AttnOps.h"

#include "llvm/ADT/TypeSwitch.h"

namespace attnc {

inline unsigned getWidth(Value value) { return getElementTypeOrSelf(value).getIntOrFloatBitWidth(); }

inline int64_t wrapInteger(uint64_t bits, unsigned width) {
  return width == 1 ? static_cast<int64_t>(bits & 1) : llvm::SignExtend64(bits, width);
}

/// If `op` takes one or two integers to an integer, calls `use` with the function that it computes. The function's
/// result still has to be wrapped to the result's width. An op with one operand ignores the second.
template <typename Use> bool dispatchIntegerOp(Operation *op, Use use) {
  if (op->getNumResults() != 1 || op->getNumOperands() < 1 || op->getNumOperands() > 2 ||
      !getElementTypeOrSelf(op->getOperand(0)).isInteger())
    return false;
  using S = int64_t;
  using U = uint64_t;
  unsigned width = getWidth(op->getOperand(0));
  U ones = llvm::maskTrailingOnes<U>(width);
  auto with = [&](auto function) { return use(function), true; };
  auto compare = [&](arith::CmpIOp cmp) {
    // Signed order agrees with unsigned order once the sign bit is flipped.
    auto predicate = static_cast<unsigned>(cmp.getPredicate());
    U flip = predicate < static_cast<unsigned>(arith::CmpIPredicate::ult) ? U{1} << (width - 1) : 0;
    // For each predicate, bits 0 to 2 are its answer for less, equal and greater.
    constexpr std::array<unsigned, 10> kAnswers = {2, 5, 1, 3, 4, 6, 1, 3, 4, 6};
    return with([=, answers = kAnswers[predicate]](U a, U b) -> U {
      a = (a & ones) ^ flip;
      b = (b & ones) ^ flip;
      return answers >> (static_cast<int>(a >= b) + static_cast<int>(a > b));
    });
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case([&](arith::AddIOp) { return with([](U a, U b) { return a + b; }); })
      .Case([&](arith::SubIOp) { return with([](U a, U b) { return a - b; }); })
      .Case([&](arith::MulIOp) { return with([](U a, U b) { return a * b; }); })
      .Case([&](arith::AndIOp) { return with([](U a, U b) { return a & b; }); })
      .Case([&](arith::OrIOp) { return with([](U a, U b) { return a | b; }); })
      .Case([&](arith::XOrIOp) { return with([](U a, U b) { return a ^ b; }); })
      .Case([&](arith::MinSIOp) { return with([](S a, S b) { return std::min(a, b); }); })
      .Case([&](arith::MaxSIOp) { return with([](S a, S b) { return std::max(a, b); }); })
      .Case([&](arith::MinUIOp) { return with([](U a, U b) { return std::min(a, b); }); })
      .Case([&](arith::ShLIOp) { return with([](U a, U b) { return a << (b & 63); }); })
      .Case([&](arith::ShRSIOp) { return with([](S a, U b) { return a >> (b & 63); }); })
      .Case([&](arith::ShRUIOp) { return with([=](U a, U b) { return (a & ones) >> (b & 63); }); })
      .Case([&](arith::DivUIOp) { return with([=](U a, U b) { return b ? (a & ones) / (b & ones) : 0; }); })
      .Case([&](arith::RemUIOp) { return with([=](U a, U b) { return b ? (a & ones) % (b & ones) : 0; }); })
      .Case([&](attn::FloorDivOp) { return with([](S a, S b) { return attn::floorDivide(a, b); }); })
      .Case([&](attn::ModOp) { return with([](S a, S b) { return attn::floorModulo(a, b); }); })
      .Case([&](arith::TruncIOp) { return with([](U a, U) { return a; }); })
      .Case([&](arith::ExtSIOp) { return with([=](U a, U) { return llvm::SignExtend64(a, width); }); })
      .Case([&](arith::ExtUIOp) { return with([=](U a, U) { return a & ones; }); })
      .Case(compare)
      .Default(false);
}

/// The result of a scalar integer op, constant or select, if `lookup` knows the operands that it needs.
std::optional<int64_t> computeInteger(Operation *op, function_ref<std::optional<int64_t>(Value)> lookup);

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_INTEGERSEMANTICS_H

//===- Elementwise.cpp - Ops that work on each element alone --------------===//

#include "compiler/Evaluator/Tile.h"

#include <bit>
#include <cmath>

using namespace attnc;
using namespace attnc::evaluator;

Tile::Tile(Type type) {
  size_t count = ShapedType::getNumElements(attn::getShape(type));
  if (getElementTypeOrSelf(type).isInteger())
    ints.resize(count);
  else
    floats.resize(count);
}

Format evaluator::getFormat(Type type) {
  if (getElementTypeOrSelf(type).isF32())
    return Format::F32;
  return getElementTypeOrSelf(type).isF16() ? Format::F16 : Format::BF16;
}

uint32_t evaluator::encode(float value, Format format) {
  auto bits = std::bit_cast<uint32_t>(value);
  if (format == Format::F32)
    return bits;
  if (format == Format::F16)
    return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  return std::isnan(value) ? 0x7FFF : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

float evaluator::decode(uint32_t bits, Format format) {
  if (format == Format::F16)
    return std::bit_cast<_Float16>(static_cast<uint16_t>(bits));
  return std::bit_cast<float>(format == Format::BF16 ? bits << 16 : bits);
}

namespace {
bool compareFloats(arith::CmpFPredicate predicate, float lhs, float rhs) {
  // For each predicate, bits 0 to 3 are its answer for less, equal, greater and unordered.
  constexpr std::array<unsigned, 16> kAnswers = {0, 2, 4, 6, 1, 3, 5, 7, 10, 12, 14, 9, 11, 13, 8, 15};
  int outcome = std::isunordered(lhs, rhs) ? 3 : static_cast<int>(lhs >= rhs) + static_cast<int>(lhs > rhs);
  return (kAnswers[static_cast<size_t>(predicate)] >> outcome) & 1;
}

/// Truncates, saturates, and gives 0 for NaN.
int64_t toInteger(float value, unsigned width) {
  float bound = std::ldexp(1.0F, static_cast<int>(width) - 1);
  if (value >= bound)
    return llvm::maxIntN(width);
  return std::isnan(value) ? 0 : static_cast<int64_t>(std::max(value, -bound));
}

bool computeFloats(Operation *op, Operands in, Tile &result) {
  auto each = [&](auto function) {
    for (size_t index = 0; index < result.floats.size(); ++index)
      result.floats[index] = function(index);
    return true;
  };
  auto unary = [&](auto function) { return each([&](size_t i) { return function(in[0]->floats[i]); }); };
  auto binary = [&](auto function) {
    return each([&](size_t i) { return function(in[0]->floats[i], in[1]->floats[i]); });
  };
  Format format = getFormat(op->getResult(0).getType());
  bool known =
      TypeSwitch<Operation *, bool>(op)
          .Case([&](arith::AddFOp) { return binary(std::plus()); })
          .Case([&](arith::SubFOp) { return binary(std::minus()); })
          .Case([&](arith::MulFOp) { return binary(std::multiplies()); })
          .Case([&](arith::DivFOp) { return binary(std::divides()); })
          .Case([&](arith::MaxNumFOp) { return binary(::fmaxf); })
          .Case([&](arith::MinNumFOp) { return binary(::fminf); })
          .Case([&](arith::NegFOp) { return unary(std::negate()); })
          .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return unary(std::identity()); })
          .Case([&](math::AbsFOp) { return unary(::fabsf); })
          .Case([&](math::ExpOp) { return unary(::expf); })
          .Case([&](math::Exp2Op) { return unary(::exp2f); })
          .Case([&](math::LogOp) { return unary(::logf); })
          .Case([&](math::Log2Op) { return unary(::log2f); })
          .Case([&](math::TanhOp) { return unary(::tanhf); })
          .Case([&](math::ErfOp) { return unary(::erff); })
          .Case([&](math::SqrtOp) { return unary(::sqrtf); })
          .Case([&](math::RsqrtOp) { return unary([](float x) { return 1 / std::sqrt(x); }); })
          .Case([&](math::RoundEvenOp) { return unary(::nearbyintf); })
          .Case([&](math::FloorOp) { return unary(::floorf); })
          .Case([&](math::CeilOp) { return unary(::ceilf); })
          .Case([&](math::FmaOp) {
            return each([&](size_t i) { return std::fma(in[0]->floats[i], in[1]->floats[i], in[2]->floats[i]); });
          })
          .Case([&](arith::SIToFPOp) { return each([&](size_t i) { return static_cast<float>(in[0]->ints[i]); }); })
          .Case([&](arith::UIToFPOp) {
            auto ones = llvm::maskTrailingOnes<uint64_t>(getWidth(op->getOperand(0)));
            return each([&](size_t i) { return static_cast<float>(in[0]->ints[i] & ones); });
          })
          .Case([&](arith::BitcastOp) {
            Format from = in[0]->ints.empty() ? getFormat(op->getOperand(0).getType()) : format;
            return each([&](size_t i) {
              return decode(in[0]->ints.empty() ? encode(in[0]->floats[i], from) : in[0]->ints[i], format);
            });
          })
          .Default(false);
  if (format != Format::F32)
    each([&](size_t i) { return decode(encode(result.floats[i], format), format); });
  return known;
}

bool computeIntegers(Operation *op, Operands in, Tile &result) {
  unsigned width = getWidth(op->getResult(0));
  auto each = [&](auto function) {
    for (size_t index = 0; index < result.ints.size(); ++index)
      result.ints[index] = wrapInteger(function(index), width);
    return true;
  };
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return each([&, predicate = compare.getPredicate()](size_t i) {
      return compareFloats(predicate, in[0]->floats[i], in[1]->floats[i]);
    });
  if (isa<arith::FPToSIOp>(op))
    return each([&](size_t i) { return toInteger(in[0]->floats[i], width); });
  if (isa<arith::BitcastOp>(op) && in[0]->ints.empty())
    return each(
        [&, format = getFormat(op->getOperand(0).getType())](size_t i) { return encode(in[0]->floats[i], format); });
  if (isa<arith::BitcastOp>(op))
    return each([&](size_t i) { return in[0]->ints[i]; });
  return dispatchIntegerOp(
      op, [&](auto function) { each([&](size_t i) { return function(in.front()->ints[i], in.back()->ints[i]); }); });
}
} // namespace

std::optional<Tile> evaluator::evaluateElementwise(Operation *op, Operands operands) {
  if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() != 1)
    return std::nullopt;
  Tile result(op->getResult(0).getType());
  if (isa<arith::SelectOp, attn::MaskOp>(op)) {
    size_t condition = isa<attn::MaskOp>(op) ? 1 : 0;
    for (size_t index = 0; index < result.size(); ++index)
      result.copy(index, *operands[operands[condition]->getInt(index) ? 1 - condition : 2], index);
    return result;
  }
  if (result.ints.empty() ? computeFloats(op, operands, result) : computeIntegers(op, operands, result))
    return result;
  return std::nullopt;
}

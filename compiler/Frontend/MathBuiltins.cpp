//===- MathBuiltins.cpp - Builtins that work element by element -----------===//

#include "compiler/Frontend/Builtins.h"

#include <cmath>

using namespace attnc;
using namespace attnc::frontend;

namespace {
/// Computes in f32, and rounds to the type of a 16-bit argument.
Value inF32(Call &call, function_ref<Value(Value)> compute) {
  Value x = call.emit.toValue(call[0]);
  Value result = compute(call.emit.convert(x, call.emit.getF32Type()));
  Type element = getElementTypeOrSelf(x);
  return element.isInteger() ? result : call.emit.convert(result, element);
}

double rsqrt(double x) { return 1 / std::sqrt(x); }

template <typename Op, double (*OnConstant)(double)> Object unary(Call &call) {
  if (call[0].isNumber())
    return OnConstant(call.emit.binary("*", call[0], 1.0).get<double>());
  return inF32(call, [&](Value x) { return Op::create(call.emit, x); });
}

bool holdsIntegers(Call &call) { return getElementTypeOrSelf(call.emit.toValue(call[0])).isInteger(); }

Object sigmoid(Call &call) {
  Emitter &emit = call.emit;
  return inF32(call, [&](Value x) {
    Value decay = math::ExpOp::create(emit, arith::NegFOp::create(emit, x));
    return emit.toValue(emit.binary("/", 1.0, emit.binary("+", decay, 1.0)));
  });
}

Object absolute(Call &call) {
  if (holdsIntegers(call))
    return call.emit.binary("max", call[0], call.emit.unary("-", call[0]));
  return unary<math::AbsFOp, std::fabs>(call);
}

template <typename Op, double (*OnConstant)(double)> Object rounding(Call &call) {
  return holdsIntegers(call) ? call[0] : unary<Op, OnConstant>(call);
}

Object extreme(Call &call) { return call.emit.binary(call.name.take_front(3), call[0], call[1]); }

Object clamp(Call &call) { return call.emit.binary("min", call.emit.binary("max", call[0], call[1]), call[2]); }

Object where(Call &call) { return call.emit.select(call[0], call[1], call[2]); }

Object cdiv(Call &call) { return call.emit.unary("-", call.emit.binary("//", call.emit.unary("-", call[0]), call[1])); }

Object bitcast(Call &call) {
  Emitter &emit = call.emit;
  Value x = emit.toValue(call[0]);
  Type from = getElementTypeOrSelf(x);
  Type to = emit.expect<Type>(call[1], "a type");
  unsigned width = to.getIntOrFloatBitWidth();
  if (from.isInteger() && to.isInteger())
    return emit.convertTo(x, to);
  if (!from.isInteger() && from.getIntOrFloatBitWidth() != width)
    emit.fail("cannot reinterpret " + spell(from) + " as " + spell(to) + ", which has another width");
  if (from.isInteger())
    x = emit.integer(x).to(width);
  return emit.widen(arith::BitcastOp::create(emit, attn::withElement(x.getType(), to), x), to);
}

/// Philox 4x32 with 10 rounds (Salmon et al., 2011), keyed by the seed and counted by the offset.
Object random(Call &call) {
  constexpr int kRounds = 10;
  constexpr int64_t kMultipliers[] = {0xD2511F53, 0xCD9E8D57};
  constexpr int64_t kKeySteps[] = {0x9E3779B9, 0xBB67AE85};
  Emitter &emit = call.emit;
  Type type = emit.joinTypes(call[0], call[1]);
  if (!getElementTypeOrSelf(type).isInteger(64))
    emit.fail("al.rand takes an integer seed and integer offsets");
  auto split = [](Int wide) { return std::array{wide.to(32), (wide >> 32).to(32)}; };
  auto multiply = [&](Int word, int64_t factor) {
    return split(word.with(arith::ExtUIOp::create(emit, type, word)) * factor);
  };
  auto key = split(emit.integer(emit.coerce(call[0], type)));
  auto [first, second] = split(emit.integer(emit.coerce(call[1], type)));
  std::array state{first, second, first.constant(0), first.constant(0)};
  for (int round = 0; round < kRounds; ++round) {
    auto [low0, high0] = multiply(state[0], kMultipliers[0]);
    auto [low1, high1] = multiply(state[2], kMultipliers[1]);
    state = {high1 ^ state[1] ^ key[0], low1, high0 ^ state[3] ^ key[1], low0};
    key = {key[0] + kKeySteps[0], key[1] + kKeySteps[1]};
  }
  return emit.binary("*", (state[0] >> 8).to(64), 0x1p-24);
}
} // namespace

ArrayRef<Builtin> frontend::getMathBuiltins() {
  static const Builtin kBuiltins[] = {{"exp", "x", unary<math::ExpOp, std::exp>},
                                      {"exp2", "x", unary<math::Exp2Op, std::exp2>},
                                      {"log", "x", unary<math::LogOp, std::log>},
                                      {"log2", "x", unary<math::Log2Op, std::log2>},
                                      {"tanh", "x", unary<math::TanhOp, std::tanh>},
                                      {"erf", "x", unary<math::ErfOp, std::erf>},
                                      {"sqrt", "x", unary<math::SqrtOp, std::sqrt>},
                                      {"rsqrt", "x", unary<math::RsqrtOp, rsqrt>},
                                      {"round", "x", rounding<math::RoundEvenOp, std::nearbyint>},
                                      {"floor", "x", rounding<math::FloorOp, std::floor>},
                                      {"ceil", "x", rounding<math::CeilOp, std::ceil>},
                                      {"sigmoid", "x", sigmoid},
                                      {"abs", "x", absolute},
                                      {"maximum", "x y", extreme},
                                      {"minimum", "x y", extreme},
                                      {"clamp", "x min max", clamp},
                                      {"where", "condition x y", where},
                                      {"cdiv", "x y", cdiv},
                                      {"bitcast", "x dtype", bitcast},
                                      {"rand", "seed offset", random}};
  return kBuiltins;
}

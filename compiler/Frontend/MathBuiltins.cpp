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

/// Philox is keyed by the seed and counted by the offset.
Object random(Call &call) {
  Emitter &emit = call.emit;
  Type type = emit.joinTypes(call[0], call[1]);
  if (!getElementTypeOrSelf(type).isInteger(64))
    emit.fail("al.rand takes an integer seed and integer offsets");
  Int key = emit.integer(emit.coerce(call[0], type));
  Int offset = emit.integer(emit.coerce(call[1], type));
  Int low = offset.to(32);
  Int zero = low.constant(0);
  return emit.binary("*", (emitPhilox({low, (offset >> 32).to(32), zero, zero}, key)[0] >> 8).to(64), 0x1p-24);
}

Object randomBits(Call &call) {
  Emitter &emit = call.emit;
  Value seed = emit.toIndex(call[0], "the seed");
  Value stream = emit.toIndex(call[1], "the stream");
  const auto &rows = emit.expect<Tile>(call[2], "a tile of rows");
  const auto &columns = emit.expect<Tile>(call[3], "a tile of columns");
  emit.checkSize({rows.size, columns.size});
  for (Value start : {rows.start, columns.start})
    if (getConstantIntValue(start).value_or(0) % 16 != 0)
      fail(emit.getLoc(), "al.rand_bits takes tiles that start at a multiple of 16");
  Value row = emit.integer(rows.start).floorDiv(16);
  return attn::RandomOp::create(emit, attn::getDataType({rows.size, columns.size}, emit.getI64Type()), seed, stream,
                                row, emit.integer(columns.start).floorDiv(16))
      .getResult();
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
                                      {"rand", "seed offset", random},
                                      {"rand_bits", "seed stream rows columns", randomBits}};
  return kBuiltins;
}

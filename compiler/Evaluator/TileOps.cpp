//===- TileOps.cpp - Ops that make, move and combine elements -------------===//

#include "compiler/Evaluator/Tile.h"

#include <cmath>
#include <numeric>

using namespace attnc;
using namespace attnc::evaluator;

namespace {
Tile makeConstant(arith::ConstantOp op) {
  Tile result(op.getType());
  auto dense = dyn_cast<DenseElementsAttr>(op.getValue());
  size_t distinct = dense && !dense.isSplat() ? result.size() : 1;
  for (size_t index = 0; index < distinct; ++index) {
    Attribute element = dense ? dense.getValues<Attribute>()[index] : op.getValue();
    if (auto real = dyn_cast<FloatAttr>(element))
      result.floats[index] = static_cast<float>(real.getValueAsDouble());
    else
      result.ints[index] = wrapInteger(cast<IntegerAttr>(element).getValue().getZExtValue(), getWidth(op));
  }
  for (size_t index = distinct; index < result.size(); ++index)
    result.copy(index, result, 0);
  return result;
}

/// Reads `source` with a step of `strides[n]` along axis n of the result.
Tile restride(const Tile &source, RankedTensorType type, ArrayRef<int64_t> strides) {
  Tile result(type);
  ArrayRef<int64_t> shape = type.getShape();
  for (int64_t row = 0; row < type.getNumElements() / shape.back(); ++row) {
    int64_t from = 0;
    for (int64_t axis = type.getRank() - 2, rest = row; axis >= 0; rest /= shape[axis--])
      from += rest % shape[axis] * strides[axis];
    for (int64_t column = 0; column < shape.back(); ++column)
      result.copy(row * shape.back() + column, source, from + column * strides.back());
  }
  return result;
}

Tile broadcast(attn::BroadcastOp op, const Tile &source) {
  SmallVector<int64_t> strides(op.getType().getRank());
  int64_t stride = 1;
  for (auto [axis, size] : llvm::zip(llvm::reverse(op.getAxes()), llvm::reverse(attn::getShape(op.getSource())))) {
    strides[axis] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return restride(source, op.getType(), strides);
}

/// Each element becomes the combination of those up to it along `axis`.
Tile accumulate(Tile tile, ArrayRef<int64_t> shape, size_t axis, attn::Combiner combiner) {
  auto run = [&](auto &data, auto combine) {
    size_t step = ShapedType::getNumElements(shape.drop_front(axis + 1));
    size_t block = step * shape[axis];
    for (size_t start = 0; start < data.size(); start += block)
      for (size_t index = start + step; index < start + block; ++index)
        data[index] = combine(data[index - step], data[index]);
  };
  switch (combiner) {
  case attn::Combiner::Sum:
    run(tile.floats, std::plus());
    run(tile.ints, [](uint64_t a, uint64_t b) { return static_cast<int64_t>(a + b); });
    break;
  case attn::Combiner::Max:
    run(tile.floats, ::fmaxf);
    run(tile.ints, std::ranges::max);
    break;
  case attn::Combiner::Min:
    run(tile.floats, ::fminf);
    run(tile.ints, std::ranges::min);
    break;
  }
  return tile;
}

Tile reduce(attn::ReduceOp op, const Tile &source) {
  ArrayRef<int64_t> shape = attn::getShape(op.getSource());
  Tile running = accumulate(source, shape, op.getAxis(), op.getCombiner());
  size_t step = ShapedType::getNumElements(shape.drop_front(op.getAxis() + 1));
  size_t length = shape[op.getAxis()];
  Tile result(op.getType());
  for (size_t index = 0; index < result.size(); ++index)
    result.copy(index, running, (index / step * length + length - 1) * step + index % step);
  return result;
}

Tile random(attn::RandomOp op, Operands in) {
  Tile result(op.getType());
  uint64_t seed = in[0]->ints[0];
  uint64_t stream = in[1]->ints[0];
  int64_t columns = op.getType().getDimSize(1);
  for (int64_t index = 0; index < std::ssize(result.ints); ++index) {
    uint32_t i = 16 * static_cast<uint32_t>(in[2]->ints[0]) + static_cast<uint32_t>(index / columns);
    uint32_t j = 16 * static_cast<uint32_t>(in[3]->ints[0]) + static_cast<uint32_t>(index % columns);
    std::array<uint32_t, 4> words{i & ~8U, j & ~9U, llvm::Lo_32(stream), llvm::Hi_32(stream)};
    for (uint32_t round = 0; round < 10; ++round) {
      uint64_t first = uint64_t{words[0]} * 0xD2511F53;
      uint64_t second = uint64_t{words[2]} * 0xCD9E8D57;
      words = {llvm::Hi_32(second) ^ words[1] ^ (llvm::Lo_32(seed) + round * 0x9E3779B9), llvm::Lo_32(second),
               llvm::Hi_32(first) ^ words[3] ^ (llvm::Hi_32(seed) + round * 0xBB67AE85), llvm::Lo_32(first)};
    }
    result.ints[index] = words[(j & 8) / 8 + (i & 8) / 4] >> (j % 2 * 16) & UINT16_MAX;
  }
  return result;
}

Tile roundToTf32(Tile tile) {
  for (float &value : tile.floats)
    if (!std::isnan(value))
      value = std::bit_cast<float>((std::bit_cast<uint32_t>(value) + attn::kHalfTf32Unit) & attn::kTf32Bits);
  return tile;
}

template <typename Sum> Tile dot(attn::DotOp op, Operands in) {
  int64_t depth = attn::getShape(op.getLhs())[1];
  int64_t columns = op.getType().getDimSize(1);
  Tile result = *in[2];
  std::vector<Sum> running(columns);
  for (int64_t row = 0; row < op.getType().getDimSize(0); ++row) {
    Sum *__restrict sums = running.data();
    std::copy_n(&result.floats[row * columns], columns, sums);
    for (int64_t inner = 0; inner < depth; ++inner) {
      Sum factor = in[0]->floats[row * depth + inner];
      const float *terms = &in[1]->floats[inner * columns];
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += factor * terms[column];
    }
    std::copy_n(sums, columns, &result.floats[row * columns]);
  }
  return result;
}
} // namespace

std::optional<Tile> evaluator::evaluateTileOp(Operation *op, Operands in) {
  return TypeSwitch<Operation *, std::optional<Tile>>(op)
      .Case(makeConstant)
      .Case([&](attn::IotaOp iota) {
        Tile result(iota.getType());
        std::iota(result.ints.begin(), result.ints.end(), 0);
        return result;
      })
      .Case([&](attn::BeforeOp before) {
        Tile result(before.getType());
        int64_t columns = before.getType().getDimSize(1);
        for (int64_t index = 0; index < std::ssize(result.ints); ++index)
          result.ints[index] = index % columns < in[0]->ints[index / columns];
        return result;
      })
      .Case([&](attn::RampOp ramp) {
        Tile result(ramp.getType());
        int64_t columns = ramp.getType().getDimSize(1);
        for (int64_t index = 0; index < std::ssize(result.floats); ++index)
          result.floats[index] =
              in[0]->floats[index / columns] + static_cast<float>(ramp.getStep() * (index % columns));
        return result;
      })
      .Case([&](attn::BroadcastOp op) { return broadcast(op, *in[0]); })
      .Case([&](attn::TransposeOp op) { return restride(*in[0], op.getType(), {1, op.getType().getDimSize(0)}); })
      .Case([&](attn::ReshapeOp) { return *in[0]; })
      .Case([&](attn::ReduceOp op) { return reduce(op, *in[0]); })
      .Case([&](attn::CumsumOp op) {
        return accumulate(*in[0], op.getType().getShape(), op.getAxis(), attn::Combiner::Sum);
      })
      .Case([&](attn::RandomOp op) { return random(op, in); })
      .Case([&](attn::DotOp op) {
        // One long sum in f32 would lose more than f32 operands may.
        if (!op.getTf32())
          return getElementTypeOrSelf(op.getLhs()).isF32() ? dot<double>(op, in) : dot<float>(op, in);
        std::array rounded{roundToTf32(*in[0]), roundToTf32(*in[1])};
        return dot<float>(op, {rounded.data(), &rounded[1], in[2]});
      })
      .Default(std::nullopt);
}

//===- Tile.h - The evaluator's values --------------------------*- C++ -*-===//

#ifndef ATTNC_COMPILER_EVALUATOR_TILE_H
#define ATTNC_COMPILER_EVALUATOR_TILE_H

#include "compiler/Analysis/IntegerSemantics.h"

namespace attnc::evaluator {

/// The elements of a scalar or tensor in row-major order, in the one of the two vectors that its type calls for.
/// A 16-bit float is held as the f32 of equal value.
struct Tile {
  Tile() = default;
  /// Zeros.
  explicit Tile(Type type);
  explicit Tile(int64_t integer) : ints{integer} {}

  size_t size() const { return ints.size() + floats.size(); }
  /// The element at `index`, where a scalar stands for every element.
  int64_t getInt(size_t index) const { return ints[ints.size() == 1 ? 0 : index]; }

  void copy(size_t to, const Tile &source, size_t from) {
    if (ints.empty())
      floats[to] = source.floats[from];
    else
      ints[to] = source.ints[from];
  }

  SmallVector<int64_t, 1> ints;
  SmallVector<float, 1> floats;
};

using Operands = ArrayRef<const Tile *>;

enum class Format : uint8_t { F16, BF16, F32 };

Format getFormat(Type type);
/// Rounds to nearest, ties to even.
uint32_t encode(float value, Format format);
float decode(uint32_t bits, Format format);

/// These give nothing for an op that is not of their kind.
std::optional<Tile> evaluateElementwise(Operation *op, Operands operands);
std::optional<Tile> evaluateTileOp(Operation *op, Operands operands);

} // namespace attnc::evaluator

#endif // ATTNC_COMPILER_EVALUATOR_TILE_H

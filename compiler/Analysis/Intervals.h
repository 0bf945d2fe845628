//===- Intervals.h - Bounds on a function over whole tiles ------*- C++ -*-===//
//
// Interval arithmetic, built as IR, so it runs when the data is known. With document
// ids, `id[i] == id[j]` can hold in a tile only if the ranges of its rows' ids and of
// its columns' ids overlap, and holds throughout if both ranges are one same point.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_ANALYSIS_INTERVALS_H
#define ATTNC_COMPILER_ANALYSIS_INTERVALS_H

#include "compiler/Analysis/PositionFunction.h"

namespace attnc {

/// Both inclusive, in i64. A boolean is 0 or 1: `low` says that it must hold, and `high` that it may.
struct Bounds {
  Int low, high;

  Int isPoint() const { return low.equals(high); }
};

/// What bounding some pointwise integer values takes.
struct BoundsPlan {
  BoundsPlan(const PositionFunction &function, ArrayRef<Value> values);

  /// The values that depend on one position, but not by arithmetic alone. Their bounds have to be measured.
  SetVector<Value> measured;
  /// Part of a value depends on both positions in a way that gives no useful bounds.
  bool loose = false;
};

class BoundsBuilder {
public:
  /// Bounds have `shape`, with one element for each tile. `mapping` gives the values from outside the function.
  BoundsBuilder(OpBuilder &builder, const PositionFunction &function, ArrayRef<int64_t> shape, const IRMapping &mapping)
      : builder(builder), function(function), shape(shape), mapping(mapping) {}

  /// For the positions, and for what the plan has to measure. Scalars stand for all tiles.
  void set(Value value, Value low, Value high);
  Bounds get(Value value);

private:
  Int spread(Value value);
  Bounds getTypeRange(Value value);
  Bounds compute(Operation *op);
  Bounds gather(attn::GatherOp op);

  OpBuilder &builder;
  const PositionFunction &function;
  SmallVector<int64_t> shape;
  const IRMapping &mapping;
  DenseMap<Value, Bounds> known;
};

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_INTERVALS_H

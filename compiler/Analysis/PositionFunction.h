//===- PositionFunction.h - The region of a mask, bias or score function -*- C++ -*-===//

#ifndef ATTNC_COMPILER_ANALYSIS_POSITIONFUNCTION_H
#define ATTNC_COMPILER_ANALYSIS_POSITIONFUNCTION_H

#include "dialects/Attn/Scalar.h"

#include "mlir/IR/IRMapping.h"

namespace attnc {

/// A block that computes on whole tiles of positions, which are its last arguments.
class PositionFunction {
public:
  /// Moves what does not depend on the block's arguments to before the block's op.
  PositionFunction(Block &block, size_t positions);

  Block &getBlock() const { return *block; }
  ValueRange getPositions() const { return positions; }
  bool isInside(Value value) const { return value.getParentBlock() == block; }

  /// Bit n is set if a value depends on position n.
  unsigned getAxes(Value value) const { return axes.lookup(value); }

  /// Whether each element of a value comes from scalars and from that element's positions alone.
  bool isPointwise(Value value) const;

  /// What a value uses from outside the block, and the gathers that it uses within it.
  void collect(Value value, SetVector<Value> &inputs, SetVector<Operation *> &gathers) const;

  /// Computes a pointwise value at other positions, which may have any one shape. `mapping` gives the values from
  /// outside.
  Value evaluate(OpBuilder &builder, Value value, ArrayRef<Value> at, ArrayRef<int64_t> shape,
                 const IRMapping &mapping) const;

private:
  Block *block;
  ValueRange positions;
  DenseMap<Value, unsigned> axes;
  DenseSet<Value> pointwise;
};

/// The scalar that each element of a tensor equals, if it is a constant or a broadcast of one.
Value getUniform(OpBuilder &builder, Value tensor);

/// The vector that a matrix repeats, if it varies along `axis` alone.
Value getVector(Value matrix, int64_t axis);

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_POSITIONFUNCTION_H

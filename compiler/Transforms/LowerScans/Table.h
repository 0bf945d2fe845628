//===- Table.h - Values that an earlier grid computes for a later one -*- C++ -*-===//
//
// A table has one axis for each index of the later grid, or of a loop in it, that it depends on,
// so what all heads share is computed once. Where an index matters only through a
// subscript, as in `mask[h // group]`, the axis is that of the subscript instead, with
// one more place that stands for every subscript that is out of range.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_TRANSFORMS_LOWERSCANS_TABLE_H
#define ATTNC_COMPILER_TRANSFORMS_LOWERSCANS_TABLE_H

#include "compiler/Analysis/Slice.h"
#include "dialects/Attn/Scalar.h"

namespace attnc {

class Table {
public:
  /// The contents will be computed from `inputs`, which are values that `user` can see, and by `gathers`.
  Table(Operation *user, ArrayRef<Value> inputs, ArrayRef<Operation *> gathers);

  /// Why an earlier grid cannot compute the inputs, if it cannot.
  std::optional<StringRef> findObstacle() const;

  /// A point of the earlier grid.
  struct Point {
    OpBuilder &builder;
    /// From the inputs to their copies.
    const IRMapping &mapping;
    /// Which of the `parts` this is.
    Value part;
    /// False in the places for subscripts that are out of range.
    Value inRange;
  };

  /// Builds the array, with `dims` after its own axes, and the grid that fills it. `parts` is a host expression for the
  /// number of points that share each place.
  void build(Type element, ArrayRef<Attribute> dims, Attribute parts, function_ref<void(const Point &)> fill);

  /// `indices` are along `dims`. These work in any grid that `mapping` leads to.
  Value read(OpBuilder &builder, const IRMapping &mapping, ArrayRef<Value> indices) const;
  void write(OpBuilder &builder, const IRMapping &mapping, ArrayRef<Value> indices, Value value, Value mask) const;

  /// What `read` needs of the later grid.
  SmallVector<Value> getKeys() const;

private:
  struct Key {
    Value value;
    /// A host expression.
    Attribute extent;
    bool isSubscript;
  };

  Slice findSlice(ArrayRef<Value> given) const;
  std::optional<Key> findSubscriptKey(Value index, const Slice &whole) const;
  SmallVector<Value> locate(OpBuilder &builder, const IRMapping &mapping, ArrayRef<Value> indices) const;

  Operation *user;
  mutable attn::GridOp grid;
  /// Those around `user`.
  SmallVector<scf::ForOp> loops;
  SmallVector<Value> inputs;
  SmallVector<Operation *> gathers;
  SmallVector<Key> keys;
  Value array;
};

} // namespace attnc

#endif // ATTNC_COMPILER_TRANSFORMS_LOWERSCANS_TABLE_H

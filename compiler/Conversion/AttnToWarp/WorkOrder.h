//===- WorkOrder.h - The order in which blocks take a grid's points -*- C++ -*-===//
//
// One axis is the *inner* one. The others, flattened, are cut into sections. Work
// goes section by section; in a section the flattened index varies fastest.
//
// - Even work: sections of 1, so blocks that run together share one head's keys.
// - Uneven work: the inner axis is the one that the loops' lengths depend on, and
//   starts from its long end. A section is a few heads, and no more than L2 holds.
// - Operands that differ in the axis they depend on, as in a matrix product:
//   sections of 16, or 8 beside sums, so blocks that run together cover a square.
//
// Under `multicast`, if the inner axis has an even extent, it goes in pairs of points,
// and items 2n and 2n + 1 are the n-th pair.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_CONVERSION_ATTNTOWARP_WORKORDER_H
#define ATTNC_COMPILER_CONVERSION_ATTNTOWARP_WORKORDER_H

#include "compiler/Conversion/AttnToWarp/Boxes.h"
#include "dialects/Attn/Scalar.h"

namespace attnc {

/// The last axis of a grid that the length of a loop, or a branch with much work in it, depends on.
std::optional<unsigned> findUnevenAxis(attn::GridOp grid);

class WorkOrder {
public:
  /// Each of the grid's extents must be a host expression.
  WorkOrder(attn::GridOp grid, ArrayRef<StagedLoad> loads, attn::ScheduleAttr schedule);

  /// The host expression for the number of points.
  Attribute getItems() const;

  /// The host expression for whether points go in pairs, or null if no load is shared.
  Attribute getPaired() const { return paired; }
  bool isShared(attn::LoadOp load) const { return llvm::is_contained(shared, load); }

  /// The point with this number, in i32.
  SmallVector<Value> decode(OpBuilder &builder, Location loc, Int item) const;

private:
  SmallVector<Attribute> extents;
  unsigned inner;
  /// The other axes, the fastest last. Those along which loads repeat are the fastest.
  SmallVector<unsigned> flattened;
  bool descending = false;
  /// Host expressions: the product of the other extents, how much of it makes a section, and where the last section
  /// starts, which takes all that is left.
  Attribute others, section, lastStart;
  /// The loads that are the same at both points of a pair.
  SmallVector<attn::LoadOp> shared;
  Attribute paired;
};

} // namespace attnc

#endif // ATTNC_COMPILER_CONVERSION_ATTNTOWARP_WORKORDER_H

//===- Boxes.h - The loads and stores that TMA can do -----------*- C++ -*-===//

#ifndef ATTNC_COMPILER_CONVERSION_ATTNTOWARP_BOXES_H
#define ATTNC_COMPILER_CONVERSION_ATTNTOWARP_BOXES_H

#include "dialects/Warp/WarpOps.h"

namespace attnc {

/// A matrix within an array, whose columns run along the array's last axis.
struct Box {
  attn::TileOp rows, columns;
  unsigned rowAxis;
  /// The rows may end before the array does.
  bool limited;
  /// The first index along each axis.
  SmallVector<Value> origin;

  Value getLimit() { return limited ? rows.getLimit() : Value(); }
  /// With the zeros that make each side a multiple of 16.
  SmallVector<int64_t> getPaddedShape();
};

/// A load that the producer copies into a ring.
struct StagedLoad {
  attn::LoadOp load;
  Box box;
};

/// Whether a matrix, or its transpose, is a factor of a dot.
bool feedsDot(Value value);

/// The loads that feed dots, as far as a producer thread can work out their boxes.
SmallVector<StagedLoad> findStagedLoads(attn::GridOp grid);

/// The box of a store, if TMA can write it and nothing else in the grid needs to be ordered with it.
std::optional<Box> matchAsyncStore(attn::StoreOp store, Operation *root);

/// The widest swizzle whose panels make up a row of 16-bit elements.
int64_t chooseSwizzle(int64_t columns);

} // namespace attnc

#endif // ATTNC_COMPILER_CONVERSION_ATTNTOWARP_BOXES_H

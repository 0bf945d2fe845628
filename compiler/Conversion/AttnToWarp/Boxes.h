//===- Boxes.h - The loads and stores of whole boxes ------------*- C++ -*-===//

#ifndef ATTNC_COMPILER_CONVERSION_ATTNTOWARP_BOXES_H
#define ATTNC_COMPILER_CONVERSION_ATTNTOWARP_BOXES_H

#include "dialects/Warp/WarpOps.h"

namespace attnc {

/// A matrix within an array, whose columns run along the array's last axis. A vector has no `rows`.
struct Box {
  attn::TileOp rows, columns;
  unsigned rowAxis;
  /// The rows may end before the array does.
  bool limited;
  OperandRange subscripts;
  /// For a paged array: the rows come in runs of this many, each of which lies on one page.
  int64_t run = 0;

  /// The first index along each axis.
  SmallVector<Value> getOrigin() const;

  IntegerAttr getRun() { return run ? Builder(columns).getI64IntegerAttr(run) : IntegerAttr(); }
  Value getLimit() { return limited ? rows.getLimit() : Value(); }
};

/// A load that is copied into a ring.
struct StagedLoad {
  attn::LoadOp load;
  Box box;
};

/// An addition to memory that goes through a ring.
struct SentSum {
  attn::StoreOp store;
  Box box;
};

/// Whether a matrix, or its transpose, is a factor of a dot.
bool feedsDot(Value value);

/// Whether a matrix is the right factor of a dot after some arithmetic on its elements, such as a conversion.
bool becomesFactor(Value value);

/// The loads that feed dots, and with `stream` the other large ones and the vectors of scratch that are read again and
/// again, as far as their boxes can be worked out ahead: by the warps that compute under `byWarp`, or else by a
/// producer. `preload` adds the large ones that are read before the loops.
SmallVector<StagedLoad> findStagedLoads(attn::GridOp grid, bool stream, bool byWarp, bool preload = false);

/// The results of dots that a loop adds to boxes, as far as a warp with no tiles can work those boxes out.
SmallVector<SentSum> findSentSums(attn::GridOp grid);

/// The box of a store of floats, if nothing else in the grid needs to be ordered with it.
std::optional<Box> matchBoxStore(attn::StoreOp store, Operation *root);

/// Whether a staged load is used only through its transpose, and by no dot.
bool isReadTransposed(attn::LoadOp load);

/// Each side as a multiple of 16, and a row as whole panels.
SmallVector<int64_t> padMatrix(ArrayRef<int64_t> shape, Type element);

/// The widest swizzle whose panels make up a padded row.
int64_t chooseSwizzle(ArrayRef<int64_t> shape, Type element);

} // namespace attnc

#endif // ATTNC_COMPILER_CONVERSION_ATTNTOWARP_BOXES_H

//===- TileList.h - The tiles of a scan, listed by earlier grids -*- C++ -*-===//
//
// Where a mask is not affine, up to two grids run before the scan's own:
//
// 1. Summaries: for each vector that the mask gathers by the scanned position, its
//    least and greatest value in each tile.
// 2. Lists: the clauses are bounded on each tile that their affine parts leave. Where
//    bounds cannot tell, as for a dense mask, the tile is evaluated.
//
// A list is its length, and then twice each tile's number, plus 1 if it is full.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_TRANSFORMS_LOWERSCANS_TILELIST_H
#define ATTNC_COMPILER_TRANSFORMS_LOWERSCANS_TILELIST_H

#include "compiler/Analysis/Intervals.h"
#include "compiler/Transforms/LowerScans/Geometry.h"
#include "compiler/Transforms/LowerScans/Table.h"

namespace attnc {

class TileList {
public:
  TileList(attn::ScanOp scan, const PositionFunction &predicate, ArrayRef<Clause> clauses);

  /// Builds the earlier grids, or gives the reason why it cannot.
  std::optional<StringRef> build();

  // For the scan's own grid.
  Int readLength(OpBuilder &builder) const;
  /// A tile's number, and whether it is full.
  std::pair<Int, Int> readEntry(OpBuilder &builder, const Int &rank) const;

private:
  class Classifier;

  Table makeTable(ArrayRef<Value> values, SmallVector<Value> others) const;
  void fillSummaries(const Table::Point &point, Attribute parts);
  void fillList(const Table::Point &point);

  attn::ScanOp scan;
  const PositionFunction &predicate;
  ArrayRef<Clause> clauses;
  SmallVector<Value> terms;
  /// What has to be measured along the scanned axis, and along the other.
  SmallVector<Value> scanned, fixed;
  bool evaluates = false;
  std::optional<Table> summaries, list;
};

} // namespace attnc

#endif // ATTNC_COMPILER_TRANSFORMS_LOWERSCANS_TILELIST_H

//===- Memory.h - Reading and writing the caller's arrays -------*- C++ -*-===//

#ifndef ATTNC_COMPILER_EVALUATOR_MEMORY_H
#define ATTNC_COMPILER_EVALUATOR_MEMORY_H

#include "compiler/Evaluator/Evaluator.h"
#include "compiler/Evaluator/Tile.h"

namespace attnc::evaluator {

/// For each element that an access touches, its offset in the array, or nothing if it is masked or out of range.
using Offsets = std::vector<std::optional<int64_t>>;

/// One subscript of a load or store. An index is a run of one.
struct Run {
  int64_t start, limit, size;
  /// If there are any, these stand for the indices' own offsets.
  Offsets paged;
};

/// The offsets of a run of positions in a paged array, whose table starts at `origin`.
Offsets locatePages(attn::PagedOp op, const Array &pages, const Array &table, ArrayRef<Run> origin, const Run &run);

Offsets locateBox(const Array &array, ArrayRef<Run> runs);
Offsets locateElements(const Array &array, const Tile &mask, Operands indices);

Tile read(const Array &array, const Offsets &offsets, Type type);
void write(const Array &array, const Offsets &offsets, const Tile &tile, Type type, attn::Update update);

} // namespace attnc::evaluator

#endif // ATTNC_COMPILER_EVALUATOR_MEMORY_H

//===- IntegerRanges.h - What is known of the size of each i64 ----------------------------------------------------===//
#ifndef ATTNC_COMPILER_ANALYSIS_INTEGERRANGES_H
#define ATTNC_COMPILER_ANALYSIS_INTEGERRANGES_H

#include "dialects/Attn/AttnOps.h"

namespace attnc {

/// Both ends inclusive.
struct IntegerRange {
  int64_t low = INT64_MIN, high = INT64_MAX;

  bool fits(unsigned bits) const { return llvm::isIntN(bits, low) && llvm::isIntN(bits, high); }
  bool isNarrow() const { return fits(32); }
};

/// A value that is left out may be anything.
DenseMap<Value, IntegerRange> findIntegerRanges(Operation *root);

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_INTEGERRANGES_H

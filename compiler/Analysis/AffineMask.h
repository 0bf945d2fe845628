//===- AffineMask.h - Predicates as unions of affine conditions -*- C++ -*-===//
//
// `j <= i and i - j <= width` is one clause of two atoms:
//
//   i - j >= 0     -i + j + width >= 0
//
// What is not affine in the positions stays in its clause as an opaque tensor.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_ANALYSIS_AFFINEMASK_H
#define ATTNC_COMPILER_ANALYSIS_AFFINEMASK_H

#include "compiler/Analysis/PositionFunction.h"

namespace attnc {

/// coefficients . positions + offset >= 0. The offset is a scalar, and small enough that no such sum overflows.
struct Atom {
  std::array<int64_t, 2> coefficients;
  Value offset;
  /// If there is one, a row counts as its quotient by this scalar. The rows are then not the scanned axis.
  Value divisor;
};

/// A conjunction. An opaque term holds where its tensor equals its flag.
struct Clause {
  SmallVector<Atom, 2> atoms;
  SmallVector<std::pair<Value, bool>, 1> opaque;
};

/// The disjunction that a scan's predicate computes. Its invariant ops must have been moved out, as PositionFunction
/// does. Offsets are built before the scan.
SmallVector<Clause> findClauses(attn::ScanOp scan);

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_AFFINEMASK_H

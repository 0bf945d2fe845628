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

#include "dialects/Attn/Scalar.h"

namespace attnc {

/// coefficients . positions + offset >= 0. The offset is a scalar, and small enough that no such sum overflows.
struct Atom {
  std::array<int64_t, 2> coefficients;
  Value offset;
};

/// A conjunction. An opaque term holds where its tensor equals its flag.
struct Clause {
  SmallVector<Atom, 2> atoms;
  SmallVector<std::pair<Value, bool>, 1> opaque;
};

/// The disjunction that a scan's predicate computes. Scalars that it needs are moved or built before the scan.
SmallVector<Clause> findClauses(attn::ScanOp scan);

/// The scalar that each element of a tensor equals, if it is a constant or a broadcast of one.
Value getUniform(OpBuilder &builder, Value tensor);

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_AFFINEMASK_H

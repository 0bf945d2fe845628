//===- HostExpression.h - Integers that the host can compute before a launch -===//

#ifndef ATTNC_COMPILER_ANALYSIS_HOSTEXPRESSION_H
#define ATTNC_COMPILER_ANALYSIS_HOSTEXPRESSION_H

#include "dialects/Attn/AttnOps.h"

namespace attnc {

/// The expression over sizes and integer arguments for a scalar or a tile of copies of one, or null if it needs
/// anything else.
Attribute getHostExpression(Value value);

/// The same, but null also if it is long, or if it could overflow, for which a launch would be refused.
Attribute getSafeHostExpression(Value value);

/// An expression that a scalar never exceeds, or null.
Attribute getUpperBound(Value value);

/// `[symbol, lhs, rhs]`.
Attribute makeHostExpression(StringRef symbol, Attribute lhs, Attribute rhs);

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_HOSTEXPRESSION_H

//===- Explain.h - Telling the user what a pass decided ---------*- C++ -*-===//

#ifndef ATTNC_COMPILER_ANALYSIS_EXPLAIN_H
#define ATTNC_COMPILER_ANALYSIS_EXPLAIN_H

#include "dialects/Attn/AttnOps.h"

namespace attnc {

/// A line of `--explain`. It is a remark diagnostic, so `attnc-opt` shows it too.
inline void explain(Location loc, const Twine &message) { emitRemark(loc, message); }

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_EXPLAIN_H

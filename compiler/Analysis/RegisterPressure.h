//===- RegisterPressure.h - How many registers a role's tiles need -*- C++ -*-===//

#ifndef ATTNC_COMPILER_ANALYSIS_REGISTERPRESSURE_H
#define ATTNC_COMPILER_ANALYSIS_REGISTERPRESSURE_H

#include "dialects/Warp/WarpOps.h"

namespace attnc {

/// The most registers that a thread's tensors take at any one time. Addresses and counters come on top.
int64_t estimateRegisters(warp::RoleOp role);

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_REGISTERPRESSURE_H

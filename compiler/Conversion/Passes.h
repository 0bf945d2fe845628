//===- Passes.h - Passes from one dialect to the next -----------*- C++ -*-===//

#ifndef ATTNC_COMPILER_CONVERSION_PASSES_H
#define ATTNC_COMPILER_CONVERSION_PASSES_H

#include "dialects/Warp/WarpOps.h"

#include "mlir/Pass/Pass.h"

namespace attnc {

/// With no more rows than this in its dots, a block of warp MMA has a warp for each 16.
constexpr int64_t kFewRows = 32;

/// The warps that compute under a schedule.
int countComputingWarps(attn::ScheduleAttr schedule);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/Conversion/Passes.h.inc"

/// Builds the stage that runs `grid` under `schedule`, just before the grid, which stays as it is.
FailureOr<warp::StageOp> mapGrid(attn::GridOp grid, attn::ScheduleAttr schedule);

/// The module's attribute with the fields of the manifest that describe the kernel's interface.
constexpr StringLiteral kSignatureAttr = "attn.signature";
/// A function's attribute with its entry of the manifest.
constexpr StringLiteral kEntryAttr = "warp.entry";

} // namespace attnc

#endif // ATTNC_COMPILER_CONVERSION_PASSES_H

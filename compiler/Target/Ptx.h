//===- Ptx.h - From the llvm dialect to an artifact -------------*- C++ -*-===//

#ifndef ATTNC_COMPILER_TARGET_PTX_H
#define ATTNC_COMPILER_TARGET_PTX_H

#include "dialects/Attn/AttnOps.h"

namespace attnc {

constexpr StringLiteral kHopperArch = "sm_90a";

/// The PTX, with its manifest, of a module that `convert-warp-to-llvm` made.
FailureOr<std::string> emitArtifact(ModuleOp module);

/// Runs ptxas.
FailureOr<std::string> assemblePtx(StringRef ptx, Location loc);

} // namespace attnc

#endif // ATTNC_COMPILER_TARGET_PTX_H

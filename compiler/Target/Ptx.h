//===- Ptx.h - From the llvm dialect to an artifact -------------*- C++ -*-===//

#ifndef ATTNC_COMPILER_TARGET_PTX_H
#define ATTNC_COMPILER_TARGET_PTX_H

#include "dialects/Attn/Target.h"

namespace attnc {

/// The PTX, with its manifest, of a module that `convert-warp-to-llvm` made.
FailureOr<std::string> emitArtifact(ModuleOp module);

/// Runs ptxas.
FailureOr<std::string> assemblePtx(StringRef ptx, const Target &target, Location loc);

} // namespace attnc

#endif // ATTNC_COMPILER_TARGET_PTX_H

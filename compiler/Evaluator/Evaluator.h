//===- Evaluator.h - Running the attn dialect on the CPU --------*- C++ -*-===//

#ifndef ATTNC_COMPILER_EVALUATOR_EVALUATOR_H
#define ATTNC_COMPILER_EVALUATOR_EVALUATOR_H

#include "dialects/Attn/AttnOps.h"

namespace attnc::evaluator {

struct Array {
  char *data = nullptr;
  /// Strides count elements.
  ArrayRef<int64_t> shape, strides;
};

/// The arguments of a call, by name. They must fit the kernel's signature.
struct Inputs {
  /// Scratch arrays too.
  llvm::StringMap<Array> arrays;
  /// Run-time sizes too.
  llvm::StringMap<int64_t> integers;
  llvm::StringMap<double> reals;
};

enum class Visit : uint8_t { KeptTiles, EveryTile };

/// Runs a kernel, before or after the tile passes. `attn.print` writes to `os`.
LogicalResult evaluate(attn::KernelOp kernel, const Inputs &inputs, Visit visit, raw_ostream &os);

/// Counts two operations for each multiply-add of the dots that a kernel without scans would run. Only scalars are
/// computed, so this fails if the kernel's control flow depends on a tile's contents.
std::optional<int64_t> countDotOperations(attn::KernelOp kernel, const Inputs &inputs);

} // namespace attnc::evaluator

#endif // ATTNC_COMPILER_EVALUATOR_EVALUATOR_H

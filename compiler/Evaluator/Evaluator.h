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
  /// The value of a host expression, such as the name of an integer argument or of a size.
  std::function<int64_t(Attribute)> getInteger;
  llvm::StringMap<double> reals;
};

enum class Visit : uint8_t { KeptTiles, EveryTile };

/// Runs a kernel, before or after the tile passes. `attn.print` writes to `os`.
LogicalResult evaluate(attn::KernelOp kernel, const Inputs &inputs, Visit visit, raw_ostream &os);

/// Counts two operations for each multiply-add of the dots that a kernel without scans would run. In the grids that
/// write results only scalars are computed, and printed to `os`, so this fails if their control flow depends on a
/// tile's contents.
std::optional<int64_t> countDotOperations(attn::KernelOp kernel, const Inputs &inputs, raw_ostream &os);

} // namespace attnc::evaluator

#endif // ATTNC_COMPILER_EVALUATOR_EVALUATOR_H

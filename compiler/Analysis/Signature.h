//===- Signature.h - A kernel's interface, as the runtime reads it -*- C++ -*-===//

#ifndef ATTNC_COMPILER_ANALYSIS_SIGNATURE_H
#define ATTNC_COMPILER_ANALYSIS_SIGNATURE_H

#include "dialects/Attn/AttnOps.h"

namespace attnc {

/// The names of the arrays that ops within `root` write.
DenseSet<StringAttr> findWrittenArrays(Operation *root);

/// The fields "kernel", "arguments", "scratch" and "requirements" of a manifest.
DictionaryAttr describeSignature(attn::KernelOp kernel);

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_SIGNATURE_H

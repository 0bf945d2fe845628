//===- Signature.h - A kernel's interface, as the runtime reads it -*- C++ -*-===//

#ifndef ATTNC_COMPILER_ANALYSIS_SIGNATURE_H
#define ATTNC_COMPILER_ANALYSIS_SIGNATURE_H

#include "dialects/Attn/AttnOps.h"

namespace attnc {

/// The names of the arrays that ops within `root` write.
DenseSet<StringAttr> findWrittenArrays(Operation *root);

/// Whether an op is a load or gather that reads one of these arrays, or a table of pages among them.
bool readsAny(Operation *op, const DenseSet<StringAttr> &arrays);

/// The fields of a manifest that describe a call: "kernel", "arguments", "scratch", "requirements" and "counts_sms".
DictionaryAttr describeSignature(attn::KernelOp kernel);

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_SIGNATURE_H

//===- TensorMap.h - Describing a tensor to TMA ---------------------------===//

#ifndef ATTNC_LIB_RUNTIME_TENSORMAP_H
#define ATTNC_LIB_RUNTIME_TENSORMAP_H

#include "Manifest.h"

#include <cuda.h>

namespace attnc::runtime {

/// Fails, naming the argument, if TMA cannot address the tensor.
void checkTensorMap(const Parameter &parameter, const BoundArgument &tensor);

CUtensorMap encodeTensorMap(const TensorMap &map, const Parameter &parameter, const BoundArgument &tensor);

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_TENSORMAP_H

//===- TensorMap.h - Describing a tensor to TMA ---------------------------===//

#ifndef ATTNC_LIB_RUNTIME_TENSORMAP_H
#define ATTNC_LIB_RUNTIME_TENSORMAP_H

#include "Manifest.h"

#include <cuda.h>

namespace attnc::runtime {

/// Whether TMA can make the copies that a kernel may ask for. If not, the kernel's threads make them.
bool isDescribable(const Parameter &parameter, const BoundArgument &tensor, char *address);

/// All zeros for a tensor that is not describable.
CUtensorMap encodeTensorMap(const TensorMap &map, const Parameter &parameter, const BoundArgument &tensor,
                            char *address);

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_TENSORMAP_H

//===- Arch.h - Which code a device runs ----------------------------------===//

#ifndef ATTNC_LIB_RUNTIME_ARCH_H
#define ATTNC_LIB_RUNTIME_ARCH_H

#include "Cuda.h"
#include "Manifest.h"

namespace attnc::runtime {

/// The target that `ATTNC_ARCH` names, or else the best one for a device.
const char *chooseArch(int device);

/// Fails unless a device has the instructions and the shared memory that an artifact needs.
void checkDevice(const Manifest &manifest, int device, const DeviceScope &scope);

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_ARCH_H

//===- Gpu.h - A call on the first GPU --------------------------*- C++ -*-===//

#ifndef ATTNC_TOOLS_ATTNC_GPU_H
#define ATTNC_TOOLS_ATTNC_GPU_H

#include "lib/runtime/Cuda.h"
#include "tools/attnc/Call.h"

namespace attnc::cli {

/// Device memory is left to the end of the process.
class GpuCall {
public:
  /// Copies the call's tensors to the device.
  GpuCall(Call &call, std::string_view ptx);

  /// Launches, and copies the tensors back.
  void run();
  /// The median time of a launch that starts with a cold L2 cache.
  double measureSeconds(int repeats);
  static std::string getDeviceName();

private:
  void launch();

  runtime::DeviceScope scope{0};
  Call &call;
  Arguments arguments;
  Owned<AttncModule> module{nullptr, attncModuleDestroy};
  void *workspace = nullptr;
  size_t workspaceBytes = 0;
};

} // namespace attnc::cli

#endif // ATTNC_TOOLS_ATTNC_GPU_H

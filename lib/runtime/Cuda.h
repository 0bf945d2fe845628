//===- Cuda.h - The CUDA driver, opened on first use ----------------------===//

#ifndef ATTNC_LIB_RUNTIME_CUDA_H
#define ATTNC_LIB_RUNTIME_CUDA_H

#include <cuda.h>

namespace attnc::runtime {

/// The address of a function of the driver. Fails if there is no driver or no GPU.
void *findCudaFunction(const char *name);

/// Fails, naming the call, unless it succeeded.
void checkCuda(CUresult result, const char *call);

/// Makes a device's primary context current for a scope.
class DeviceScope {
public:
  explicit DeviceScope(int ordinal);
  ~DeviceScope();
  DeviceScope(const DeviceScope &) = delete;
  DeviceScope &operator=(const DeviceScope &) = delete;

  int getAttribute(CUdevice_attribute attribute) const;

private:
  CUdevice device = 0;
  decltype(&cuCtxPopCurrent) pop;
};

} // namespace attnc::runtime

// cuda.h renames functions to their current versions by macros, so names are expanded before they are quoted.
#define ATTNC_QUOTE(name) #name
#define ATTNC_CUDA_FUNCTION(name)                                                                                      \
  [] {                                                                                                                 \
    static auto *function =                                                                                            \
        reinterpret_cast<decltype(&(name))>(::attnc::runtime::findCudaFunction(ATTNC_QUOTE(name)));                    \
    return function;                                                                                                   \
  }()
#define ATTNC_CUDA(name, ...) ::attnc::runtime::checkCuda(ATTNC_CUDA_FUNCTION(name)(__VA_ARGS__), #name)

#endif // ATTNC_LIB_RUNTIME_CUDA_H

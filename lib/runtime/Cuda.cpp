//===- Cuda.cpp - The CUDA driver, opened on first use --------------------===//

#include "Cuda.h"

#include "Error.h"

#include <dlfcn.h>
#include <map>
#include <mutex>

using namespace attnc;
using namespace attnc::runtime;

static void *openDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library)
    fail(ATTNC_ERROR_DEVICE, "no GPU is available: the CUDA driver cannot be opened (", dlerror(), ")");
  auto *init = reinterpret_cast<decltype(&cuInit)>(dlsym(library, "cuInit"));
  if (CUresult result = init ? init(0) : CUDA_ERROR_NOT_FOUND; result != CUDA_SUCCESS)
    fail(ATTNC_ERROR_DEVICE, "no GPU is available: cuInit gave error ", result);
  return library;
}

void *runtime::findCudaFunction(const char *name) {
  static void *library = openDriver();
  void *function = dlsym(library, name);
  if (!function)
    fail(ATTNC_ERROR_DEVICE, "the CUDA driver lacks ", name, "; attnc needs driver 570 or later");
  return function;
}

void runtime::checkCuda(CUresult result, const char *call) {
  if (result == CUDA_SUCCESS)
    return;
  const char *text = nullptr;
  ATTNC_CUDA_FUNCTION(cuGetErrorString)(result, &text);
  fail(ATTNC_ERROR_DEVICE, call, " failed: ", text ? text : "unknown error", " (", result, ")");
}

DeviceScope::DeviceScope(int ordinal) : pop(ATTNC_CUDA_FUNCTION(cuCtxPopCurrent)) {
  // Each context is retained once and for good, so that loaded code stays loaded.
  static std::mutex mutex;
  static std::map<CUdevice, CUcontext> contexts;
  ATTNC_CUDA(cuDeviceGet, &device, ordinal);
  std::scoped_lock lock(mutex);
  CUcontext &context = contexts[device];
  if (!context)
    ATTNC_CUDA(cuDevicePrimaryCtxRetain, &context, device);
  ATTNC_CUDA(cuCtxPushCurrent, context);
}

DeviceScope::~DeviceScope() {
  CUcontext context = nullptr;
  pop(&context);
}

int DeviceScope::getAttribute(CUdevice_attribute attribute) const {
  int value = 0;
  ATTNC_CUDA(cuDeviceGetAttribute, &value, attribute, device);
  return value;
}

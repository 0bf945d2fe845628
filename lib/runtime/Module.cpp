//===- Module.cpp - A loaded artifact -------------------------------------===//

#include "Module.h"

#include "Arch.h"
#include "Error.h"

#include <array>
#include <bit>

using namespace attnc::runtime;

Module::Module(std::string_view ptx, std::string_view cubin)
    : manifest(ptx), image(cubin.empty() ? ptx.substr(ptx.find("//")) : cubin) {
  if (image.find(manifest.fingerprint) == std::string::npos)
    fail(ATTNC_ERROR_ARTIFACT, "the cubin was not assembled from this PTX; assemble it again, or delete it");
}

Module::~Module() {
  for (const auto &[device, loaded] : devices) {
    // The driver may already be shutting down, and then it has freed the code itself.
    guarded([&] {
      DeviceScope scope(device);
      ATTNC_CUDA(cuModuleUnload, loaded.module);
    });
  }
}

const Module::Loaded &Module::load(int device, const DeviceScope &scope) const {
  std::scoped_lock lock(mutex);
  if (auto found = devices.find(device); found != devices.end())
    return found->second;

  checkDevice(manifest, device, scope);
  Loaded loaded{.multiprocessors = scope.getAttribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
  std::array<char, 2048> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void *, 2> values = {log.data(), std::bit_cast<void *>(log.size() - 1)};
  CUresult result = ATTNC_CUDA_FUNCTION(cuModuleLoadDataEx)(&loaded.module, image.c_str(), options.size(),
                                                            options.data(), values.data());
  if (result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_INVALID_IMAGE)
    fail(ATTNC_ERROR_ARTIFACT, "the driver rejects the artifact's code: ", log.data());
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
    fail(ATTNC_ERROR_DEVICE, "the cubin is for ", manifest.arch, ", which device ", device,
         " cannot run; without the cubin, the driver assembles the PTX");
  checkCuda(result, "cuModuleLoadDataEx");
  try {
    for (const Entry &entry : manifest.entries) {
      CUfunction &function = loaded.functions.emplace_back();
      ATTNC_CUDA(cuModuleGetFunction, &function, loaded.module, entry.name.c_str());
      ATTNC_CUDA(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 static_cast<int>(entry.sharedBytes));
    }
  } catch (const Error &) {
    ATTNC_CUDA_FUNCTION(cuModuleUnload)(loaded.module);
    throw;
  }
  return devices[device] = std::move(loaded);
}

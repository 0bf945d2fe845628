//===- Module.cpp - A loaded artifact -------------------------------------===//

#include "Module.h"

#include "Error.h"
#include "TensorMap.h"

#include <array>
#include <bit>

using namespace attnc::runtime;

namespace {

/// Kernels count work items in 32 bits, and rely on this bound for their indices.
constexpr int64_t kMaxItems = int64_t{1} << 30;

union SlotValue {
  CUtensorMap map;
  const void *address;
  int64_t integer;
  float real;
};

SlotValue fill(const Slot &slot, const Signature &signature, const Binding &binding, const char *workspace) {
  switch (slot.kind) {
  case Slot::Kind::Address:
    return {.address = binding.arguments[slot.argument].data};
  case Slot::Kind::Stride:
    return {.integer = binding.arguments[slot.argument].strides[slot.axis]};
  case Slot::Kind::Integer:
    return {.integer = slot.value.evaluate(binding.integers)};
  case Slot::Kind::Real:
    return {.real = static_cast<float>(binding.arguments[slot.argument].real)};
  case Slot::Kind::TensorMap:
    return {.map = encodeTensorMap(slot.map, signature.at(slot.argument), binding.arguments[slot.argument])};
  case Slot::Kind::Describable:
    return {.integer = isDescribable(signature.at(slot.argument), binding.arguments[slot.argument])};
  case Slot::Kind::Workspace:
    return {.address = workspace + slot.value.evaluate(binding.integers)};
  }
  return {};
}
} // namespace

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

Binding Module::bind(std::span<const AttncArgument> arguments) const {
  Binding binding = manifest.signature.bind(arguments, kDLCUDA);
  for (const Entry &entry : manifest.entries)
    if (entry.items.evaluate(binding.integers) > kMaxItems)
      fail(ATTNC_ERROR_ARGUMENT, "these sizes make a grid of more than ", kMaxItems, " points");
  return binding;
}

size_t Module::getWorkspaceSize(std::span<const AttncArgument> arguments) const {
  return manifest.signature.layOut(bind(arguments), manifest.counters).bytes;
}

const Module::Loaded &Module::load(int device, const DeviceScope &scope) {
  std::scoped_lock lock(mutex);
  if (auto found = devices.find(device); found != devices.end())
    return found->second;

  std::string arch = "sm_" + std::to_string(scope.getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
                     std::to_string(scope.getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  if (manifest.arch != arch + "a")
    fail(ATTNC_ERROR_DEVICE, "the kernel was compiled for ", manifest.arch, ", but device ", device, " is ", arch);

  Loaded loaded{.multiprocessors = scope.getAttribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
  std::array<char, 2048> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void *, 2> values = {log.data(), std::bit_cast<void *>(log.size() - 1)};
  CUresult result = ATTNC_CUDA_FUNCTION(cuModuleLoadDataEx)(&loaded.module, image.c_str(), options.size(),
                                                            options.data(), values.data());
  if (result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_INVALID_IMAGE)
    fail(ATTNC_ERROR_ARTIFACT, "the driver rejects the artifact's code: ", log.data());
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

void Module::launch(std::span<const AttncArgument> arguments, std::span<char> workspace, CUstream stream) {
  Binding binding = bind(arguments);
  auto address = reinterpret_cast<uintptr_t>(workspace.data());
  WorkspaceLayout layout = manifest.signature.layOut(binding, manifest.counters);
  size_t needed = layout.bytes;
  if (needed > 0 && (workspace.size() < needed || !address || address % kWorkspaceAlignment != 0))
    fail(ATTNC_ERROR_ARGUMENT, "the launch needs a workspace of ", needed, " bytes, aligned to ", kWorkspaceAlignment);

  DeviceScope scope(binding.device);
  const Loaded &loaded = load(binding.device, scope);
  layout.place(binding, workspace.data());
  if (layout.cleared > 0)
    ATTNC_CUDA(cuMemsetD8Async, address, 0, layout.cleared, stream);
  for (size_t index = 0; index < manifest.entries.size(); ++index) {
    const Entry &entry = manifest.entries[index];
    int64_t blocks = std::min<int64_t>(entry.items.evaluate(binding.integers), loaded.multiprocessors);
    if (blocks <= 0)
      continue;
    std::vector<SlotValue> values;
    std::vector<void *> pointers;
    values.reserve(entry.slots.size());
    pointers.reserve(entry.slots.size());
    for (const Slot &slot : entry.slots)
      pointers.push_back(&values.emplace_back(fill(slot, manifest.signature, binding, workspace.data())));
    ATTNC_CUDA(cuLaunchKernel, loaded.functions[index], blocks, 1, 1, entry.threads, 1, 1, entry.sharedBytes, stream,
               pointers.data(), nullptr);
  }
}

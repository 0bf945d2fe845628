//===- Launch.cpp - A call that is checked once and enqueued often --------===//

#include "Launch.h"

#include "Error.h"
#include "TensorMap.h"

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
} // namespace

Launch::Launch(const Module &module, std::span<const AttncArgument> arguments) : module(module) {
  const Manifest &manifest = module.getManifest();
  binding = manifest.signature.bind(arguments, kDLCUDA);
  layout = manifest.signature.layOut(binding, manifest.counters);
  for (const AttncArgument &argument : arguments)
    if (argument.kind == ATTNC_TENSOR)
      tensors.push_back(*manifest.signature.find(argument.name));
  for (size_t index = 0; index < manifest.entries.size(); ++index) {
    const Entry &entry = manifest.entries[index];
    int64_t items = entry.items.evaluate(binding.integers);
    if (items > kMaxItems)
      fail(ATTNC_ERROR_ARGUMENT, "these sizes make a grid of more than ", kMaxItems, " points");
    if (items <= 0)
      continue;
    Stage &stage = stages.emplace_back(index, items);
    for (const Slot &slot : entry.slots)
      stage.integers.push_back(slot.value.evaluate(binding.integers));
  }
}

void Launch::enqueue(void *const *addresses, std::span<char> workspace, CUstream stream) const {
  const Signature &signature = module.getManifest().signature;
  auto start = reinterpret_cast<uintptr_t>(workspace.data());
  if (layout.bytes > 0 && (workspace.size() < layout.bytes || !start || start % kWorkspaceAlignment != 0))
    fail(ATTNC_ERROR_ARGUMENT, "the launch needs a workspace of ", layout.bytes, " bytes, aligned to ",
         kWorkspaceAlignment);

  // A launch takes microseconds, so it allocates nothing after a thread's first.
  thread_local std::vector<char *> places;
  thread_local std::vector<SlotValue> values;
  thread_local std::vector<void *> pointers;
  places.resize(signature.parameters.size());
  for (size_t index : tensors) {
    places[index] = addresses ? static_cast<char *>(*addresses++) : binding.arguments[index].data;
    checkAddress(signature.at(index), binding.arguments[index], places[index]);
  }
  for (size_t offset : layout.offsets)
    places.push_back(workspace.data() + offset);

  auto fill = [&](SlotValue &value, const Slot &slot, int64_t integer) {
    size_t index = slot.argument;
    switch (slot.kind) {
    case Slot::Kind::Address:
      value.address = places[index];
      return;
    case Slot::Kind::Stride:
      value.integer = binding.arguments[index].strides[slot.axis];
      return;
    case Slot::Kind::Integer:
      value.integer = integer;
      return;
    case Slot::Kind::Real:
      value.real = static_cast<float>(binding.arguments[index].real);
      return;
    case Slot::Kind::TensorMap:
      value.map = encodeTensorMap(slot.map, signature.at(index), binding.arguments[index], places[index]);
      return;
    case Slot::Kind::Describable:
      value.integer = isDescribable(signature.at(index), binding.arguments[index], places[index]);
      return;
    case Slot::Kind::Workspace:
      value.address = workspace.data() + integer;
      return;
    }
  };

  DeviceScope scope(binding.device);
  const Module::Loaded &loaded = module.load(binding.device, scope);
  if (layout.cleared > 0)
    ATTNC_CUDA(cuMemsetD8Async, start, 0, layout.cleared, stream);
  for (const Stage &stage : stages) {
    const Entry &entry = module.getManifest().entries[stage.entry];
    values.resize(std::max(values.size(), entry.slots.size()));
    pointers.clear();
    for (size_t index = 0; index < entry.slots.size(); ++index) {
      fill(values[index], entry.slots[index], stage.integers[index]);
      pointers.push_back(&values[index]);
    }
    int64_t blocks = entry.persistent ? std::min<int64_t>(stage.items, loaded.multiprocessors) : stage.items;
    blocks = (blocks + entry.cluster - 1) / entry.cluster * entry.cluster;
    CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                            .value = {.programmaticStreamSerializationAllowed = 1}};
    bool overlaps = entry.dependent && &stage != &stages.front();
    CUlaunchConfig config{static_cast<unsigned>(blocks),
                          1,
                          1,
                          entry.threads,
                          1,
                          1,
                          entry.sharedBytes,
                          stream,
                          &early,
                          overlaps ? 1U : 0U};
    ATTNC_CUDA(cuLaunchKernelEx, &config, loaded.functions[stage.entry], pointers.data(), nullptr);
  }
}

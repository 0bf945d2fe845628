//===- GpuTrack.cpp - Checking and timing artifacts on a GPU --------------===//

#include "lib/tuner/GpuTrack.h"

#include "lib/runtime/Error.h"
#include "lib/tuner/Elements.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>
#include <numeric>
#include <random>

using namespace attnc;
using namespace attnc::tuner;

namespace {
/// A card's clock follows its power over some milliseconds, so a kernel is timed in bursts of its own.
struct Rounds {
  int count;
  double burstSeconds;
};
constexpr Rounds kQuick{3, 0.01}, kThorough{7, 0.03};
constexpr double kMostLaunches = 200;

CUdeviceptr address(const char *pointer) { return std::bit_cast<CUdeviceptr>(pointer); }
} // namespace

GpuTrack::GpuTrack(const runtime::Signature &signature, std::span<const AttncArgument> given,
                   const std::set<std::string> &overwritten, CUstream stream)
    : binding(signature.bind(given, kDLCUDA)), scope(binding.device), stream(stream), stopwatch(stream),
      arguments(given.begin(), given.end()) {
  for (AttncArgument &argument : arguments) {
    if (argument.kind != ATTNC_TENSOR)
      continue;
    size_t index = signature.find(argument.name).value_or(0);
    const runtime::Parameter &parameter = signature.parameters[index];
    const runtime::BoundArgument &bound = binding.arguments[index];
    epsilon = std::max(epsilon, getEpsilon(parameter.type));
    if (!parameter.written || bound.isEmpty())
      continue;
    int64_t lowest = 0;
    int64_t highest = 0;
    for (auto [size, stride] : llvm::zip(bound.shape, bound.strides))
      (stride < 0 ? lowest : highest) += (size - 1) * stride * parameter.type.getBytes();
    auto bytes = static_cast<size_t>(highest - lowest + parameter.type.getBytes());
    // The copy is aligned as the tensor is, and so takes the same path through the kernel.
    size_t offset = std::bit_cast<uintptr_t>(bound.data + lowest) % runtime::kWorkspaceAlignment;
    Result &result =
        results.emplace_back(&parameter, overwritten.contains(parameter.name) ? nullptr : bound.data + lowest, bytes,
                             DeviceMemory(offset + bytes));
    result.copy = result.memory.data() + offset;
    DLTensor &tensor = tensors.emplace_back(*argument.value.tensor);
    tensor.data = result.copy - lowest;
    tensor.byte_offset = 0;
    argument.value.tensor = &tensor;
  }
}

std::string GpuTrack::Result::download() const {
  std::string data(bytes, '\0');
  ATTNC_CUDA(cuMemcpyDtoH, data.data(), address(copy), bytes);
  return data;
}

const runtime::Module &GpuTrack::load(const std::string &ptx) {
  std::unique_lock lock(mutex);
  const runtime::Module &module = modules.try_emplace(ptx, ptx, "").first->second;
  lock.unlock();
  module.load(binding.device, runtime::DeviceScope(binding.device));
  return module;
}

runtime::Launch GpuTrack::prepare(const std::string &ptx) {
  runtime::Launch prepared(load(ptx), arguments);
  if (!workspace || workspace->size() < prepared.getWorkspaceSize()) {
    workspace.reset();
    workspace.emplace(prepared.getWorkspaceSize());
  }
  return prepared;
}

void GpuTrack::launch(const runtime::Launch &prepared) {
  prepared.enqueue(nullptr, workspace ? std::span(workspace->data(), workspace->size()) : std::span<char>(), stream);
}

std::string GpuTrack::check(const std::string &ptx) {
  for (Result &result : results) {
    if (result.original)
      ATTNC_CUDA(cuMemcpyDtoDAsync, address(result.copy), address(result.original), result.bytes, stream);
    else
      ATTNC_CUDA(cuMemsetD8Async, address(result.copy), 0xFF, result.bytes, stream);
  }
  if (runtime::guarded([&] { launch(prepare(ptx)); }) != ATTNC_OK)
    return runtime::lastError();
  ATTNC_CUDA(cuStreamSynchronize, stream);
  if (!tolerances) {
    std::vector<Elements> expected;
    for (Result &result : results) {
      result.expected = result.download();
      expected.push_back({result.parameter->name, result.parameter->type, result.expected});
    }
    tolerances = findTolerances(expected, epsilon);
    return "";
  }
  for (auto [result, tolerance] : llvm::zip(results, *tolerances))
    if (compare(result.parameter->type, result.download(), result.expected, tolerance).firstWrong)
      return "its '" + result.parameter->name + "' differs from the untuned kernel's";
  return "";
}

bool GpuTrack::hasWork(const std::string &ptx, size_t grid) { return prepare(ptx).hasWork(grid); }

std::vector<double> GpuTrack::time(llvm::ArrayRef<const std::string *> artifacts, bool thorough) {
  std::vector<runtime::Launch> launches;
  for (const std::string *ptx : artifacts)
    launches.push_back(prepare(*ptx));
  auto burst = [&](size_t index, int count) { return stopwatch.measure([&] { launch(launches[index]); }, count); };
  Rounds rounds = thorough ? kThorough : kQuick;
  int count = static_cast<int>(std::clamp(rounds.burstSeconds / burst(0, 1), 1.0, kMostLaunches));
  // This one warms the card up.
  burst(0, 3 * count);

  std::vector<std::vector<double>> samples(launches.size());
  std::vector<size_t> order(launches.size());
  std::iota(order.begin(), order.end(), 0);
  std::minstd_rand engine(std::random_device{}());
  for (int round = 0; round < rounds.count; ++round) {
    std::ranges::shuffle(order, engine);
    for (size_t index : order)
      samples[index].push_back(burst(index, count));
  }
  std::vector<double> seconds;
  llvm::append_range(seconds, llvm::map_range(samples, findMedian));
  return seconds;
}

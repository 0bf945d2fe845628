//===- Run.cpp - attnc run and attnc bench --------------------------------===//

#include "tools/attnc/Gpu.h"

#include "llvm/Support/FormatVariadic.h"

#include <iostream>

using namespace attnc;
using namespace attnc::cli;

namespace {
/// For f32, whose dots and functions differ between the GPU and the evaluator by more than their last bit.
constexpr double kLeastTolerance = 1e-4;

void evaluate(AttncKernel *kernel, Call &call, AttncEvaluation evaluation) {
  Arguments arguments(call);
  require(attncKernelEvaluate(kernel, arguments.list.data(), arguments.list.size(), evaluation));
}

std::string requireGpu() {
  try {
    return GpuCall::getDeviceName();
  } catch (const runtime::Error &error) {
    runtime::fail(error.status, error.what(), "; `attnc run --device cpu` needs none");
  }
}

std::string compileForGpu(AttncKernel *kernel, Options options) {
  const char *native = nullptr;
  require(attncDeviceArch(0, &native));
  options.arch = options.arch.value_or(native);
  return compileKernel(kernel, options);
}

double findLargestFinite(const Tensor &tensor) {
  double largest = 0;
  for (size_t index = 0; index < tensor.size(); ++index)
    if (double value = tensor.get(index); std::isfinite(value))
      largest = std::max(largest, std::abs(value));
  return largest;
}

/// A float may be off by two units in the last place of the result's largest value. A result that is finer than the
/// call's coarsest type may have been computed from values of that type, and so gets an eighth of that type's
/// allowance.
void compare(const Call &call, const Call &reference) {
  double relative = kLeastTolerance;
  for (const auto &[name, tensor] : call.tensors)
    relative = std::max(relative, tensor.getEpsilon() / 4);
  for (const auto &[name, expected] : reference.getResults()) {
    const Tensor &actual = call.tensors.at(name);
    double tolerance =
        expected.type.isFloat() ? std::max(relative, 2 * expected.getEpsilon()) * findLargestFinite(expected) : 0;
    double worst = 0;
    for (size_t index = 0; index < actual.size(); ++index) {
      double got = actual.get(index);
      double wanted = expected.get(index);
      double error = got == wanted || (std::isnan(got) && std::isnan(wanted)) ? 0 : std::abs(got - wanted);
      if (std::isnan(error) || error > tolerance)
        runtime::fail(ATTNC_ERROR_SOURCE, "verification failed: element ", index, " of '", name, "' is ", got,
                      ", but the evaluator gives ", wanted, " when it visits every tile");
      worst = std::max(worst, error);
    }
    std::cout << "verified " << name << ": the largest difference is " << worst << ", and " << tolerance
              << " is allowed\n";
  }
}
} // namespace

void cli::run(const Options &options) {
  Owned<AttncKernel> kernel = loadKernel(options);
  std::string device = options.device == "gpu" ? requireGpu() : "the CPU evaluator";
  Call call(kernel.get(), options);
  bool toNpy = options.output.ends_with(".npy");
  if (toNpy && call.getResults().size() != 1)
    runtime::fail(ATTNC_ERROR_ARGUMENT, "the kernel has ", call.getResults().size(),
                  " results, so write them to a .safetensors file");
  std::optional<Call> reference = options.verify ? std::optional(call) : std::nullopt;
  if (options.device == "gpu")
    GpuCall(call, compileForGpu(kernel.get(), options)).run();
  else
    evaluate(kernel.get(), call, ATTNC_EVALUATE_SOURCE);

  Tensors results = call.getResults();
  std::cout << "ran " << call.signature.kernel << " on " << device << '\n';
  for (const auto &[name, tensor] : results)
    std::cout << llvm::formatv("{0}: {1}[{2}], largest magnitude {3:F4}\n", name, tensor.type.name,
                               llvm::make_range(tensor.shape.begin(), tensor.shape.end()), findLargestFinite(tensor))
                     .str();
  if (reference) {
    evaluate(kernel.get(), *reference, ATTNC_EVALUATE_EVERY_TILE);
    compare(call, *reference);
  }
  if (!options.output.empty())
    writeFile(options.output, toNpy ? encodeNpy(results.begin()->second) : encodeSafetensors(results));
}

void cli::bench(const Options &options) {
  Owned<AttncKernel> kernel = loadKernel(options);
  std::string device = requireGpu();
  Call call(kernel.get(), options);
  Arguments arguments(call);
  int64_t operations = 0;
  require(attncKernelCountOperations(kernel.get(), arguments.list.data(), arguments.list.size(), &operations));
  double bytes = 0;
  for (const auto &[name, tensor] : call.tensors)
    bytes += static_cast<double>(tensor.bytes.size());

  double seconds = GpuCall(call, compileForGpu(kernel.get(), options)).measureSeconds(options.repeats);
  std::cout << llvm::formatv("{0} on {1}: {2:F1} us, {3:F0} GB/s", call.signature.kernel, device, seconds * 1e6,
                             bytes / seconds / 1e9)
                   .str();
  if (operations > 0)
    std::cout << llvm::formatv(", {0:F0} TFLOP/s in the tiles visited",
                               static_cast<double>(operations) / seconds / 1e12)
                     .str();
  std::cout << '\n';
}

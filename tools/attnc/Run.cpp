//===- Run.cpp - attnc run ------------------------------------------------===//

#include "tools/attnc/Gpu.h"

#include "llvm/Support/FormatVariadic.h"

#include <iostream>

using namespace attnc;
using namespace attnc::cli;

static void evaluate(AttncKernel *kernel, Call &call, AttncEvaluation evaluation) {
  Arguments arguments(call);
  require(attncKernelEvaluate(kernel, arguments.list.data(), arguments.list.size(), evaluation));
}

void cli::verify(AttncKernel *kernel, const Call &call, Call &reference) {
  evaluate(kernel, reference, ATTNC_EVALUATE_EVERY_TILE);
  double epsilon = 0;
  for (const auto &[name, tensor] : call.tensors)
    epsilon = std::max(epsilon, tuner::getEpsilon(tensor.type));
  Tensors results = reference.getResults();
  std::vector<tuner::Elements> elements;
  for (const auto &[name, tensor] : results)
    elements.push_back({name, tensor.type, tensor.bytes});
  for (auto [result, tolerance] : llvm::zip(results, tuner::findTolerances(elements, epsilon))) {
    const auto &[name, expected] = result;
    const Tensor &actual = call.tensors.at(name);
    auto [largest, wrong] = tuner::compare(expected.type, actual.bytes, expected.bytes, tolerance);
    if (wrong)
      runtime::fail(ATTNC_ERROR_SOURCE, "verification failed: element ", *wrong, " of '", name, "' is ",
                    actual.get(*wrong), ", but the evaluator gives ", expected.get(*wrong),
                    " when it visits every tile");
    std::cout << "verified " << name << ": the largest difference is " << largest << ", and " << tolerance
              << " is allowed\n";
  }
}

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
    GpuCall(call).run(compileForGpu(kernel.get(), options));
  else
    evaluate(kernel.get(), call, ATTNC_EVALUATE_SOURCE);

  Tensors results = call.getResults();
  std::cout << "ran " << call.signature.kernel << " on " << device << '\n';
  for (const auto &[name, tensor] : results)
    std::cout << llvm::formatv("{0}: {1}[{2}], largest magnitude {3:F4}\n", name, tensor.type.name,
                               llvm::make_range(tensor.shape.begin(), tensor.shape.end()),
                               tuner::findLargestFinite(tensor.type, tensor.bytes))
                     .str();
  if (reference)
    verify(kernel.get(), call, *reference);
  if (!options.output.empty())
    writeFile(options.output, toNpy ? encodeNpy(results.begin()->second) : encodeSafetensors(results));
}

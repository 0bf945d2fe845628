//===- TuningApi.cpp - attncKernelTune ------------------------------------===//

#include "lib/capi/Objects.h"

#include "compiler/Analysis/Signature.h"
#include "lib/runtime/Arch.h"
#include "lib/tuner/GpuTrack.h"
#include "lib/tuner/Parallel.h"
#include "lib/tuner/Record.h"

#include "llvm/Support/FormatVariadic.h"

#include <nlohmann/json.hpp>

using namespace attnc;
using namespace attnc::tuner;

namespace {
CompileOptions makeOptions(const std::string &arch, const Setting &setting) {
  return {.arch = arch, .schedule = setting.getSchedule(), .tuned = setting.tiles};
}

/// A program compiles one kernel at a time, so this makes one of its own.
Build build(const AttncKernel &original, const CompileOptions &options) {
  Build built;
  AttncStatus status = runtime::guarded([&] {
    const Workshop &shop = *original.workshop;
    AttncKernel copy(std::make_shared<Workshop>(shop.fileName, shop.text), original.kernel.getRequest());
    if (copy.kernel.listInputs() != original.kernel.listInputs())
      runtime::fail(ATTNC_ERROR_SOURCE, "error: '", shop.fileName, "' or an import has changed since it was loaded");
    Decisions decisions;
    AttncOutput output = copy.compile(options, &decisions);
    built = {output.data, output.explanation, {}, {}, decisions.schedules, decisions.spills};
    for (const auto &[name, tunable] : decisions.tunables) {
      built.tiles[name] = tunable.value;
      built.candidates[name] = tunable.candidates;
    }
  });
  return status == ATTNC_OK ? built : Build{.explanation = runtime::lastError()};
}

std::set<std::string> findOverwritten(const AttncKernel &kernel) {
  std::set<std::string> names;
  kernel.workshop->run([&] {
    for (StringAttr name : findWrittenArrays(kernel.kernel.getSource())) {
      DenseSet<StringAttr> one{name};
      WalkResult used = kernel.kernel.getSource().walk([&](Operation *op) {
        bool updates = attn::getUpdate(op) != attn::Update::Replace && attn::getArrayName(op->getOperand(1)) == name;
        return updates || readsAny(op, one) ? WalkResult::interrupt() : WalkResult::advance();
      });
      if (!used.wasInterrupted())
        names.insert(name.str());
    }
    return success();
  });
  return names;
}

class Tuning {
public:
  Tuning(const AttncKernel &kernel, std::span<const AttncArgument> arguments, const AttncTuning &options)
      : kernel(kernel), arguments(arguments), options(options), signature(nlohmann::json::parse(kernel.json)) {
    runtime::Binding binding = signature.bind(arguments, kDLCUDA);
    device = binding.device;
    record = {signature.kernel, getDeviceName(device), options.arch ? options.arch : runtime::chooseArch(device)};
    for (const auto &[name, value] : binding.integers)
      if (std::optional<size_t> index = signature.find(name); !index || !signature.at(*index).type.isFloat())
        record.sizes[name] = roundSize(value);
    path = getRecordPath(record, kernel.kernel.identify());
  }

  AttncOutput run() {
    if (std::optional<Record> kept = options.again ? std::nullopt : readRecord(path)) {
      AttncOutput output;
      if (runtime::guarded([&] { output = kernel.compileCached(makeOptions(record.arch, kept->setting)); }) == ATTNC_OK)
        return {output.data, output.explanation, kept->print()};
      report("the setting in '" + path + "' cannot be built");
    }
    Outcome outcome = search();
    record.setting = outcome.setting;
    record.microseconds = std::round(outcome.seconds * 1e7) / 10;
    record.untunedMicroseconds = std::round(outcome.untunedSeconds * 1e7) / 10;
    std::error_code error =
        path.empty() ? std::make_error_code(std::errc::no_such_file_or_directory) : writeRecord(path, record);
    report(llvm::formatv("the winner, {0}, takes {1:F1} us; untuned, a launch takes {2:F1} us", record.setting.str(),
                         record.microseconds, record.untunedMicroseconds));
    report(error ? "cannot keep that in '" + path + "': " + error.message() : "that is kept in " + path);
    return {outcome.build.ptx, outcome.build.explanation, record.print()};
  }

private:
  void report(const std::string &line) const {
    if (options.report && options.report(line.c_str(), options.context))
      runtime::fail(ATTNC_ERROR_ARGUMENT, "tuning was stopped");
  }

  Outcome search() const {
    runtime::DeviceScope scope(device);
    auto *stream = static_cast<CUstream>(options.stream);
    CUstreamCaptureStatus capture{};
    ATTNC_CUDA(cuStreamIsCapturing, stream, &capture);
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
      runtime::fail(ATTNC_ERROR_ARGUMENT, "tuning cannot be captured in a CUDA graph; make the same call once before");
    report(llvm::formatv("tuning {0} on {1}, for sizes up to {2}", record.kernel, record.card,
                         Setting{.pins = record.sizes}.getSchedule()));
    GpuTrack track(signature, arguments, findOverwritten(kernel), stream);
    auto compile = [&](ArrayRef<Setting> settings) {
      std::vector<Build> builds(settings.size());
      inParallel(settings.size(), [&](size_t index) {
        builds[index] = build(kernel, makeOptions(record.arch, settings[index]));
        // A failure shows again in the check.
        if (!builds[index].ptx.empty() && !builds[index].spills)
          runtime::guarded([&] { track.load(builds[index].ptx); });
      });
      return builds;
    };
    return tuner::search(compile, track, [&](const std::string &line) { report(line); });
  }

  const AttncKernel &kernel;
  std::span<const AttncArgument> arguments;
  AttncTuning options;
  runtime::Signature signature;
  int device;
  Record record;
  std::string path;
};
} // namespace

AttncStatus attncKernelTune(AttncKernel *kernel, const AttncArgument *arguments, size_t argumentCount,
                            const AttncTuning *tuning, AttncOutput **output) {
  return runtime::guarded([&] {
    *output = new AttncOutput(Tuning(*kernel, {arguments, argumentCount}, tuning ? *tuning : AttncTuning{}).run());
  });
}

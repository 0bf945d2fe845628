//===- GpuTrack.h - Checking and timing artifacts on a GPU ------*- C++ -*-===//

#ifndef ATTNC_LIB_TUNER_GPUTRACK_H
#define ATTNC_LIB_TUNER_GPUTRACK_H

#include "lib/runtime/Launch.h"
#include "lib/tuner/Search.h"
#include "lib/tuner/Stopwatch.h"

#include <deque>
#include <mutex>
#include <set>

namespace attnc::tuner {

/// The call's own tensors are only read: launches write to copies.
class GpuTrack : public Track {
public:
  /// The tensors in `overwritten` are stored to and never read. Their copies start as NaN, so a missing store shows.
  GpuTrack(const runtime::Signature &signature, std::span<const AttncArgument> arguments,
           const std::set<std::string> &overwritten, CUstream stream);

  /// Has the driver assemble an artifact ahead of its check. Several threads may do so at once.
  const runtime::Module &load(const std::string &ptx);

  std::string check(const std::string &ptx) override;
  bool hasWork(const std::string &ptx, size_t grid) override;
  std::vector<double> time(llvm::ArrayRef<const std::string *> artifacts, bool thorough) override;

private:
  /// The bytes from a written tensor's lowest address to its highest.
  struct Result {
    const runtime::Parameter *parameter;
    /// Null if the copy starts as NaN.
    const char *original;
    size_t bytes;
    DeviceMemory memory;
    char *copy;
    std::string expected;

    std::string download() const;
  };

  /// Makes room for its workspace too.
  runtime::Launch prepare(const std::string &ptx);
  void launch(const runtime::Launch &prepared);

  runtime::Binding binding;
  runtime::DeviceScope scope;
  CUstream stream;
  Stopwatch stopwatch;
  std::vector<AttncArgument> arguments;
  std::deque<DLTensor> tensors;
  std::deque<Result> results;
  /// Of the coarsest float among the tensors.
  double epsilon = 0;
  /// For each result, from the first check.
  std::optional<std::vector<double>> tolerances;
  std::optional<DeviceMemory> workspace;
  std::mutex mutex;
  std::map<std::string, runtime::Module> modules;
};

} // namespace attnc::tuner

#endif // ATTNC_LIB_TUNER_GPUTRACK_H

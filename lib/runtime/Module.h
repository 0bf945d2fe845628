//===- Module.h - A loaded artifact ---------------------------------------===//

#ifndef ATTNC_LIB_RUNTIME_MODULE_H
#define ATTNC_LIB_RUNTIME_MODULE_H

#include "Cuda.h"
#include "Manifest.h"

#include <mutex>

namespace attnc::runtime {

class Module {
public:
  Module(std::string_view ptx, std::string_view cubin);
  ~Module();
  Module(const Module &) = delete;
  Module &operator=(const Module &) = delete;

  const Manifest &getManifest() const { return manifest; }
  size_t getWorkspaceSize(std::span<const AttncArgument> arguments) const;
  void launch(std::span<const AttncArgument> arguments, std::span<char> workspace, CUstream stream);

private:
  struct Loaded {
    CUmodule module = nullptr;
    std::vector<CUfunction> functions;
    int multiprocessors = 0;
  };

  Binding bind(std::span<const AttncArgument> arguments) const;
  const Loaded &load(int device, const DeviceScope &scope);

  Manifest manifest;
  std::string image;
  std::mutex mutex;
  std::map<int, Loaded> devices;
};

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_MODULE_H

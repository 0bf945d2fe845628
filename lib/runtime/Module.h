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

  struct Loaded {
    CUmodule module = nullptr;
    std::vector<CUfunction> functions;
    int multiprocessors = 0;
  };

  /// The code on a device, where it is put on first use.
  const Loaded &load(int device, const DeviceScope &scope) const;

private:
  Manifest manifest;
  std::string image;
  mutable std::mutex mutex;
  mutable std::map<int, Loaded> devices;
};

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_MODULE_H

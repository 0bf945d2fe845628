//===- Check.cpp - attnc check --------------------------------------------===//

#include "tools/attnc/Call.h"

#include <bit>
#include <iostream>

using namespace attnc;
using namespace attnc::cli;

/// Has the runtime check a launch, for which it needs no GPU and reads no tensor. Gives the size of the workspace.
static size_t checkLaunch(Call &call, std::string_view ptx) {
  Arguments arguments(call);
  for (DLTensor &tensor : arguments.tensors) {
    tensor.data = std::bit_cast<void *>(runtime::kWorkspaceAlignment);
    tensor.device.device_type = kDLCUDA;
  }
  AttncModule *loaded = nullptr;
  require(attncModuleLoad(ptx.data(), ptx.size(), nullptr, 0, &loaded));
  Owned<AttncModule> module(loaded, attncModuleDestroy);
  size_t bytes = 0;
  require(attncWorkspaceSize(loaded, arguments.list.data(), arguments.list.size(), &bytes));
  return bytes;
}

void cli::check(const Options &options) {
  Owned<AttncKernel> kernel = loadKernel(options);
  std::string ptx = compileKernel(kernel.get(), options);
  if (options.sizes.empty() && options.arguments.empty() && options.inputs.empty()) {
    std::cout << options.file << " can be built for " << options.getArch() << '\n';
    return;
  }
  Call call(kernel.get(), options, Call::Purpose::Check);
  size_t bytes = checkLaunch(call, ptx);
  std::cout << options.file << " can run on " << options.getArch() << " with these shapes, in a workspace of " << bytes
            << " bytes\n";
}

//===- RuntimeApi.cpp - The runtime's C API -------------------------------===//

#include "Arch.h"
#include "Error.h"
#include "Launch.h"

#include <cstring>
#include <filesystem>
#include <fstream>

using namespace attnc::runtime;

struct AttncModule : Module {
  using Module::Module;
};

struct AttncCall : Launch {
  using Launch::Launch;
};

static std::string readFile(const std::filesystem::path &path) {
  std::ifstream file(path, std::ios::binary);
  if (!file)
    fail(ATTNC_ERROR_ARTIFACT, "cannot read ", path, ": ", std::strerror(errno));
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

std::string &attnc::runtime::lastError() {
  thread_local std::string message;
  return message;
}

const char *attncLastError() { return lastError().c_str(); }

AttncStatus attncDeviceArch(int device, const char **arch) {
  return guarded([&] { *arch = chooseArch(device); });
}

AttncStatus attncModuleLoad(const char *ptx, size_t ptxSize, const void *cubin, size_t cubinSize,
                            AttncModule **module) {
  return guarded([&] { *module = new AttncModule({ptx, ptxSize}, {static_cast<const char *>(cubin), cubinSize}); });
}

AttncStatus attncModuleLoadFile(const char *path, AttncModule **module) {
  return guarded([&] {
    std::string ptx = readFile(path);
    auto cubin = std::filesystem::path(path).replace_extension(".cubin");
    *module = new AttncModule(ptx, exists(cubin) ? readFile(cubin) : "");
  });
}

void attncModuleDestroy(AttncModule *module) { delete module; }

const char *attncModuleManifest(const AttncModule *module) { return module->getManifest().json.c_str(); }

AttncStatus attncWorkspaceSize(const AttncModule *module, const AttncArgument *arguments, size_t argumentCount,
                               size_t *bytes) {
  return guarded([&] { *bytes = Launch(*module, {arguments, argumentCount}).getWorkspaceSize(); });
}

AttncStatus attncLaunch(AttncModule *module, const AttncArgument *arguments, size_t argumentCount, void *workspace,
                        size_t workspaceBytes, void *stream) {
  return guarded([&] {
    Launch(*module, {arguments, argumentCount})
        .enqueue(nullptr, {static_cast<char *>(workspace), workspaceBytes}, static_cast<CUstream>(stream));
  });
}

AttncStatus attncCallCreate(AttncModule *module, const AttncArgument *arguments, size_t argumentCount,
                            AttncCall **call) {
  return guarded([&] { *call = new AttncCall(*module, {arguments, argumentCount}); });
}

void attncCallDestroy(AttncCall *call) { delete call; }

size_t attncCallWorkspaceSize(const AttncCall *call) { return call->getWorkspaceSize(); }

AttncStatus attncCallLaunch(const AttncCall *call, void *const *addresses, void *workspace, void *stream) {
  return guarded([&] {
    call->enqueue(addresses, {static_cast<char *>(workspace), call->getWorkspaceSize()}, static_cast<CUstream>(stream));
  });
}

//===- Arch.cpp - Which code a device runs --------------------------------===//

#include "Arch.h"

#include "Error.h"

#include <algorithm>
#include <ranges>

using namespace attnc::runtime;

namespace {
struct Arch {
  const char *name;
  /// The compute capabilities that can run it, as 10 major + minor. The driver assembles PTX for later devices too.
  int first, last = INT_MAX;
};

constexpr Arch kArchs[] = {{"sm_80", 80},      {"sm_86", 86},   {"sm_89", 89},
                           {"sm_90a", 90, 90}, {"sm_100", 100}, {"sm_120", 120}};

const Arch *findArch(std::string_view name) {
  const Arch *found = std::ranges::find(kArchs, name, &Arch::name);
  return found == std::end(kArchs) ? nullptr : found;
}

int getCapability(const DeviceScope &scope) {
  return 10 * scope.getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         scope.getAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

const char *findBest(int device, int capability) {
  for (const Arch &arch : std::views::reverse(kArchs))
    if (arch.first <= capability && capability <= arch.last)
      return arch.name;
  fail(ATTNC_ERROR_DEVICE, "device ", device, " is sm_", capability, ", but attnc needs sm_80 or later");
}
} // namespace

const char *attnc::runtime::chooseArch(int device) {
  const char *forced = std::getenv("ATTNC_ARCH");
  if (!forced || !*forced)
    return findBest(device, getCapability(DeviceScope(device)));
  if (const Arch *arch = findArch(forced))
    return arch->name;
  std::string names;
  for (const Arch &arch : kArchs)
    names += (names.empty() ? "" : ", ") + std::string(arch.name);
  fail(ATTNC_ERROR_DEVICE, "ATTNC_ARCH is '", forced, "', but the targets are ", names);
}

void attnc::runtime::checkDevice(const Manifest &manifest, int device, const DeviceScope &scope) {
  int capability = getCapability(scope);
  auto refuse = [&](const auto &...reason) {
    fail(ATTNC_ERROR_DEVICE, "the kernel was compiled for ", manifest.arch, ", but device ", device, " is sm_",
         capability, reason..., "; compile it for ", findBest(device, capability));
  };
  if (const Arch *arch = findArch(manifest.arch); !arch || capability < arch->first || capability > arch->last)
    refuse();
  int64_t available = scope.getAttribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  for (const Entry &entry : manifest.entries)
    if (entry.sharedBytes > available)
      refuse(" and has ", available, " of the ", entry.sharedBytes, " bytes of shared memory that a block needs");
}

//===- Gpu.cpp - A call on the first GPU ----------------------------------===//

#include "tools/attnc/Gpu.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>

using namespace attnc::cli;

static CUdeviceptr allocate(size_t bytes) {
  CUdeviceptr address = 0;
  ATTNC_CUDA(cuMemAlloc, &address, std::max<size_t>(bytes, 1));
  return address;
}

GpuCall::GpuCall(Call &call, std::string_view ptx) : call(call), arguments(call) {
  AttncModule *loaded = nullptr;
  require(attncModuleLoad(ptx.data(), ptx.size(), nullptr, 0, &loaded));
  module.reset(loaded);
  for (auto [host, device] : llvm::zip(llvm::make_second_range(call.tensors), arguments.tensors)) {
    CUdeviceptr address = allocate(host.bytes.size());
    ATTNC_CUDA(cuMemcpyHtoD, address, host.bytes.data(), host.bytes.size());
    device.data = std::bit_cast<void *>(address);
    device.device.device_type = kDLCUDA;
  }
  require(attncWorkspaceSize(loaded, arguments.list.data(), arguments.list.size(), &workspaceBytes));
  workspace = std::bit_cast<void *>(allocate(workspaceBytes));
}

void GpuCall::launch() {
  require(attncLaunch(module.get(), arguments.list.data(), arguments.list.size(), workspace, workspaceBytes, nullptr));
}

void GpuCall::run() {
  launch();
  ATTNC_CUDA(cuStreamSynchronize, nullptr);
  for (auto [host, device] : llvm::zip(llvm::make_second_range(call.tensors), arguments.tensors))
    ATTNC_CUDA(cuMemcpyDtoH, host.bytes.data(), std::bit_cast<CUdeviceptr>(device.data), host.bytes.size());
}

double GpuCall::measureSeconds(int repeats) {
  constexpr size_t kFlushBytes = size_t{256} << 20;
  CUdeviceptr flush = allocate(kFlushBytes);
  std::array<CUevent, 2> events{};
  for (CUevent &event : events)
    ATTNC_CUDA(cuEventCreate, &event, CU_EVENT_DEFAULT);
  launch();
  std::vector<float> milliseconds(repeats);
  for (float &elapsed : milliseconds) {
    ATTNC_CUDA(cuMemsetD8Async, flush, 0, kFlushBytes, nullptr);
    ATTNC_CUDA(cuEventRecord, events[0], nullptr);
    launch();
    ATTNC_CUDA(cuEventRecord, events[1], nullptr);
    ATTNC_CUDA(cuEventSynchronize, events[1]);
    ATTNC_CUDA(cuEventElapsedTime, &elapsed, events[0], events[1]);
  }
  llvm::sort(milliseconds);
  return milliseconds[repeats / 2] / 1e3;
}

std::string GpuCall::getDeviceName() {
  CUdevice device = 0;
  std::array<char, 256> name{};
  ATTNC_CUDA(cuDeviceGet, &device, 0);
  ATTNC_CUDA(cuDeviceGetName, name.data(), name.size() - 1, device);
  return name.data();
}

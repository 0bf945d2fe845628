//===- continuous_batching.cpp - A serving loop under one CUDA graph ------===//
//
//   attnc compile examples/serving.attn --kernel step -o step.ptx
//   continuous-batching step.ptx
//
// Requests come and go, and each step mixes chunks of prompts with single decoded
// tokens. Only the contents of the tensors change, so one graph serves every step.
// Random numbers stand in for the model, and the CPU checks every output.
//
//===----------------------------------------------------------------------===//

#include <attnc_runtime.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

namespace {
using Half = _Float16;

// serving.attn fixes these two.
constexpr int64_t kDim = 64, kPageSize = 16;
constexpr int64_t kHeads = 4, kKvHeads = 2, kTokenSize = kKvHeads * kDim;
constexpr int64_t kSlots = 6, kTokensPerStep = 96, kPagesPerSlot = 24, kPages = kSlots * kPagesPerSlot;
constexpr int kRequests = 20;

void require(bool holds, const char *message) {
  if (!holds) {
    std::fprintf(stderr, "error: %s\n", message);
    std::exit(1);
  }
}
void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }
void check(AttncStatus status) { require(status == ATTNC_OK, attncLastError()); }

/// A dense tensor on the GPU, and a copy on the host.
template <typename T> struct Tensor {
  Tensor(std::initializer_list<int64_t> sizes)
      : shape(sizes), host(std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies())) {
    check(cudaMalloc(&view.data, host.size() * sizeof(T)));
    view.ndim = static_cast<int>(shape.size());
    view.dtype = {std::is_integral_v<T> ? kDLInt : kDLFloat, 8 * sizeof(T), 1};
    view.shape = shape.data();
  }
  Tensor(const Tensor &) = delete;
  ~Tensor() { cudaFree(view.data); }

  AttncArgument as(const char *name) const { return {name, ATTNC_TENSOR, {.tensor = &view}}; }
  void upload(cudaStream_t stream) {
    check(cudaMemcpyAsync(view.data, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice, stream));
  }
  void download(cudaStream_t stream) {
    check(cudaMemcpyAsync(host.data(), view.data, host.size() * sizeof(T), cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
  }

  std::vector<int64_t> shape;
  std::vector<T> host;
  DLTensor view{.device = {kDLCUDA, 0}};
};

struct Request {
  int64_t prompt, total;
  /// The host keeps these only to check the outputs.
  std::vector<Half> keys, values;
  std::vector<int32_t> pages;

  int64_t getLength() const { return std::ssize(keys) / kTokenSize; }
};

class Server {
public:
  explicit Server(AttncModule *module) {
    std::iota(freePages.begin(), freePages.end(), 0);
    std::array arguments{q.as("q"),
                         k.as("k"),
                         v.as("v"),
                         out.as("out"),
                         kCache.as("k_cache"),
                         vCache.as("v_cache"),
                         lengths.as("cache_seqlens"),
                         offsets.as("cu_seqlens_q"),
                         table.as("block_table")};
    size_t bytes = 0;
    check(attncWorkspaceSize(module, arguments.data(), arguments.size(), &bytes));
    check(cudaMalloc(&workspace, bytes));
    check(cudaStreamCreate(&stream));
    cudaGraph_t captured = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    check(attncLaunch(module, arguments.data(), arguments.size(), workspace, bytes, stream));
    check(cudaStreamEndCapture(stream, &captured));
    check(cudaGraphInstantiate(&graph, captured));
    check(cudaGraphDestroy(captured));
  }
  Server(const Server &) = delete;
  ~Server() {
    cudaGraphExecDestroy(graph);
    cudaStreamDestroy(stream);
    cudaFree(workspace);
  }

  void step() {
    schedule();
    for (Tensor<Half> *tensor : {&q, &k, &v})
      tensor->upload(stream);
    for (Tensor<int32_t> *tensor : {&lengths, &offsets, &table})
      tensor->upload(stream);
    check(cudaGraphLaunch(graph, stream));
    out.download(stream);
    for (int64_t slot = 0; slot < kSlots; ++slot)
      if (std::optional<Request> &request = slots[slot]) {
        verify(*request, slot);
        if (request->getLength() == request->total) {
          freePages.insert(freePages.end(), request->pages.begin(), request->pages.end());
          request.reset();
          ++finished;
        }
      }
  }

  int finished = 0;
  double largestError = 0;

private:
  /// Fills the free slots, and shares out the step's tokens. A request that gets none is idle.
  void schedule() {
    for (Tensor<Half> *tensor : {&q, &k, &v})
      std::ranges::generate(tensor->host, [&] { return static_cast<Half>(std::normal_distribution<float>()(random)); });
    for (int64_t slot = 0; slot < kSlots; ++slot) {
      std::optional<Request> &request = slots[slot];
      if (!request && admitted < kRequests) {
        int64_t prompt = std::uniform_int_distribution(1, 300)(random);
        request = Request{prompt, prompt + std::uniform_int_distribution(1, 60)(random), {}, {}, {}};
        ++admitted;
      }
      int64_t start = offsets.host[slot];
      int64_t wanted = request ? std::max<int64_t>(request->prompt - request->getLength(), 1) : 0;
      int64_t stop = std::min(start + wanted, kTokensPerStep);
      offsets.host[slot + 1] = static_cast<int32_t>(stop);
      if (request)
        extend(*request, slot, start, stop);
    }
  }

  void extend(Request &request, int64_t slot, int64_t start, int64_t stop) {
    lengths.host[slot] = static_cast<int32_t>(request.getLength());
    request.keys.insert(request.keys.end(), k.host.begin() + start * kTokenSize, k.host.begin() + stop * kTokenSize);
    request.values.insert(request.values.end(), v.host.begin() + start * kTokenSize,
                          v.host.begin() + stop * kTokenSize);
    while (std::ssize(request.pages) * kPageSize < request.getLength()) {
      request.pages.push_back(freePages.back());
      freePages.pop_back();
    }
    std::ranges::copy(request.pages, table.host.begin() + slot * kPagesPerSlot);
  }

  void verify(const Request &request, int64_t slot) {
    for (int64_t row = offsets.host[slot] * kHeads; row < offsets.host[slot + 1] * kHeads; ++row) {
      int64_t position = lengths.host[slot] + row / kHeads - offsets.host[slot];
      std::array<double, kDim> sums{};
      double total = 0;
      for (int64_t key = 0; key <= position; ++key) {
        int64_t first = key * kTokenSize + row % kHeads / (kHeads / kKvHeads) * kDim;
        double score = 0;
        for (int64_t d = 0; d < kDim; ++d)
          score += static_cast<double>(q.host[row * kDim + d]) * static_cast<double>(request.keys[first + d]);
        double weight = std::exp(score / std::sqrt(kDim));
        total += weight;
        for (int64_t d = 0; d < kDim; ++d)
          sums[d] += weight * static_cast<double>(request.values[first + d]);
      }
      for (int64_t d = 0; d < kDim; ++d) {
        double error = std::abs(static_cast<double>(out.host[row * kDim + d]) - sums[d] / total);
        // This is one unit in the last place of an f16 between 4 and 8, which few values reach.
        require(error <= 1.0 / 256, "an output is wrong");
        largestError = std::max(largestError, error);
      }
    }
  }

  Tensor<Half> q{kTokensPerStep, kHeads, kDim}, out{kTokensPerStep, kHeads, kDim};
  Tensor<Half> k{kTokensPerStep, kKvHeads, kDim}, v{kTokensPerStep, kKvHeads, kDim};
  Tensor<Half> kCache{kPages, kPageSize, kKvHeads, kDim}, vCache{kPages, kPageSize, kKvHeads, kDim};
  Tensor<int32_t> lengths{kSlots}, offsets{kSlots + 1}, table{kSlots, kPagesPerSlot};
  std::array<std::optional<Request>, kSlots> slots;
  std::vector<int32_t> freePages = std::vector<int32_t>(kPages);
  int admitted = 0;
  std::mt19937 random{std::random_device()()};
  void *workspace = nullptr;
  cudaStream_t stream = nullptr;
  cudaGraphExec_t graph = nullptr;
};

void serve(AttncModule *module) {
  Server server(module);
  int steps = 0;
  for (; server.finished < kRequests; ++steps)
    server.step();
  std::printf("served %d requests in %d steps of one graph; the largest error is %.2g\n", server.finished, steps,
              server.largestError);
}
} // namespace

int main(int argc, char **argv) {
  require(argc == 2, "usage: continuous-batching STEP.ptx");
  AttncModule *module = nullptr;
  check(attncModuleLoadFile(argv[1], &module));
  serve(module);
  attncModuleDestroy(module);
}

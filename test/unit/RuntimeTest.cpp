//===- RuntimeTest.cpp - The C APIs, with no GPU --------------------------===//

#include "attnc.h"

#include <gtest/gtest.h>

#include <array>

namespace {
constexpr std::string_view kSource = R"(
import attnc.language as al

@al.kernel
def twice(x: al.f32[N], y: al.f32[N]):
    for part in al.grid(al.tiles(N, 16)):
        al.store(y[part], 2 * al.load(x[part]))
)";

class Api : public testing::Test {
protected:
  void SetUp() override {
    AttncProgram *program = nullptr;
    ASSERT_EQ(attncProgramCreate(kSource.data(), kSource.size(), "twice.attn", &program), ATTNC_OK);
    ASSERT_EQ(attncKernelCreate(program, nullptr, nullptr, 0, ATTNC_KEYWORDS_DEFINE, &kernel), ATTNC_OK);
    attncProgramDestroy(program);
    AttncOutput *output = nullptr;
    ASSERT_EQ(attncKernelCompile(kernel, nullptr, nullptr, nullptr, &output), ATTNC_OK);
    ptx.assign(attncOutputData(output), attncOutputSize(output));
    attncOutputDestroy(output);
  }

  void TearDown() override { attncKernelDestroy(kernel); }

  static bool mentions(const char *text) {
    return std::string_view(attncLastError()).find(text) != std::string_view::npos;
  }

  /// What the runtime says to this call of this artifact, short of launching it.
  AttncStatus validate() {
    AttncModule *module = nullptr;
    AttncStatus status = attncModuleLoad(ptx.data(), ptx.size(), nullptr, 0, &module);
    size_t bytes = 0;
    if (status == ATTNC_OK)
      status = attncWorkspaceSize(module, arguments.data(), arguments.size(), &bytes);
    attncModuleDestroy(module);
    return status;
  }

  AttncKernel *kernel = nullptr;
  std::string ptx;
  std::array<float, 3> in{1, -2, 4}, out{};
  int64_t size = 3;
  DLTensor x{in.data(), {kDLCUDA, 0}, 1, {kDLFloat, 32, 1}, &size};
  DLTensor y{out.data(), {kDLCUDA, 0}, 1, {kDLFloat, 32, 1}, &size};
  std::array<AttncArgument, 2> arguments{{{"y", ATTNC_TENSOR, {&y}}, {"x", ATTNC_TENSOR, {&x}}}};
};

TEST_F(Api, EvaluatesHostTensors) {
  x.device = y.device = {kDLCPU, 0};
  ASSERT_EQ(attncKernelEvaluate(kernel, arguments.data(), arguments.size(), ATTNC_EVALUATE_SOURCE), ATTNC_OK);
  EXPECT_EQ(out, (std::array<float, 3>{2, -4, 8}));
}

TEST_F(Api, AcceptsACallThatFits) { EXPECT_EQ(validate(), ATTNC_OK); }

TEST_F(Api, NamesATensorOnAnotherDevice) {
  y.device.device_id = 1;
  EXPECT_EQ(validate(), ATTNC_ERROR_ARGUMENT);
  EXPECT_TRUE(mentions("'y' is on device 1"));
}

TEST_F(Api, NamesAMisalignedTensor) {
  x.byte_offset = 2;
  EXPECT_EQ(validate(), ATTNC_ERROR_ARGUMENT);
  EXPECT_TRUE(mentions("'x' is not aligned"));
}

TEST_F(Api, RefusesATruncatedArtifact) {
  ptx.resize(ptx.size() / 2);
  EXPECT_EQ(validate(), ATTNC_ERROR_ARTIFACT);
  EXPECT_TRUE(mentions("truncated"));
}

TEST_F(Api, RefusesANewerArtifact) {
  ptx.insert(ptx.find(','), "0");
  EXPECT_EQ(validate(), ATTNC_ERROR_ARTIFACT);
  EXPECT_TRUE(mentions("format version 10"));
}
} // namespace

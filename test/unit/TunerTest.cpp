//===- TunerTest.cpp - The search, on kernels that are only a price -------===//

#include "lib/runtime/Error.h"
#include "lib/tuner/Elements.h"
#include "lib/tuner/Record.h"
#include "lib/tuner/Search.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include <gmock/gmock.h>

using namespace attnc;
using namespace attnc::tuner;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

namespace {
/// An artifact is the text of its tile and fields. Its time is a factor for each of those that it holds.
struct PricedKernel : Track {
  std::map<std::string, double> factors;
  std::string wrong = "nothing";
  bool idle = false;
  std::vector<std::string> timed, lines;

  static Build build(const Setting &setting) {
    int64_t tile = setting.tiles.contains("BN") ? setting.tiles.at("BN") : 128;
    if (tile == 512)
      return {.explanation = "k.attn:1:1: error: no room\nsource"};
    Build built{.ptx = "BN=" + std::to_string(tile),
                .tiles = {{"BN", tile}},
                .candidates = {{"BN", {128, 64, 256, 512}}},
                .schedules = {{1, {{"stages", 2}, {"pingpong", 0}, {"resident", 1}, {"warp_mma", 0}}}},
                .spills = tile == 256};
    for (auto &[field, value] : built.schedules[1]) {
      if (setting.pins.contains("1." + field))
        value = static_cast<int>(setting.pins.at("1." + field));
      built.ptx += " " + field + "=" + std::to_string(value);
    }
    return built;
  }

  std::string check(const std::string &ptx) override { return llvm::StringRef(ptx).contains(wrong) ? "differs" : ""; }

  bool hasWork(const std::string &, size_t grid) override { return grid == 1 && !idle; }

  std::vector<double> time(llvm::ArrayRef<const std::string *> artifacts, bool) override {
    std::vector<double> seconds;
    for (const std::string *ptx : artifacts) {
      timed.push_back(*ptx);
      seconds.push_back(1);
      for (const auto &[part, factor] : factors)
        seconds.back() *= llvm::StringRef(*ptx).contains(part) ? factor : 1;
    }
    return seconds;
  }

  Outcome tune() {
    auto compile = [](llvm::ArrayRef<Setting> settings) {
      std::vector<Build> builds;
      llvm::append_range(builds, llvm::map_range(settings, build));
      return builds;
    };
    return search(compile, *this, [&](const std::string &line) { lines.push_back(line); });
  }
};

TEST(Search, JoinsTheChangesThatGain) {
  PricedKernel kernel;
  kernel.factors = {{"BN=64", 0.9}, {"stages=3", 0.9}, {"pingpong=1", 0.95}, {"resident=0", 1.2}};
  Outcome outcome = kernel.tune();
  EXPECT_EQ(outcome.setting.str(), "-D BN=64 --schedule 1.pingpong=1,1.stages=3");
  EXPECT_EQ(outcome.build.ptx, "BN=64 pingpong=1 resident=1 stages=3 warp_mma=0");
  EXPECT_DOUBLE_EQ(outcome.seconds / outcome.untunedSeconds, 0.9 * 0.9 * 0.95);
}

TEST(Search, KeepsThePlannersChoiceWithinTheNoise) {
  PricedKernel kernel;
  kernel.factors = {{"stages=3", 0.995}};
  EXPECT_EQ(kernel.tune().setting, Setting());
}

TEST(Search, NeverTimesWhatIsWrongOrDoesNotFit) {
  PricedKernel kernel;
  kernel.factors = {{"BN=256", 0.1}, {"stages=1", 0.1}};
  kernel.wrong = "stages=1";
  EXPECT_EQ(kernel.tune().setting, Setting());
  EXPECT_THAT(kernel.timed, Not(Contains(testing::AnyOf(HasSubstr("BN=256"), HasSubstr("stages=1")))));
  EXPECT_THAT(kernel.lines, Contains(testing::EndsWith("-D BN=512: no room")));
  EXPECT_THAT(kernel.lines, Contains(HasSubstr("-D BN=256: it needs more registers")));
  EXPECT_THAT(kernel.lines, Contains(HasSubstr("1.stages=1: differs")));
}

TEST(Search, LeavesAGridWithNoWorkAlone) {
  PricedKernel kernel;
  kernel.idle = true;
  kernel.tune();
  EXPECT_THAT(kernel.timed, testing::Each(HasSubstr("pingpong=0 resident=1 stages=2")));
}

TEST(Search, FailsIfTheUntunedKernelDoes) {
  PricedKernel kernel;
  kernel.wrong = "BN=128";
  EXPECT_THROW(kernel.tune(), runtime::Error);
}

TEST(Record, ReadsWhatItPrints) {
  Record record{"caf\xC3\xA9 \"1\"", "card", "sm_90a", {{"M", 512}}, {{{"BN", 96}}, {{"0.outer", 2}}}, 1.5, 2.5};
  Record read = Record::parse("\xEF\xBB\xBF" + record.print());
  EXPECT_EQ(read.print(), record.print());
  EXPECT_EQ(read.setting.str(), "-D BN=96 --schedule 0.outer=2");
}

TEST(Record, NamesWhatIsWrong) {
  std::string text = Record{.setting = {{{"BN", 96}}}}.print();
  auto edit = [&](std::string_view from, std::string_view to) {
    return [=] { Record::parse(std::string(text).replace(text.find(from), from.size(), to)); };
  };
  EXPECT_THAT(edit("\"format\": 1", "\"format\": 2"), ThrowsMessage<runtime::Error>(HasSubstr("has format 2")));
  EXPECT_THAT(edit("\"format\": 1", "\"format\": 1e85"), ThrowsMessage<runtime::Error>(HasSubstr("an integer")));
  EXPECT_THAT(edit("96", "9.5"), ThrowsMessage<runtime::Error>(HasSubstr("'tiles' must give an integer")));
  EXPECT_THAT(edit("\"card\"", "\"cart\""), ThrowsMessage<runtime::Error>(HasSubstr("'card' not found")));
  EXPECT_THAT([&] { Record::parse(text.substr(0, 40)); }, ThrowsMessage<runtime::Error>(HasSubstr("parse error")));
}

TEST(Record, SizesFallIntoClasses) {
  for (auto [size, rounded] : std::map<int64_t, int64_t>{{0, 0}, {1, 1}, {256, 256}, {257, 512}, {-3, -4}})
    EXPECT_EQ(roundSize(size), rounded);
  EXPECT_EQ(roundSize(INT64_MIN), -(int64_t{1} << 62));
}

TEST(Elements, ComparisonFindsTheFirstWrongOne) {
  runtime::ElementType bf16{"bf16", kDLBfloat, 16};
  constexpr size_t kCount = 3'000'000;
  std::string expected(2 * kCount, '\0');
  writeElement(bf16, expected, 5, 4.0);
  writeElement(bf16, expected, 6, NAN);
  double tolerance = findTolerances({{"out", bf16, expected}}, 0).front();
  std::string actual = expected;
  writeElement(bf16, actual, 7, 0.0625);
  EXPECT_EQ(compare(bf16, actual, expected, tolerance).firstWrong, std::nullopt);
  writeElement(bf16, actual, kCount - 1, 0.07);
  EXPECT_EQ(compare(bf16, actual, expected, tolerance).firstWrong, kCount - 1);
  writeElement(bf16, actual, kCount / 2, NAN);
  EXPECT_EQ(compare(bf16, actual, expected, tolerance).firstWrong, kCount / 2);
}

TEST(Elements, WhatRoundingLosesIsHeldToTheRoundedResult) {
  runtime::ElementType f32{"f32", kDLFloat, 32};
  auto make = [&](size_t count, double value) {
    std::string bytes(4 * count, '\0');
    writeElement(f32, bytes, 0, value);
    return bytes;
  };
  std::string rounded = make(2, 8), lost = make(2, 0x1p-22), unrelated = make(3, 0x1p-22);
  EXPECT_THAT(findTolerances({{"x", f32, rounded}, {"x_rest", f32, lost}, {"y", f32, unrelated}}, 0),
              testing::ElementsAre(8e-4, 8e-6, 1e-4 * 0x1p-22));
  EXPECT_EQ(findTolerances({{"x", f32, rounded}, {"y", f32, lost}}, 0).back(), 1e-4 * 0x1p-22);
  EXPECT_EQ(findTolerances({{"x", f32, rounded}, {"x_rest", f32, unrelated}}, 0).back(), 1e-4 * 0x1p-22);
}
} // namespace

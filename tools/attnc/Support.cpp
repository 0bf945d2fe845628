//===- Support.cpp - attnc support ----------------------------------------===//
//
// Each cell is the compiler's own answer for the library's two passes.
//
//===----------------------------------------------------------------------===//

#include "tools/attnc/Commands.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Parallel.h"

#include <iostream>

using namespace attnc;
using namespace attnc::cli;

namespace {
constexpr std::string_view kSource = R"(
import attnc.language as al
from attnc.library import attention, attention_backward, attention_varlen, attention_varlen_backward, causal, head_sinks

@al.function
def dense_mask(b, h, i, j, kept: al.bool[B|1, H|1, M, N]):
    return kept[b, h, i, j]

@al.function
def dense_bias(b, h, i, j, table: al.bf16[B|1, H|1, M, N]):
    return table[b, h, i, j]

@al.function
def softcap(s, b, h, i, j):
    return 50.0 * al.tanh(s / 50.0)
)";

struct Row {
  std::string label;
  std::vector<std::string> defines;
  std::string kernel = "attention";
};

std::vector<Row> listRows() {
  std::vector<Row> rows;
  for (std::string type : {"f16", "bf16", "f32"})
    for (std::string dim : {"64", "128", "256", "512"})
      rows.push_back({llvm::join_items("", type, ", head dim ", dim), {"dtype=al." + type, "head_dim=" + dim}});
  rows.insert(rows.end(), {{"f32 as plain TF32", {"dtype=al.f32", "allow_tf32=True"}},
                           {"Head dim 192, value dim 128", {"head_dim=192", "value_dim=128"}},
                           {"Causal mask", {"mask=causal"}},
                           {"Dense mask", {"mask=dense_mask"}},
                           {"Dense bias", {"bias=dense_bias"}},
                           {"Score function", {"score=softcap"}},
                           {"Sinks", {"sink=head_sinks"}},
                           {"Dropout", {"dropout=True"}},
                           {"Packed sequences", {}, "attention_varlen"}});
  return rows;
}

bool canBuild(const Row &row, const std::string &suffix, const std::string &arch) {
  // What comes after this stage refuses nothing.
  Options options{
      .file = "support.attn", .kernel = row.kernel + suffix, .arch = arch, .emit = "warp", .defines = row.defines};
  try {
    compileKernel(createKernel(kSource, options).get(), options);
    return true;
  } catch (const runtime::Error &) {
    return false;
  }
}

std::string describe(const Row &row, const std::string &arch) {
  if (!canBuild(row, "", arch))
    return "no";
  return canBuild(row, "_backward", arch) ? "yes" : "forward only";
}

void printRow(const std::string &label, const std::vector<std::string> &cells) {
  constexpr size_t kLabelWidth = 27;
  constexpr size_t kCellWidth = 6;
  auto pad = [](const std::string &text, size_t width) {
    return text + std::string(width - std::min(width, text.size()), text == "---" ? '-' : ' ');
  };
  std::cout << "| " << pad(label, kLabelWidth);
  for (const std::string &cell : cells)
    std::cout << " | " << pad(cell, kCellWidth);
  std::cout << " |\n" << std::flush;
}
} // namespace

std::vector<std::string> cli::listTargets() {
  std::vector<std::string> names;
  while (const char *name = attncTargetName(names.size()))
    names.emplace_back(name);
  return names;
}

void cli::support(const Options &options) {
  std::vector<std::string> targets = options.targets.empty() ? listTargets() : options.targets;
  printRow("Forward and backward", targets);
  std::vector<std::string> cells(targets.size(), "---");
  printRow("---", cells);
  for (const Row &row : listRows()) {
    llvm::parallelFor(0, targets.size(), [&](size_t index) { cells[index] = describe(row, targets[index]); });
    printRow(row.label, cells);
  }
}

//===- TileMap.cpp - A picture of the tiles that a scan visits ------------===//

#include "tools/attnc/TileMap.h"

#include "lib/runtime/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <nlohmann/json.hpp>

using namespace attnc::cli;
using llvm::divideCeilSigned;
using llvm::formatv;

TileMap::TileMap(std::string_view trace, const std::vector<int64_t> &at) {
  std::vector<nlohmann::json> visits;
  for (llvm::StringRef line : llvm::split(trace, '\n')) {
    if (line.empty())
      continue;
    auto visit = nlohmann::json::parse(line);
    std::vector<int64_t> point = visit.at("point");
    // The last index is that of the row of tiles.
    std::vector<int64_t> extents = visit.at("extents");
    extents.resize(std::max<size_t>(extents.size(), 1) - 1);
    if (at.size() > extents.size() || !std::equal(at.begin(), at.end(), extents.begin(),
                                                  [](uint64_t index, uint64_t extent) { return index < extent; }))
      attnc::runtime::fail(ATTNC_ERROR_ARGUMENT, "--at must lie within the grid's leading axes, whose sizes are ",
                           nlohmann::json(extents).dump());
    std::vector<int64_t> wanted = at;
    wanted.resize(extents.size());
    if (!std::equal(wanted.begin(), wanted.end(), point.begin()) ||
        (!visits.empty() && visit.at("scan") != visits[0].at("scan")))
      continue;
    // Of packed sequences, only the first is drawn.
    if (!visits.empty() && visit.at("limit") != visits[0].at("limit"))
      break;
    height = visit.at("size")[0];
    width = visit.at("size")[1];
    rows = std::max(rows, divideCeilSigned(visit.at("limit")[0].get<int64_t>(), height));
    columns = std::max(columns, divideCeilSigned(visit.at("limit")[1].get<int64_t>(), width));
    visits.push_back(std::move(visit));
  }
  classes.resize(rows * columns);
  for (const nlohmann::json &visit : visits)
    if (int64_t row = divideCeilSigned(visit.at("start")[0].get<int64_t>(), height); row < rows)
      classes.at(row * columns + visit.at("start")[1].get<int64_t>() / width) = visit.at("full") == 1 ? Full : Partial;
}

std::string TileMap::drawText() const {
  constexpr int64_t kMaxSide = 128;
  constexpr std::array kMarks = {'.', '+', '#'};
  int64_t step = std::max<int64_t>(divideCeilSigned(std::max(rows, columns), kMaxSide), 1);
  std::string text;
  for (int64_t top = 0; top < rows; top += step, text += '\n') {
    for (int64_t left = 0; left < columns; left += step) {
      Class all = get(top, left);
      for (int64_t row = top; row < std::min(top + step, rows); ++row)
        for (int64_t column = left; column < std::min(left + step, columns); ++column)
          all = get(row, column) == all ? all : Partial;
      text += kMarks[all];
    }
  }
  return text + "# full, + partial, . empty" +
         (step > 1 ? formatv("; a character is {0} x {0} tiles\n", step).str() : "\n");
}

std::string TileMap::drawSvg() const {
  constexpr std::array kColours = {"#eceff1", "#f2a93b", "#1f5fa8"};
  constexpr int64_t kPixels = 768;
  std::string svg = formatv(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{2}" shape-rendering="crispEdges">)"
      "\n<title>{3}</title>\n",
      std::max<int64_t>(columns * width, 1), std::max<int64_t>(rows * height, 1), kPixels, summarize());
  // One rectangle for each run of like tiles.
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t first = 0, last = 0; first < columns; first = last) {
      while (last < columns && get(row, last) == get(row, first))
        ++last;
      svg += formatv(R"(<rect x="{0}" y="{1}" width="{2}" height="{3}" fill="{4}"/>)"
                     "\n",
                     first * width, row * height, (last - first) * width, height, kColours[get(row, first)]);
    }
  }
  return svg + "</svg>\n";
}

std::string TileMap::summarize() const {
  if (classes.empty())
    return "no tile is visited: 100% of the work is skipped";
  auto count = [&](Class kind) { return std::ranges::count(classes, kind); };
  return formatv("{0} x {1} tiles of {2} x {3}: {4} full, {5} partial, {6} empty; {7:P1} of the work is skipped", rows,
                 columns, height, width, count(Full), count(Partial), count(Empty),
                 static_cast<double>(count(Empty)) / static_cast<double>(classes.size()));
}

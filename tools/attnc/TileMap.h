//===- TileMap.h - A picture of the tiles that a scan visits ----*- C++ -*-===//

#ifndef ATTNC_TOOLS_ATTNC_TILEMAP_H
#define ATTNC_TOOLS_ATTNC_TILEMAP_H

#include <cstdint>
#include <string>
#include <vector>

namespace attnc::cli {

class TileMap {
public:
  /// From the lines of attncKernelTraceTiles: the first scan, at the points of its grid that start with `at`.
  TileMap(std::string_view trace, const std::vector<int64_t> &at);

  /// One character for each tile, or for each square of tiles if there are too many.
  std::string drawText() const;
  std::string drawSvg() const;
  std::string summarize() const;

private:
  enum Class : uint8_t { Empty, Partial, Full };

  Class get(int64_t row, int64_t column) const { return classes[row * columns + column]; }

  int64_t rows = 0, columns = 0, height = 0, width = 0;
  std::vector<Class> classes;
};

} // namespace attnc::cli

#endif // ATTNC_TOOLS_ATTNC_TILEMAP_H

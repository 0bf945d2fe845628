//===- Layout.h - Where each element of a tile lives ----------------------===//
//
// A layout maps (register, lane, warp), or an offset in shared memory, to a tile
// coordinate. Each of those numbers is read as digits, least significant first.
// A digit is a *mode*: it has a size, and moves along one axis by a stride.
//
// In the accumulator of a 64 x 16 wgmma, lane = q + 4 g holds rows g and g + 8,
// and columns 2 q, 2 q + 1, 2 q + 8 and 2 q + 9, of its warp's 16 rows:
//
//   register = [2 along 1 by 1, 2 along 0 by 8, 2 along 1 by 8]
//   lane     = [4 along 1 by 2, 8 along 0 by 1]
//   warp     = [4 along 0 by 16]
//
// A row's maximum drops axis 1. Its register modes vanish, and the lane mode on
// it becomes a mode of copies: those are the four lanes that shuffle.
//
// Sizes need not be powers of two. A layout may cover more than its tile; what
// lies outside the tile is padding, and holds anything.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_DIALECTS_WARP_LAYOUT_H
#define ATTNC_DIALECTS_WARP_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

#include <array>
#include <cstdint>

namespace attnc::warp {

constexpr int kWarpLanes = 32;
constexpr int kGroupWarps = 4;
/// The blocks of a cluster, in a `paired` stage.
constexpr int64_t kClusterBlocks = 2;
/// The rows of one wgmma, and the depth of one for 16-bit operands.
constexpr int64_t kMmaRows = 64;
constexpr int64_t kMmaDepth = 16;

enum class Level : uint8_t { Register, Lane, Warp, Offset };
constexpr std::array kLevels = {Level::Register, Level::Lane, Level::Warp, Level::Offset};

struct Mode {
  /// The axis of a mode whose digits all hold the same elements.
  static constexpr int kCopies = -1;

  int64_t size;
  int axis = kCopies;
  int64_t stride = 0;

  bool operator==(const Mode &) const = default;
};

/// A mode with its place: its digit is (index / weight) % size.
struct Digit : Mode {
  Level level;
  int64_t weight;

  int64_t of(int64_t index) const { return index / weight % size; }
};

using Coordinate = llvm::SmallVector<int64_t, 4>;

/// Immutable, and canonical: equal maps compare equal.
class Layout {
public:
  using Modes = llvm::SmallVector<Mode, 4>;

  Layout() = default;
  Layout(int rank, std::array<Modes, kLevels.size()> modes);

  /// The accumulator of wgmma, with rows shared among warpgroups. Its registers,
  /// packed in pairs, are also a left operand.
  static Layout accumulator(int64_t rows, int64_t columns, int warpgroups);

  /// The accumulator of mma.sync, which in each block of 16 x 16 is that of wgmma. Warps share the rows as far as
  /// that needs no padding, then the columns; the rest hold copies.
  static Layout fragments(int64_t rows, int64_t columns, int64_t warps);

  /// Each thread holds runs of `length` along a row, and `across` lanes hold neighbouring runs.
  static Layout chunks(int64_t rows, int64_t columns, int64_t length, int64_t across, int64_t warps);

  /// Lanes, then warps, run along the last axes. No warp mode is on `localAxis`.
  static Layout blocked(llvm::ArrayRef<int64_t> shape, int warps, int localAxis = Mode::kCopies);

  /// Each warp holds the whole vector, with element n in lane n % 32.
  static Layout striped(int64_t size, int64_t warps);

  static Layout rowMajor(llvm::ArrayRef<int64_t> shape);

  /// Row-major panels of `width` columns, one after another.
  static Layout panels(int64_t rows, int64_t columns, int64_t width);

  int getRank() const { return rank; }
  const Modes &getModes(Level level) const { return modes[static_cast<int>(level)]; }
  llvm::SmallVector<Digit> getDigits(Level level) const;
  /// The digits of every level that move along `axis`, by ascending stride.
  llvm::SmallVector<Digit> getDigitsAlong(int axis) const;
  int64_t getSize(Level level) const;
  /// How far the layout reaches along an axis, padding included.
  int64_t getExtent(int axis) const;

  /// Whether each coordinate within the extents has one place, copies aside.
  bool isTiling() const;

  /// Whether, in each register of a vector, all threads hold elements of one aligned run of `width`.
  bool isStriped(int64_t width) const;

  /// Whether each warp holds the whole of an axis.
  bool isWithinWarps(int axis) const;

  /// One level's share of a coordinate. The shares of the levels add up.
  Coordinate apply(Level level, int64_t index) const;

  /// The least index at `level` of a place that holds `coordinate`.
  int64_t locate(Level level, llvm::ArrayRef<int64_t> coordinate) const;

  /// The layout whose axis n is this one's `axes[n]`, or has extent 1 where that
  /// is kCopies. Along the axes left out, threads hold copies.
  Layout project(llvm::ArrayRef<int64_t> axes) const;
  Layout drop(int axis) const;
  Layout transpose() const { return project({1, 0}); }

  /// What is left of `axis` when the levels below `level` have been combined.
  Layout fold(int axis, Level level) const;

  /// This layout with a new axis, which each thread holds whole.
  Layout insertLocalAxis(int axis, int64_t size) const;

  /// For `fragments`: the operands from which mma.sync computes this layout, with no exchange between warps.
  Layout getLeftOperand(int64_t depth) const;
  Layout getRightOperand(int64_t depth) const;

  bool operator==(const Layout &) const = default;

private:
  int rank = 0;
  std::array<Modes, kLevels.size()> modes;
};

llvm::hash_code hash_value(const Layout &layout); // NOLINT(readability-identifier-naming)

/// The XOR swizzle of TMA and wgmma on a byte address, for rows of 32, 64 or 128
/// bytes: address bits 7 and up are folded into the index of the 16-byte chunk.
template <typename Address> Address swizzle(const Address &address, int64_t rowBytes) {
  return address ^ (((address >> 7) & (rowBytes / 16 - 1)) << 4);
}

/// A swizzle of 128 bytes for f32 operands of mma.sync, which are read as pairs along 4 neighbouring rows, or one by
/// one from every second row. Either way the 4 rows differ in the upper two bits of the chunk's index.
template <typename Address> Address swizzlePairs(const Address &address) {
  return address ^ (((address >> 7) & 3) << 5) ^ (((address >> 9) & 1) * 48);
}

} // namespace attnc::warp

#endif // ATTNC_DIALECTS_WARP_LAYOUT_H

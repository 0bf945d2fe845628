//===- Layout.cpp - Where each element of a tile lives --------------------===//

#include "dialects/Warp/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace attnc::warp;
using llvm::ArrayRef;
using llvm::divideCeilSigned;
using llvm::SmallVector;

Layout::Layout(int rank, std::array<Modes, kLevels.size()> given) : rank(rank) {
  for (auto [level, from, to] : llvm::zip(kLevels, given, modes)) {
    for (Mode mode : from) {
      bool copies = mode.axis == Mode::kCopies;
      if (mode.size == 1 || (copies && level == Level::Register))
        continue;
      if (copies)
        mode.stride = 0;
      if (!to.empty() && to.back().axis == mode.axis && to.back().stride * to.back().size == mode.stride)
        to.back().size *= mode.size;
      else
        to.push_back(mode);
    }
  }
}

Layout Layout::accumulator(int64_t rows, int64_t columns, int warpgroups) {
  int64_t band = kMmaRows * warpgroups;
  Modes registers{
      {2, 1, 1}, {2, 0, 8}, {2 * divideCeilSigned(columns, kMmaDepth), 1, 8}, {divideCeilSigned(rows, band), 0, band}};
  return {2, {registers, Modes{{4, 1, 2}, {8, 0, 1}}, Modes{{int64_t{kGroupWarps} * warpgroups, 0, 16}}, {}}};
}

Layout Layout::fragments(int64_t rows, int64_t columns, int64_t warps) {
  int64_t bands = divideCeilSigned(rows, kMmaDepth);
  int64_t blocks = divideCeilSigned(columns, kMmaDepth);
  int64_t down = std::gcd(warps, bands);
  int64_t across = std::gcd(warps / down, blocks);
  Modes registers{
      {2, 1, 1}, {2, 0, 8}, {2, 1, 8}, {blocks / across, 1, kMmaDepth * across}, {bands / down, 0, kMmaDepth * down}};
  Modes warpModes{{down, 0, kMmaDepth}, {across, 1, kMmaDepth}, {warps / down / across}};
  return {2, {registers, Modes{{4, 1, 2}, {8, 0, 1}}, warpModes, {}}};
}

Layout Layout::chunks(int64_t rows, int64_t columns, int64_t length, int64_t across, int64_t warps) {
  int64_t height = kWarpLanes / across;
  int64_t width = across * length;
  int64_t down = std::gcd(warps, rows / height);
  int64_t span = warps / down * width;
  Modes registers{{length, 1, 1}, {divideCeilSigned(columns, span), 1, span}, {rows / height / down, 0, height * down}};
  return {
      2,
      {registers, Modes{{across, 1, length}, {height, 0, 1}}, Modes{{down, 0, height}, {warps / down, 1, width}}, {}}};
}

Layout Layout::getLeftOperand(int64_t depth) const {
  Layout rows = project({0, Mode::kCopies});
  Modes registers{{2, 1, 1}, {2, 0, 8}, {depth / 8, 1, 8}};
  llvm::copy_if(getModes(Level::Register), std::back_inserter(registers),
                [](Mode mode) { return mode.axis == 0 && mode.stride >= kMmaDepth; });
  return {2, {registers, getModes(Level::Lane), rows.getModes(Level::Warp), {}}};
}

Layout Layout::getRightOperand(int64_t depth) const {
  Layout columns = project({Mode::kCopies, 1});
  Modes registers{{2, 0, 1}, {2, 0, 8}};
  llvm::copy_if(getModes(Level::Register), std::back_inserter(registers),
                [](Mode mode) { return mode.axis == 1 && mode.stride >= 8; });
  registers.push_back({depth / kMmaDepth, 0, kMmaDepth});
  return {2, {registers, Modes{{4, 0, 2}, {8, 1, 1}}, columns.getModes(Level::Warp), {}}};
}

Layout Layout::blocked(ArrayRef<int64_t> shape, int warps, int localAxis) {
  int rank = static_cast<int>(shape.size());
  Coordinate covered(rank, 1);
  auto spread = [&](int64_t count, int skipped) {
    Modes result;
    for (int axis = rank - 1; axis >= 0; --axis) {
      if (axis == skipped)
        continue;
      int64_t wanted = divideCeilSigned(shape[axis], covered[axis]);
      int64_t size = wanted >= count ? count : std::gcd(count, static_cast<int64_t>(llvm::PowerOf2Ceil(wanted)));
      result.push_back({size, axis, covered[axis]});
      covered[axis] *= size;
      count /= size;
    }
    result.push_back({count});
    return result;
  };
  Modes lanes = spread(kWarpLanes, Mode::kCopies);
  Modes warpModes = spread(warps, localAxis);
  Modes registers;
  for (int axis = rank - 1; axis >= 0; --axis)
    registers.push_back({divideCeilSigned(shape[axis], covered[axis]), axis, covered[axis]});
  return {rank, {registers, lanes, warpModes, {}}};
}

Layout Layout::striped(int64_t size, int64_t warps) {
  return {1, {Modes{{llvm::divideCeilSigned(size, kWarpLanes), 0, kWarpLanes}}, {{kWarpLanes, 0, 1}}, {{warps}}}};
}

bool Layout::isStriped(int64_t width) const {
  return llvm::all_of(getDigitsAlong(0), [&](const Digit &digit) {
    return digit.level == Level::Register || width % (digit.stride * digit.size) == 0;
  });
}

bool Layout::isWithinWarps(int axis) const {
  return llvm::none_of(getModes(Level::Warp), [&](Mode mode) { return mode.axis == axis; });
}

Layout Layout::rowMajor(ArrayRef<int64_t> shape) {
  int rank = static_cast<int>(shape.size());
  Modes offsets;
  for (int axis = rank - 1; axis >= 0; --axis)
    offsets.push_back({shape[axis], axis, 1});
  return {rank, {Modes(), {}, {}, offsets}};
}

Layout Layout::panels(int64_t rows, int64_t columns, int64_t width) {
  return {2, {Modes(), {}, {}, Modes{{width, 1, 1}, {rows, 0, 1}, {columns / width, 1, width}}}};
}

SmallVector<Digit> Layout::getDigits(Level level) const {
  SmallVector<Digit> digits;
  int64_t weight = 1;
  for (const Mode &mode : getModes(level)) {
    digits.push_back({mode, level, weight});
    weight *= mode.size;
  }
  return digits;
}

SmallVector<Digit> Layout::getDigitsAlong(int axis) const {
  SmallVector<Digit> digits;
  for (Level level : kLevels)
    llvm::copy_if(getDigits(level), std::back_inserter(digits), [&](const Digit &digit) { return digit.axis == axis; });
  llvm::sort(digits, [](const Digit &a, const Digit &b) { return a.stride < b.stride; });
  return digits;
}

int64_t Layout::getSize(Level level) const {
  int64_t size = 1;
  for (const Mode &mode : getModes(level))
    size *= mode.size;
  return size;
}

int64_t Layout::getExtent(int axis) const {
  int64_t extent = 1;
  for (const Digit &digit : getDigitsAlong(axis))
    extent *= digit.size;
  return extent;
}

bool Layout::isTiling() const {
  for (const Modes &level : modes)
    if (llvm::any_of(level, [&](Mode mode) { return mode.size < 1 || mode.axis < Mode::kCopies || mode.axis >= rank; }))
      return false;
  for (int axis = 0; axis < rank; ++axis) {
    int64_t next = 1;
    for (const Digit &digit : getDigitsAlong(axis)) {
      if (digit.stride != next)
        return false;
      next *= digit.size;
    }
  }
  return true;
}

Coordinate Layout::apply(Level level, int64_t index) const {
  Coordinate coordinate(rank, 0);
  for (const Mode &mode : getModes(level)) {
    if (mode.axis != Mode::kCopies)
      coordinate[mode.axis] += index % mode.size * mode.stride;
    index /= mode.size;
  }
  return coordinate;
}

int64_t Layout::locate(Level level, ArrayRef<int64_t> coordinate) const {
  int64_t index = 0;
  for (const Mode &mode : llvm::reverse(getModes(level)))
    index = index * mode.size + (mode.axis == Mode::kCopies ? 0 : coordinate[mode.axis] / mode.stride % mode.size);
  return index;
}

Layout Layout::project(ArrayRef<int64_t> axes) const {
  auto result = modes;
  for (Modes &level : result) {
    for (Mode &mode : level) {
      const auto *kept = llvm::find(axes, mode.axis);
      if (mode.axis != Mode::kCopies)
        mode.axis = kept == axes.end() ? Mode::kCopies : static_cast<int>(kept - axes.begin());
    }
  }
  return {static_cast<int>(axes.size()), result};
}

Layout Layout::drop(int axis) const {
  Coordinate axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + axis);
  return project(axes);
}

Layout Layout::fold(int axis, Level level) const {
  auto result = modes;
  int64_t stride = 1;
  for (auto [current, levelModes] : llvm::zip(kLevels, result)) {
    for (Mode &mode : levelModes) {
      if (mode.axis != axis)
        continue;
      if (current < level) {
        mode.axis = Mode::kCopies;
      } else {
        mode.stride = stride;
        stride *= mode.size;
      }
    }
  }
  return {rank, result};
}

Layout Layout::insertLocalAxis(int axis, int64_t size) const {
  auto result = modes;
  for (Modes &level : result)
    for (Mode &mode : level)
      mode.axis += mode.axis >= axis ? 1 : 0;
  result[static_cast<int>(Level::Register)].push_back({size, axis, 1});
  return {rank + 1, result};
}

llvm::hash_code attnc::warp::hash_value(const Layout &layout) {
  llvm::hash_code hash = llvm::hash_value(layout.getRank());
  for (Level level : kLevels)
    for (const Mode &mode : layout.getModes(level))
      hash = llvm::hash_combine(hash, level, mode.size, mode.axis, mode.stride);
  return hash;
}

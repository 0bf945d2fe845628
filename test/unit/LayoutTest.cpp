//===- LayoutTest.cpp - The laws of the layout algebra --------------------===//

#include "dialects/Warp/Layout.h"

#include "llvm/ADT/Sequence.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

using namespace attnc::warp;

namespace {
struct Place {
  int64_t reg, lane, warp;
};

std::vector<Place> listPlaces(const Layout &layout) {
  std::vector<Place> places;
  for (int64_t warp : llvm::seq(layout.getSize(Level::Warp)))
    for (int64_t lane : llvm::seq(layout.getSize(Level::Lane)))
      for (int64_t reg : llvm::seq(layout.getSize(Level::Register)))
        places.push_back({reg, lane, warp});
  return places;
}

Coordinate find(const Layout &layout, Place place) {
  Coordinate sum = layout.apply(Level::Register, place.reg);
  for (int axis : llvm::seq(layout.getRank()))
    sum[axis] += layout.apply(Level::Lane, place.lane)[axis] + layout.apply(Level::Warp, place.warp)[axis];
  return sum;
}

class Matrices : public testing::TestWithParam<Layout> {};

INSTANTIATE_TEST_SUITE_P(
    Layouts, Matrices,
    testing::Values(Layout::accumulator(64, 16, 1), Layout::accumulator(128, 176, 2), Layout::accumulator(192, 80, 3),
                    Layout::accumulator(200, 40, 2), Layout::fragments(128, 64, 4), Layout::fragments(32, 80, 8),
                    Layout::fragments(64, 128, 8).getLeftOperand(48), Layout::fragments(64, 128, 8).getRightOperand(48),
                    Layout::chunks(32, 128, 8, 8, 4), Layout::blocked({48, 112}, 4), Layout::blocked({3, 5}, 8),
                    Layout::blocked({16, 80}, 12), Layout::blocked({64, 64}, 4, 1)));

TEST_P(Matrices, HoldEachElementEquallyOften) {
  const Layout &layout = GetParam();
  std::map<Coordinate, size_t> counts;
  for (Place place : listPlaces(layout))
    ++counts[find(layout, place)];
  EXPECT_TRUE(layout.isTiling());
  ASSERT_EQ(std::ssize(counts), layout.getExtent(0) * layout.getExtent(1));
  for (const auto &[coordinate, count] : counts)
    ASSERT_EQ(count * counts.size(), listPlaces(layout).size());
}

TEST_P(Matrices, LocateInvertsApply) {
  const Layout &layout = GetParam();
  for (Place place : listPlaces(layout)) {
    Coordinate at = find(layout, place);
    ASSERT_EQ(find(layout, {layout.locate(Level::Register, at), layout.locate(Level::Lane, at),
                            layout.locate(Level::Warp, at)}),
              at);
  }
}

TEST_P(Matrices, TransposeSwapsCoordinatesAndUndoesItself) {
  const Layout &layout = GetParam();
  Layout transposed = layout.transpose();
  EXPECT_EQ(transposed.transpose(), layout);
  for (Place place : listPlaces(layout))
    ASSERT_EQ(find(transposed, place), (Coordinate{find(layout, place)[1], find(layout, place)[0]}));
}

TEST_P(Matrices, AThreadHoldsTheRowsOfItsElements) {
  const Layout &layout = GetParam();
  Layout rows = layout.drop(1);
  for (Place place : listPlaces(layout)) {
    int64_t row = find(layout, place)[0];
    ASSERT_EQ(find(rows, {rows.locate(Level::Register, row), place.lane, place.warp}), Coordinate{row});
  }
}

TEST_P(Matrices, FoldingKeepsTheOtherAxis) {
  for (int axis : {0, 1}) {
    for (Level level : {Level::Lane, Level::Warp}) {
      EXPECT_TRUE(GetParam().fold(axis, level).isTiling());
      EXPECT_EQ(GetParam().fold(axis, level).drop(axis), GetParam().drop(axis));
    }
  }
}

TEST_P(Matrices, DroppingUndoesInserting) {
  for (int axis : {0, 1, 2})
    EXPECT_EQ(GetParam().insertLocalAxis(axis, 3).drop(axis), GetParam());
}

TEST(Layout, AccumulatorIsThatOfThePtxManual) {
  Layout layout = Layout::accumulator(128, 176, 2);
  ASSERT_EQ(layout.getSize(Level::Register), 88);
  for (auto [i, lane, warp] : listPlaces(layout))
    ASSERT_EQ(find(layout, {i, lane, warp}),
              (Coordinate{16 * warp + lane / 4 + 8 * (i / 2 % 2), 8 * (i / 4) + 2 * (lane % 4) + i % 2}));
}

TEST(Layout, AWarpHoldsTheOperandsOfItsSums) {
  Layout sums = Layout::fragments(32, 96, 8);
  EXPECT_EQ(sums.getLeftOperand(48).drop(1), sums.drop(1));
  Layout right = sums.getRightOperand(48);
  EXPECT_TRUE(right.isWithinWarps(0));
  for (auto [reg, lane, warp] : listPlaces(sums)) {
    int64_t column = find(sums, {reg, lane, warp})[1];
    Place holder{right.locate(Level::Register, {0, column}), right.locate(Level::Lane, {0, column}), warp};
    ASSERT_EQ(find(right, holder), (Coordinate{0, column}));
  }
}

TEST(Layout, EqualMapsCompareEqual) {
  auto vector = [](const Layout::Modes &registers) { return Layout(1, {registers, Layout::Modes{{32}}, {}, {}}); };
  EXPECT_EQ(vector({{2, 0, 1}, {1, 0, 7}, {3, 0, 2}}), vector({{6, 0, 1}}));
  EXPECT_NE(vector({{3, 0, 2}, {2, 0, 1}}), vector({{6, 0, 1}}));
  EXPECT_FALSE(vector({{2, 0, 1}, {2, 0, 4}}).isTiling());
}

TEST(Layout, PanelsFollowOneAnother) {
  Layout layout = Layout::panels(80, 128, 64);
  EXPECT_EQ(layout.locate(Level::Offset, {3, 5}), 3 * 64 + 5);
  EXPECT_EQ(layout.locate(Level::Offset, {3, 69}), 80 * 64 + 3 * 64 + 5);
}

TEST(Swizzle, UndoesItselfAndSpreadsEightRowsOverAllBanks) {
  for (int64_t width : {32, 64, 128}) {
    for (int64_t address : llvm::seq(4096))
      ASSERT_EQ(swizzle(swizzle(address, width), width), address);
    for (int64_t column = 0; column < width; column += 16) {
      std::set<int64_t> banks;
      for (int64_t row : llvm::seq(8))
        banks.insert(swizzle(row * width + column, width) % 128 / 16);
      EXPECT_EQ(banks.size(), 8U);
    }
  }
}
} // namespace

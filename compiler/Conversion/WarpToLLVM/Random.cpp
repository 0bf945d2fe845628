//===- Random.cpp - Random bits, with one Philox for all the elements that share it -------------------------------===//

#include "compiler/Conversion/WarpToLLVM/Thread.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
/// The bits of a row and of a column that choose among a counter's halves.
constexpr std::array<int64_t, 2> kChoosing = {8, 9};

/// Whether the low 4 bits of a coordinate each come from the thread or from the register, with no carry between them.
bool splitsIntoBits(const Layout &layout, int axis) {
  return llvm::all_of(layout.getDigitsAlong(axis),
                      [](const Digit &digit) { return llvm::isPowerOf2_64(digit.stride) || digit.stride % 16 == 0; });
}
} // namespace

bool lowering::emitRandom(Thread &thread, Operation *op) {
  auto random = dyn_cast<attn::RandomOp>(op);
  if (!random)
    return false;
  const Layout &layout = getLayout(random);
  Int stream = thread.scalar(random.getStream());
  std::array origin{thread.scalar(random.getRow()).to(32) * 16, thread.scalar(random.getColumn()).to(32) * 16};
  std::array mine{thread.getCoordinate(layout, 0), thread.getCoordinate(layout, 1)};
  std::array separable{splitsIntoBits(layout, 0), splitsIntoBits(layout, 1)};
  DenseMap<std::pair<int64_t, int64_t>, Registers> drawn;
  Registers elements;
  for (const Coordinate &at : getRegisterCoordinates(random.getType())) {
    // An element's coordinate is one that it shares with its neighbours, and these bits of its own.
    auto own = [&](int axis) { return separable[axis] ? at[axis] & kChoosing[axis] : 0; };
    auto shared = [&](int axis) { return mine[axis] + (at[axis] - own(axis)); };
    Registers &words = drawn[{at[0] - own(0), at[1] - own(1)}];
    if (words.empty()) {
      auto count = [&](int axis) { return (shared(axis) & ~kChoosing[axis]) + origin[axis]; };
      llvm::append_range(words, emitPhilox({count(0), count(1), stream.to(32), (stream >> 32).to(32)},
                                           thread.scalar(random.getSeed())));
    }
    auto bit = [&](int axis, int64_t which) {
      bool inThread = !separable[axis] || llvm::any_of(layout.getDigitsAlong(axis), [&](const Digit &digit) {
        return digit.level != Level::Register && digit.stride <= which && which < digit.stride * digit.size;
      });
      return inThread ? (shared(axis) & which).differs(0) : thread.constant((own(axis) & which) != 0, 1);
    };
    auto inRow = [&](size_t first) { return bit(1, 8).select(thread.integer(words[first + 1]), words[first]); };
    Int upper = inRow(2);
    Int word = bit(0, 8).select(upper, inRow(0));
    Int high = word >> 16;
    elements.push_back(bit(1, 1).select(high, word & UINT16_MAX).to(64));
  }
  thread.setElements(random, elements);
  return true;
}

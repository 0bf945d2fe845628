//===- Memory.cpp - Reading and writing the caller's arrays ---------------===//

#include "compiler/Evaluator/Memory.h"

#include <bit>

using namespace attnc;
using namespace attnc::evaluator;

static_assert(std::endian::native == std::endian::little, "elements are copied as the low bytes of a word");

static std::optional<int64_t> step(std::optional<int64_t> offset, const Array &array, size_t axis, int64_t index) {
  if (!offset || index < 0 || index >= array.shape[axis])
    return std::nullopt;
  return *offset + index * array.strides[axis];
}

Offsets evaluator::locateBox(const Array &array, ArrayRef<Run> runs) {
  Offsets offsets{0};
  for (auto [axis, run] : llvm::enumerate(runs)) {
    Offsets next;
    next.reserve(offsets.size() * run.size);
    for (std::optional<int64_t> offset : offsets) {
      for (int64_t element = 0; element < run.size; ++element) {
        auto index = static_cast<int64_t>(static_cast<uint64_t>(run.start) + element);
        if (run.paged.empty())
          next.push_back(index < run.limit ? step(offset, array, axis, index) : std::nullopt);
        else if (std::optional<int64_t> place = run.paged[element]; place && offset)
          next.emplace_back(*offset + *place);
        else
          next.emplace_back();
      }
    }
    offsets = std::move(next);
  }
  return offsets;
}

Offsets evaluator::locatePages(attn::PagedOp op, const Array &pages, const Array &table, ArrayRef<Run> origin,
                               const Run &run) {
  auto size = static_cast<int64_t>(op.getSize());
  Type entryType = IntegerType::get(op.getContext(), 32);
  Offsets offsets(run.size);
  for (auto [element, offset] : llvm::enumerate(offsets)) {
    auto position = static_cast<int64_t>(run.start + element);
    if (position < 0 || position >= run.limit)
      continue;
    auto runs = llvm::to_vector<0>(origin);
    runs.back().start += position / size;
    if (Offsets entry = locateBox(table, runs); entry[0])
      offset = step(step(0, pages, op.getPageAxis(), read(table, entry, entryType).ints[0]), pages, op.getSlotAxis(),
                    position % size);
  }
  return offsets;
}

Offsets evaluator::locateElements(const Array &array, const Tile &mask, Operands indices) {
  Offsets offsets(mask.size());
  for (auto [element, offset] : llvm::enumerate(offsets)) {
    if (mask.ints[element])
      offset = 0;
    for (auto [axis, index] : llvm::enumerate(indices))
      offset = step(offset, array, axis, index->getInt(element));
  }
  return offsets;
}

Tile evaluator::read(const Array &array, const Offsets &offsets, Type type) {
  Tile tile(type);
  unsigned width = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  int64_t bytes = (width + 7) / 8;
  Format format = getFormat(type);
  for (auto [element, offset] : llvm::enumerate(offsets)) {
    if (!offset)
      continue;
    uint64_t bits = 0;
    std::memcpy(&bits, array.data + *offset * bytes, bytes);
    if (tile.ints.empty())
      tile.floats[element] = decode(bits, format);
    else
      tile.ints[element] = width == 1 ? bits != 0 : wrapInteger(bits, width);
  }
  return tile;
}

void evaluator::write(const Array &array, const Offsets &offsets, const Tile &tile, Type type, attn::Update update) {
  int64_t bytes = (getElementTypeOrSelf(type).getIntOrFloatBitWidth() + 7) / 8;
  Format format = getFormat(type);
  for (auto [element, offset] : llvm::enumerate(offsets)) {
    if (!offset)
      continue;
    uint64_t bits = tile.ints.empty() ? encode(tile.floats[element], format) : tile.ints[element];
    if (update != attn::Update::Replace) {
      uint64_t old = 0;
      std::memcpy(&old, array.data + *offset * bytes, bytes);
      if (tile.ints.empty())
        bits = encode(decode(old, format) + tile.floats[element], format);
      else
        bits = update == attn::Update::Max ? std::max(wrapInteger(old, 8 * bytes), tile.ints[element]) : old + bits;
    }
    std::memcpy(array.data + *offset * bytes, &bits, bytes);
  }
}

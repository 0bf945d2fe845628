//===- Box.cpp - The part of an array that one copy moves -----------------===//

#include "compiler/Conversion/WarpToLLVM/Box.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

static Int getExtent(Thread &thread, Value array, size_t axis) {
  return thread.getHostValue(cast<attn::ArrayType>(array.getType()).getExtent(axis));
}

/// Scratch is contiguous, so some of its strides are constants. That pays where warps compute every address.
static Int getStride(Thread &thread, Value array, size_t axis) {
  auto type = cast<attn::ArrayType>(array.getType());
  int64_t stride = array.getDefiningOp<attn::ScratchOp>() && thread.isByWarp() ? 1 : 0;
  for (size_t inner = axis + 1; inner < type.getRank(); ++inner)
    stride = std::min(stride * type.getStaticExtent(inner).value_or(0), attn::kMaxExtent) % attn::kMaxExtent;
  return stride ? thread.constant(stride, 64) : thread.integer(thread.parameters.getStride(array, axis));
}

void Box::locate(ValueRange origin, const Int &skipped, int64_t span) {
  // Truncation must not bring an index back in range, and an empty axis has size 1 in the map.
  for (auto [axis, value] : llvm::enumerate(origin))
    indices.push_back(thread.isBelow(thread.scalar(value), getExtent(thread, array, axis))
                          .select(thread.scalar(value).to(32), attn::kMaxExtent));
  indices[rowAxis] = indices[rowAxis] + skipped;
  if (auto paged = array.getDefiningOp<attn::PagedOp>())
    findPage(paged, span);
}

/// An entry of a table of pages, counted from its origin, or -1 if it is not `wanted` or not there.
static Int loadEntry(Thread &thread, attn::PagedOp paged, const Int &entry, const Int &wanted) {
  Value table = paged.getTable();
  Int address = thread.integer(thread.parameters.getAddress(table));
  Int listed = wanted;
  for (auto [axis, value] : llvm::enumerate(paged.getOrigin())) {
    Int index = thread.scalar(value);
    if (axis + 1 == paged.getOrigin().size())
      index = index + (entry.to(64) & int64_t{UINT32_MAX});
    listed = thread.isBelow(index, getExtent(thread, table, axis)) & listed;
    address = address + (index & int64_t{UINT32_MAX}) * (getStride(thread, table, axis) * int64_t{sizeof(int32_t)});
  }
  return listed.select(thread.integer(emitLoad(thread, thread.getI32Type(), address, listed, Thread::Effects::None)),
                       -1);
}

/// A load would wait behind the copies that are in flight. So each lane keeps one of 32 consecutive entries, which all
/// arrays with this table share.
static Int recallEntry(Thread &thread, attn::PagedOp paged, const Int &entry, int64_t span) {
  auto *kept = llvm::find_if(thread.keptEntries, [&](Thread::KeptEntries &other) {
    return llvm::equal(other.paged->getOperands().drop_front(), paged->getOperands().drop_front());
  });
  if (kept == thread.keptEntries.end())
    kept =
        &thread.keptEntries.emplace_back(Thread::KeptEntries{paged, thread.createVariable(), thread.createVariable()});
  auto read = [&](Value variable) {
    return thread.integer(LLVM::LoadOp::create(thread, thread.getI32Type(), variable));
  };
  Int lowest = thread.integer(thread.shuffle(NVVM::ShflKind::idx, entry, thread.constant(0)));
  thread.when(~(read(kept->end) - span - lowest).within(thread.constant(kWarpLanes - span + 1)), [&] {
    Int end = ((lowest | (kWarpLanes - 1)) + 1).max(lowest + span);
    LLVM::StoreOp::create(thread, end, kept->end);
    LLVM::StoreOp::create(thread, loadEntry(thread, paged, end - kWarpLanes + thread.lane, thread.constant(1, 1)),
                          kept->own);
  });
  return thread.integer(thread.shuffle(NVVM::ShflKind::idx, read(kept->own), entry + kWarpLanes - read(kept->end)));
}

void Box::findPage(attn::PagedOp paged, int64_t span) {
  Int wanted = countRows();
  Int position = indices[rowAxis];
  auto size = static_cast<int64_t>(paged.getSize());
  // Within a loop, the table's origin may change.
  Int page = span > 0 && !paged->getParentOfType<scf::ForOp>() ? recallEntry(thread, paged, position / size, span)
                                                               : loadEntry(thread, paged, position / size, wanted > 0);
  array = paged.getPages();
  Int listed = page.within(getExtent(thread, array, paged.getPageAxis()).to(32));
  indices[paged.getPageAxis()] = listed.select(page, 0);
  indices[rowAxis] = position % size;
  rowsOnPage = listed.select(wanted.min(getExtent(thread, array, rowAxis).to(32) - indices[rowAxis]).max(0), 0);
}

Int Box::countRows() const {
  if (rowsOnPage)
    return thread.integer(rowsOnPage);
  Int end = getExtent(thread, array, rowAxis);
  if (limit)
    end = thread.scalar(limit).clamp(0, end);
  return (end.to(32) - indices[rowAxis]).clamp(0, rows);
}

Value Box::getMap() const { return thread.parameters.getTensorMap(array, rowAxis, rows, buffer, limit != nullptr); }

Registers Box::getCoordinates(int64_t column) const {
  if (!limit) {
    Registers coordinates(indices.rbegin(), indices.rend());
    coordinates.front() = indices.back() + column;
    return coordinates;
  }
  // lib/runtime/TensorMap.cpp explains this.
  Window window = getWindow(thread, array, rowAxis, indices, countRows());
  Int skipped = -window.rows + rows;
  Int offset = window.at(-skipped, -indices.back(), buffer.getElementBytes()) - thread.parameters.getAddress(array);
  return {indices.back() + column, skipped, (offset >> 4).to(32) & ((1 << 30) - 1), (offset >> 34).to(32)};
}

Window lowering::getWindow(Thread &thread, Value array, size_t rowAxis, ArrayRef<Int> indices, const Int &rows) {
  auto stride = [&](size_t axis) { return getStride(thread, array, axis); };
  Int offset = thread.constant(0, 64);
  Int inside = rows;
  // The rows come last, as a loop seldom changes anything else.
  auto axes = llvm::to_vector(llvm::seq(indices.size()));
  std::swap(axes[rowAxis], axes.back());
  for (size_t axis : axes) {
    offset = indices[axis].to(64) * stride(axis) + offset;
    inside = (indices[axis] < attn::kMaxExtent).select(inside, 0);
  }
  int64_t bytes = getElementBytes(cast<attn::ArrayType>(array.getType()).getElementType());
  size_t last = indices.size() - 1;
  return {offset * bytes + thread.parameters.getAddress(array), stride(rowAxis), stride(last), inside,
          getExtent(thread, array, last).to(32) - indices.back()};
}

Int lowering::getSwizzledOffset(BufferType like, const Int &height, const Int &row, const Int &column) {
  int64_t width = like.getSwizzle();
  Int byte = column * like.getElementBytes();
  return byte / width * height * width + like.swizzle(row * width + byte % width);
}

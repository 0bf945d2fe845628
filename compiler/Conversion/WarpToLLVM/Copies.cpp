//===- Copies.cpp - TMA loads and stores ----------------------------------===//

#include "compiler/Conversion/WarpToLLVM/Thread.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
/// A box of `rows` rows, which starts `skipped` rows after a copy's origin.
class MappedBox {
public:
  template <typename Op>
  MappedBox(Thread &thread, Op op, int64_t rows, int64_t swizzle, const Int &skipped)
      : map(thread.parameters.getTensorMap(op.getArray(), op.getRowAxis(), rows, swizzle, op.getLimit() != nullptr)), thread(thread) {
    attn::ArrayType array = op.getArray().getType();
    Value end;
    for (auto [axis, origin] : llvm::enumerate(op.getOrigin())) {
      Int extent = thread.getHostValue(array.getExtent(axis));
      // Truncation must not bring an index back in range, and an empty axis has size 1 in the map.
      Int index = thread.scalar(origin).within(extent).select(thread.scalar(origin).to(32), attn::kMaxExtent);
      if (axis == op.getRowAxis())
        index = index + skipped;
      if (axis == op.getRowAxis() && op.getLimit()) {
        // lib/runtime/TensorMap.cpp explains this.
        Int length = (thread.scalar(op.getLimit()).clamp(0, extent).to(32) - index).clamp(0, rows);
        end = index + length;
        index = -length + rows;
      }
      coordinates.insert(coordinates.begin(), index);
    }
    if (end)
      coordinates.push_back(end);
  }

  /// Innermost first.
  Registers getCoordinates(int64_t column) const {
    Registers moved = coordinates;
    moved[0] = thread.integer(moved[0]) + column;
    return moved;
  }

  Value map;

private:
  Thread &thread;
  Registers coordinates;
};

void emitCopyIn(Thread &thread, CopyInOp op) {
  BufferType type = op.getBuffer().getType();
  MappedBox box(thread, op, op.getBox()[0], type.getSwizzle(), thread.constant(0));
  Value barrier = thread.getSharedPointer(thread.scalar(op.getBarriers()) + thread.scalar(op.getIndex()) * kBarrierBytes);
  for (int64_t column = 0; column < op.getBox()[1]; column += type.getPanelColumns()) {
    Value panel = thread.getSharedPointer(thread.scalar(op.getBuffer()) + type.getByteOffset({0, column}));
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(thread, panel, box.map, box.getCoordinates(column), barrier, ValueRange(), Value(),
                                                           Value(), NVVM::TMALoadMode::TILE, /*isCTAOnly=*/true, nullptr, Value());
  }
}

void emitCopyOut(Thread &thread, CopyOutOp op) {
  BufferType type = op.getStaging().getType();
  const Layout &layout = getLayout(op.getValue());
  int64_t rows = type.getShape()[0];
  int64_t columns = layout.getExtent(1);
  Int staging = thread.scalar(op.getStaging()) + thread.integer(thread.warp) * type.getStride();
  Registers words = thread.getRegisters(op.getValue());
  ArrayRef<Value> rest = words;
  for (int64_t band = 0; band < layout.getExtent(0); band += rows * layout.getSize(Level::Warp)) {
    Int row = thread.integer(thread.warp) * rows + band;
    MappedBox box(thread, op, rows, type.getSwizzle(), row);
    for (int64_t first = 0; first < columns; first += type.getShape()[1]) {
      int64_t width = std::min(type.getShape()[1], columns - first);
      // The last copy must have read the buffer. Each word holds 2 columns, in one of 2 rows, of one of 4 lanes.
      NVVM::CpAsyncBulkWaitGroupOp::create(thread, 0, thread.getUnitAttr());
      thread.syncWarp();
      emitStoreMatrix(thread, type, staging, rest.take_front(width / 4));
      rest = rest.drop_front(width / 4);
      thread.fenceAsyncProxy();
      thread.syncWarp();
      int64_t height = op.getValue().getType().getDimSize(0);
      Int inside = height == layout.getExtent(0) ? thread.constant(1, 1) : row < height;
      thread.when(thread.integer(thread.elect()) & inside, [&] {
        for (int64_t column = 0; column < width; column += type.getPanelColumns())
          NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(thread, box.map, thread.getSharedPointer(staging + type.getByteOffset({0, column})),
                                                             box.getCoordinates(first + column), Value(), NVVM::TMAStoreMode::TILE, Value());
        NVVM::CpAsyncBulkCommitGroupOp::create(thread);
      });
    }
  }
}
} // namespace

bool lowering::emitCopy(Thread &thread, Operation *op) {
  if (auto in = dyn_cast<CopyInOp>(op))
    emitCopyIn(thread, in);
  else if (auto out = dyn_cast<CopyOutOp>(op))
    emitCopyOut(thread, out);
  return isa<CopyInOp, CopyOutOp>(op);
}

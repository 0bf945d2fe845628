//===- Copies.cpp - Loads and stores by TMA -------------------------------===//
//
// Each copy has an alternative for an array that TMA cannot describe, and the launch
// says which one runs. To the other warps the two look the same.
//
//===----------------------------------------------------------------------===//

#include "compiler/Conversion/WarpToLLVM/Fragments.h"
#include "compiler/Conversion/WarpToLLVM/Mailbox.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
/// The producer has registers for the coordinates of this many.
constexpr int64_t kRunsAtOnce = 2;

void issueLoads(Thread &thread, CopyInOp op, Value map, Registers coordinates, const Int &buffer, const Int &barrier) {
  BufferType type = op.getBuffer().getType();
  Int first = thread.integer(coordinates.front());
  for (int64_t column = 0; column < op.getBox()[1]; column += type.getPanelColumns()) {
    coordinates.front() = first + column;
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        thread, thread.getSharedPointer(buffer + type.getByteOffset({0, column})), map, coordinates,
        thread.getSharedPointer(barrier), ValueRange(), Value(), Value(), NVVM::TMALoadMode::TILE, /*isCTAOnly=*/true,
        nullptr, Value());
  }
}

/// The blocks of a pair issue the panels by turns. The buffer says which starts, as a box may have just one panel.
void issueMulticasts(Thread &thread, CopyInOp op, const Box &box, const Int &barrier) {
  BufferType type = op.getBuffer().getType();
  Int rank = thread.getRank();
  Int partner = thread.getPartner();
  Int receivers = ((thread.constant(1) << rank) | (thread.constant(1) << partner)).to(16);
  auto clusterPointer =
      thread.getType<LLVM::LLVMPointerType>(static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster));
  for (int64_t column = 0; column < op.getBox()[1]; column += type.getPanelColumns()) {
    auto issue = [&] {
      Value panel = thread.getSharedPointer(thread.scalar(op.getBuffer()) + type.getByteOffset({0, column}));
      NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
          thread, LLVM::AddrSpaceCastOp::create(thread, clusterPointer, panel), box.getMap(),
          box.getCoordinates(column), thread.getSharedPointer(barrier), ValueRange(), receivers, Value(),
          NVVM::TMALoadMode::TILE, /*isCTAOnly=*/false, nullptr, Value());
    };
    Int turn = (thread.scalar(op.getIndex()) + column / type.getPanelColumns()) % kClusterBlocks;
    thread.when(rank.equals(turn) | rank.equals(partner), [&] { thread.inOneLane(issue); });
  }
}

/// Each lane looks up the page of one run. One lane copies them all, as ptxas makes a slow loop of copies by several.
void copyRuns(Thread &thread, CopyInOp op, int64_t run, const Int &barrier) {
  BufferType type = op.getBuffer().getType();
  auto place = [&](const Int &row) { return row * type.getSwizzle() + thread.scalar(op.getBuffer()); };
  auto byTma = [&] {
    int64_t runs = op.getBox()[0] / run;
    Box box(thread, op, type, run, runs == 1 ? thread.constant(0) : thread.integer(thread.lane).min(runs - 1) * run);
    Registers own = box.getCoordinates(0);
    for (int64_t first = 0; first < runs; first += kRunsAtOnce) {
      SmallVector<Registers, 0> batch(std::min(kRunsAtOnce, runs - first), own);
      for (auto [lane, coordinates] : llvm::zip(llvm::seq(first, runs), batch))
        for (Value &coordinate : llvm::drop_begin(coordinates))
          coordinate = thread.shuffle(NVVM::ShflKind::idx, coordinate, thread.constant(lane));
      thread.inOneLane([&] {
        for (auto [lane, coordinates] : llvm::zip(llvm::seq(first, runs), batch))
          issueLoads(thread, op, box.getMap(), coordinates, place(thread.constant(lane * run)), barrier);
      });
    }
  };
  thread.when(thread.isDescribable(op.getArray()), byTma, [&] {
    thread.repeat(thread.constant(0), thread.constant(op.getBox()[0]), run, [&](const Int &row) {
      thread.mailbox->post(op, Box(thread, op, type, run, row), place(row), barrier);
    });
  });
}

void emitCopyIn(Thread &thread, CopyInOp op) {
  BufferType type = op.getBuffer().getType();
  Int barrier = thread.scalar(op.getBarriers()) + thread.scalar(op.getIndex()) * kBarrierBytes;
  if (std::optional<uint64_t> run = op.getRun())
    return copyRuns(thread, op, static_cast<int64_t>(*run), barrier);
  Box box(thread, op, type, op.getBox()[0], thread.constant(0));
  auto byTma = [&] {
    issueLoads(thread, op, box.getMap(), box.getCoordinates(0), thread.scalar(op.getBuffer()), barrier);
  };
  auto otherwise = [&] {
    if (!type.getSwizzle())
      thread.repeat(thread.constant(0), thread.constant(op.getBytes()), 4, [&](const Int &offset) {
        LLVM::StoreOp::create(thread, thread.constant(0),
                              thread.getSharedPointer(offset + thread.scalar(op.getBuffer())));
      });
    if (op.getOptional())
      emitCompletion(thread, barrier, thread.constant(op.getBytes()), thread.isLeader());
    else
      thread.mailbox->post(op, box, thread.scalar(op.getBuffer()), barrier);
  };
  thread.when(
      thread.isDescribable(op.getArray()),
      [&] { op.getMulticast() ? issueMulticasts(thread, op, box, barrier) : thread.inOneLane(byTma); }, otherwise);
}

void emitWarm(Thread &thread, WarmOp op) {
  BufferType type = op.getBuffer().getType();
  Box box(thread, op, type, op.getBox()[0], thread.constant(0));
  auto issue = [&] {
    for (int64_t column = 0; column < op.getBox()[1]; column += type.getPanelColumns())
      NVVM::CpAsyncBulkTensorPrefetchOp::create(thread, box.getMap(), box.getCoordinates(column), ValueRange(),
                                                NVVM::TMALoadMode::TILE, Value());
  };
  thread.when(thread.isDescribable(op.getArray()), [&] { thread.inOneLane(issue); });
}

/// A lane has 16 loads in flight: across its warp's rows, or its warp's columns.
void emitFill(Thread &thread, FillOp op) {
  BufferType type = op.getBuffer().getType();
  int64_t bytes = type.getElementBytes();
  size_t across = op.getTransposed() ? 1 : 0;
  thread.when(~thread.integer(thread.isDescribable(op.getArray())), [&] {
    Box box(thread, op, type, type.getShape()[0], thread.constant(0));
    Window window = getWindow(thread, op.getArray(), op.getRowAxis(), box.indices, box.countRows());
    std::array ends{window.rows, window.columns};
    auto copyStrand = [&](const Int &first, const Int &along) {
      auto locate = [&](int64_t step) {
        return across ? std::pair(along, first + step) : std::pair(first + step, along);
      };
      Int address = window.at(locate(0).first, locate(0).second, bytes);
      Int stride = (across ? window.columnStride : window.rowStride) * bytes;
      Int inside = (along < ends[1 - across]).select(ends[across] - first, 0);
      Registers values;
      for (int64_t step = 0; step < kMmaDepth; ++step, address = address + stride)
        values.push_back(
            emitLoad(thread, thread.getIntegerType(8 * bytes), address, inside > step, Thread::Effects::Some));
      for (auto [step, value] : llvm::zip(llvm::seq(kMmaDepth), values)) {
        auto [row, column] = locate(step);
        LLVM::StoreOp::create(
            thread, value,
            thread.getSharedPointer(getSwizzledOffset(type, thread.constant(type.getShape()[0]), row, column) +
                                    thread.scalar(op.getBuffer())));
      }
    };
    thread.repeat(thread.constant(0), thread.constant(type.getShape()[across] / kMmaDepth),
                  static_cast<int64_t>(thread.role.getWarps()), [&](const Int &band) {
                    thread.repeat(thread.lane, thread.constant(type.getShape()[1 - across]), kWarpLanes,
                                  [&](const Int &along) { copyStrand((band + thread.warp) * kMmaDepth, along); });
                  });
    thread.syncWarp();
  });
}

/// What TMA would do with a warp's staging buffer, which holds the columns from `first` on.
void storeByLanes(Thread &thread, const Window &window, BufferType type, const Int &staging, int64_t first,
                  int64_t columns) {
  Int height = thread.constant(type.getShape()[0]);
  thread.repeat(thread.lane, height * columns, kWarpLanes, [&](const Int &element) {
    Int row = element / columns;
    Int column = element % columns;
    Value value = LLVM::LoadOp::create(thread, type.getElementType(),
                                       thread.getSharedPointer(staging + getSwizzledOffset(type, height, row, column)));
    emitUpdate(thread, type.getElementType().isF32() ? attn::Update::Add : attn::Update::Replace,
               window.at(row, column + first, type.getElementBytes()), value,
               (row < window.rows) & (column + first < window.columns));
  });
}

/// Writes the elements of 16 rows of an accumulator as the columns of a buffer.
void storeTransposed(Thread &thread, BufferType type, const Int &staging, ArrayRef<Value> elements) {
  Int lane = thread.integer(thread.lane);
  // The swizzle repeats every 8 rows, which are 4 of a lane's elements.
  SmallVector<Int> places;
  for (int64_t index = 0; index < 4; ++index)
    places.push_back(staging + getSwizzledOffset(type, thread.constant(type.getShape()[0]), lane % 4 * 2 + index % 2,
                                                 lane / 4 + index / 2 * 8));
  for (int64_t index = 0; index < std::ssize(elements); ++index)
    LLVM::StoreOp::create(thread, elements[index],
                          thread.getSharedPointer(places[index % 4] + index / 4 * 8 * type.getSwizzle()));
}

/// Adds f32, and stores anything else.
void issueStores(Thread &thread, const Box &box, BufferType type, const Int &buffer, int64_t first, int64_t columns) {
  for (int64_t column = 0; column < columns; column += type.getPanelColumns()) {
    Value panel = thread.getSharedPointer(buffer + type.getByteOffset({0, column}));
    Registers coordinates = box.getCoordinates(first + column);
    if (type.getElementType().isF32())
      NVVM::CpAsyncBulkTensorReduceOp::create(thread, box.getMap(), panel, NVVM::TMAReduxKind::ADD,
                                              NVVM::TMAStoreMode::TILE, coordinates, Value());
    else
      NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(thread, box.getMap(), panel, coordinates, Value(),
                                                         NVVM::TMAStoreMode::TILE, Value());
  }
  NVVM::CpAsyncBulkCommitGroupOp::create(thread);
}

/// Sends a warp's staging buffer, of which `columns` are filled, to the columns of `box` from `first` on.
void send(Thread &thread, CopyOutOp op, const Box &box, const Int &staging, int64_t first, int64_t columns) {
  BufferType type = op.getStaging().getType();
  auto byTma = [&] { issueStores(thread, box, type, staging, first, columns); };
  thread.when(
      thread.isDescribable(op.getArray()), [&] { thread.inOneLane(byTma); },
      [&] {
        storeByLanes(thread, getWindow(thread, op.getArray(), op.getRowAxis(), box.indices, box.countRows()), type,
                     staging, first, columns);
      });
}

void emitDrain(Thread &thread, DrainOp op) {
  BufferType type = op.getBuffer().getType();
  Box box(thread, op, type, op.getBox()[0], thread.constant(0));
  auto byTma = [&] {
    thread.fenceAsyncProxy();
    thread.inOneLane([&] { issueStores(thread, box, type, thread.scalar(op.getBuffer()), 0, op.getBox()[1]); });
    NVVM::CpAsyncBulkWaitGroupOp::create(thread, 0, thread.getUnitAttr());
  };
  thread.when(thread.isDescribable(op.getArray()), byTma, [&] {
    storeByLanes(thread, getWindow(thread, op.getArray(), op.getRowAxis(), box.indices, box.countRows()), type,
                 thread.scalar(op.getBuffer()), 0, op.getBox()[1]);
  });
}

void emitCopyOut(Thread &thread, CopyOutOp op) {
  BufferType type = op.getStaging().getType();
  const Layout &layout = getLayout(op.getValue());
  bool transposed = op.getTransposed();
  int64_t rows = type.getShape()[transposed ? 1 : 0];
  int64_t step = type.getShape()[transposed ? 0 : 1];
  int64_t columns = layout.getExtent(1);
  int64_t height = op.getValue().getType().getDimSize(0);
  Int staging = thread.scalar(op.getStaging()) + thread.integer(thread.warp) * type.getStride();
  Registers words = thread.getRegisters(op.getValue());
  ArrayRef<Value> rest = words;
  for (int64_t band = 0; band < layout.getExtent(0); band += rows * layout.getSize(Level::Warp)) {
    Int row = thread.integer(thread.warp) * rows + band;
    for (int64_t first = 0; first < columns; first += step) {
      int64_t width = std::min(step, columns - first);
      Box box(thread, op, type, transposed ? width : rows, transposed ? thread.constant(first) : row);
      if (transposed)
        box.indices.back() = box.indices.back() + row;
      // The last copy must have read the buffer. Each word holds 4 bytes, in one of 2 rows, of one of 4 lanes.
      NVVM::CpAsyncBulkWaitGroupOp::create(thread, 0, thread.getUnitAttr());
      thread.syncWarp();
      size_t count = width * type.getElementBytes() / 8;
      if (transposed)
        storeTransposed(thread, type, staging, rest.take_front(count));
      else if (op.getAdd())
        storePairs(thread, type, staging, rest.take_front(count));
      else
        Fragments(thread, Access(type, Layout::fragments(rows, width, 1), /*byBlocks=*/true), staging)
            .store(rest.take_front(count));
      rest = rest.drop_front(count);
      thread.fenceAsyncProxy();
      thread.syncWarp();
      thread.when(height == layout.getExtent(0) ? thread.constant(1, 1) : row < height,
                  [&] { send(thread, op, box, staging, transposed ? 0 : first, transposed ? rows : width); });
    }
  }
}
} // namespace

bool lowering::emitCopy(Thread &thread, Operation *op) {
  if (auto in = dyn_cast<CopyInOp>(op))
    emitCopyIn(thread, in);
  else if (auto out = dyn_cast<CopyOutOp>(op))
    emitCopyOut(thread, out);
  else if (auto fill = dyn_cast<FillOp>(op))
    emitFill(thread, fill);
  else if (auto drain = dyn_cast<DrainOp>(op))
    emitDrain(thread, drain);
  else if (auto warm = dyn_cast<WarmOp>(op))
    emitWarm(thread, warm);
  return isa<CopyInOp, CopyOutOp, DrainOp, FillOp, WarmOp>(op);
}

//===- SharedMemory.cpp - Moving tensors between registers and buffers ----===//
//
// A swizzled buffer is moved by ldmatrix and stmatrix, in blocks of 16 x 16. Lane l
// addresses row l % 16 and column 8 (l / 16) of a block, and then four registers hold
// the block just as an accumulator does.
//
//===----------------------------------------------------------------------===//

#include "compiler/Conversion/WarpToLLVM/Box.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
constexpr int64_t kBlockSide = 16;
constexpr int64_t kBlockWords = 4;

/// This lane's pointer into each of a row of blocks.
Registers findBlocks(Thread &thread, BufferType type, const Int &offset, int64_t count) {
  int64_t width = type.getSwizzle();
  Int lane = thread.integer(thread.lane);
  Int first = swizzle(lane % kBlockSide * width + lane / kBlockSide * 16, width);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t block) {
    // The swizzle moves bytes within a row, so a step along the row is an XOR as well.
    int64_t step = type.getByteOffset({0, block * kBlockSide});
    return thread.getSharedPointer(offset + (first ^ step % width) + (step - step % width));
  });
}

/// Calls `visit` with the offset of each 16 rows that this warp holds.
void forEachBand(Thread &thread, Value buffer, Type tensor, function_ref<void(Int, int64_t)> visit) {
  const Layout &layout = getLayout(tensor);
  int64_t width = cast<BufferType>(buffer.getType()).getSwizzle();
  Int first = thread.scalar(buffer) + thread.integer(thread.warp) * (kBlockSide * width);
  for (int64_t row = 0; row < layout.getExtent(0); row += kBlockSide * layout.getSize(Level::Warp))
    visit(first + row * width, layout.getExtent(1) / kBlockSide);
}

auto getBlockShape(Thread &thread) { return thread.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8); }

/// What is not 16-bit floats is read by the pairs of neighbours that an accumulator holds.
void readPairs(Thread &thread, ReadOp op) {
  BufferType type = op.getBuffer().getType();
  int64_t width = type.getSwizzle();
  Type stored = type.getElementType().isInteger(1) ? thread.getI8Type() : type.getElementType();
  Int mine = swizzle(thread.getCoordinate(getLayout(op), 0) * width +
                         thread.getCoordinate(getLayout(op), 1) * type.getElementBytes(),
                     width);
  Registers elements;
  Value pair;
  for (const Coordinate &coordinate : getRegisterCoordinates(op.getType())) {
    int64_t step = type.getByteOffset(coordinate);
    if (coordinate[1] % 2 == 0)
      pair = LLVM::LoadOp::create(
          thread, VectorType::get(2, stored),
          thread.getSharedPointer(thread.scalar(op.getBuffer()) + (mine ^ step % width) + (step - step % width)));
    Value element = LLVM::ExtractElementOp::create(thread, pair, thread.constant(coordinate[1] % 2));
    elements.push_back(stored == type.getElementType() ? element : thread.integer(element).differs(0));
  }
  thread.setElements(op, elements);
}

void loadBlock(Thread &thread, Value pointer, NVVM::MMALayout order, Registers &words) {
  auto block =
      LLVM::LLVMStructType::getLiteral(thread.getContext(), SmallVector<Type>(kBlockWords, thread.getI32Type()));
  Value loaded = NVVM::LdMatrixOp::create(thread, block, pointer, kBlockWords, order, getBlockShape(thread),
                                          NVVM::LdStMatrixEltType::B16);
  for (int64_t index = 0; index < kBlockWords; ++index)
    words.push_back(LLVM::ExtractValueOp::create(thread, loaded, index));
}

void readBlocks(Thread &thread, ReadOp op) {
  Registers words;
  forEachBand(thread, op.getBuffer(), op.getType(), [&](const Int &offset, int64_t blocks) {
    for (Value pointer : findBlocks(thread, op.getBuffer().getType(), offset, blocks))
      loadBlock(thread, pointer, NVVM::MMALayout::row, words);
  });
  thread.setRegisters(op.getResult(), words);
}

/// The swizzle repeats every 8 rows, so a few addresses serve all of a warp's columns.
void readTransposed(Thread &thread, ReadOp op) {
  BufferType type = op.getBuffer().getType();
  const Layout &layout = getLayout(op);
  bool packed = isPacked(op.getType());
  Int lane = thread.integer(thread.lane);
  Int row = packed ? lane % 8 + lane / kBlockSide * 8 : thread.getCoordinate(layout, 1);
  Int column = packed ? lane / 8 % 2 * 8 + thread.integer(thread.warp) * kBlockSide : thread.getCoordinate(layout, 0);
  Type stored = type.getElementType().isInteger(1) ? thread.getI8Type() : type.getElementType();
  DenseMap<std::pair<int64_t, int64_t>, Value> bases;
  Registers loaded;
  for (const Coordinate &at : getRegisterCoordinates(op.getType())) {
    if (packed && (at[0] % kBlockSide != 0 || at[1] % kBlockSide != 0))
      continue;
    Value &base = bases[{at[0], at[1] % 8}];
    if (!base)
      base = getSwizzledOffset(type, thread.constant(type.getShape()[0]), row + at[1] % 8, column + at[0]) +
             thread.scalar(op.getBuffer());
    Value pointer = thread.getSharedPointer(thread.integer(base) + at[1] / 8 * 8 * type.getSwizzle());
    if (packed) {
      loadBlock(thread, pointer, NVVM::MMALayout::col, loaded);
      continue;
    }
    Value element = LLVM::LoadOp::create(thread, stored, pointer);
    loaded.push_back(stored == type.getElementType() ? element : thread.integer(element).differs(0));
  }
  thread.setRegisters(op.getResult(), loaded);
}

void readMatrix(Thread &thread, ReadOp op) {
  if (op.getTransposed())
    readTransposed(thread, op);
  else
    (isPacked(op.getType()) ? readBlocks : readPairs)(thread, op);
  // TMA may fill the buffer again, once the warp has released it.
  thread.fenceAsyncProxy();
}

void writeMatrix(Thread &thread, WriteOp op) {
  Registers words = packWithZeros(thread, op.getValue(), {0, 1});
  ArrayRef<Value> rest = words;
  forEachBand(thread, op.getBuffer(), op.getValue().getType(), [&](const Int &offset, int64_t blocks) {
    emitStoreMatrix(thread, op.getBuffer().getType(), offset, rest.take_front(blocks * kBlockWords));
    rest = rest.drop_front(blocks * kBlockWords);
  });
}

/// The offset of each element, for a tensor in row-major order.
SmallVector<Int> findOffsets(Thread &thread, Value buffer, RankedTensorType tensor) {
  Layout order = Layout::rowMajor(tensor.getShape());
  int64_t bytes = cast<BufferType>(buffer.getType()).getElementBytes();
  Int mine = thread.scalar(buffer);
  for (const Digit &digit : order.getDigits(Level::Offset))
    mine = mine + thread.getCoordinate(getLayout(tensor), digit.axis) * (digit.weight * bytes);
  return llvm::map_to_vector(getRegisterCoordinates(tensor), [&](const Coordinate &coordinate) {
    return mine + order.locate(Level::Offset, coordinate) * bytes;
  });
}

void readElements(Thread &thread, ReadOp op) {
  Registers elements;
  for (auto [offset, inside] :
       llvm::zip(findOffsets(thread, op.getBuffer(), op.getType()), thread.findInside(op.getType())))
    elements.push_back(LLVM::LoadOp::create(
        thread, op.getType().getElementType(),
        thread.getSharedPointer(thread.integer(inside).select(offset, thread.scalar(op.getBuffer())))));
  thread.setElements(op, elements);
}

void writeElements(Thread &thread, WriteOp op) {
  RankedTensorType type = op.getValue().getType();
  for (auto [offset, value, owned] :
       llvm::zip(findOffsets(thread, op.getBuffer(), type), thread.getElements(op.getValue()), thread.findOwned(type)))
    emitStore(thread, "shared", thread.getSharedAddress(offset), value, owned);
}

void emitSend(Thread &thread, SendOp op) {
  for (auto [index, word] : llvm::enumerate(thread.getRegisters(op.getWords())))
    emitStore(thread, "shared",
              thread.getSharedAddress(thread.scalar(op.getBuffer()) + static_cast<int64_t>(4 * index)), word,
              thread.isLeader());
}

/// The shuffle shows ptxas that the words are uniform, and leaves no lane's load pending at the release.
void emitReceive(Thread &thread, ReceiveOp op) {
  for (auto [index, word] : llvm::enumerate(op.getWords())) {
    Value pointer = thread.getSharedPointer(thread.scalar(op.getBuffer()) + static_cast<int64_t>(4 * index));
    thread.setRegisters(word, thread.shuffle(NVVM::ShflKind::idx, LLVM::LoadOp::create(thread, word.getType(), pointer),
                                             thread.constant(0)));
  }
}
} // namespace

Registers lowering::packWithZeros(Thread &thread, Value matrix, ArrayRef<int> axes) {
  if (llvm::all_of(axes, [&](int axis) { return getLayout(matrix).getExtent(axis) == attn::getShape(matrix)[axis]; }))
    return thread.getRegisters(matrix);
  Value zero = thread.zero(getElementTypeOrSelf(matrix));
  Registers elements = thread.getElements(matrix);
  for (auto [element, inside] : llvm::zip(elements, thread.findInside(matrix.getType(), axes)))
    element = thread.createOrFold<arith::SelectOp>(inside, element, zero);
  return thread.pack(elements);
}

void lowering::emitStoreMatrix(Thread &thread, BufferType type, Int offset, ArrayRef<Value> words) {
  for (auto [index, pointer] : llvm::enumerate(findBlocks(thread, type, offset, std::ssize(words) / kBlockWords)))
    NVVM::StMatrixOp::create(thread, pointer, words.slice(index * kBlockWords, kBlockWords), NVVM::MMALayout::row,
                             getBlockShape(thread), NVVM::LdStMatrixEltType::B16);
}

/// Half a warp stores 32 bytes in each of 4 rows, which the swizzle would put on 16 banks. So odd rows take their
/// groups of 8 columns in another order.
void lowering::emitStorePairs(Thread &thread, BufferType type, Int offset, ArrayRef<Value> elements) {
  int64_t width = type.getSwizzle();
  Int lane = thread.integer(thread.lane);
  int64_t swapped = width == 128 ? 2 : 0;
  Int odd = lane / 4 % 2;
  Int first = swizzle(lane / 4 * width + lane % 4 * 8, width) ^ odd * (32 * swapped);
  Value isOdd = odd.differs(0);
  Value empty = LLVM::PoisonOp::create(thread, VectorType::get(2, thread.getF32Type()));
  for (int64_t index = 0; index < std::ssize(elements); index += 2) {
    Value pair = empty;
    for (int64_t half : {0, 1})
      pair = LLVM::InsertElementOp::create(
          thread, pair,
          thread.createOrFold<arith::SelectOp>(isOdd, elements[(index + half) ^ (4 * swapped)], elements[index + half]),
          thread.constant(half));
    int64_t step = type.getByteOffset({index / 2 % 2 * 8, index / 4 * 8});
    LLVM::StoreOp::create(thread, pair,
                          thread.getSharedPointer(offset + (first ^ step % width) + (step - step % width)));
  }
}

bool lowering::emitSharedAccess(Thread &thread, Operation *op) {
  auto define = [&](Value offset) { thread.setRegisters(op->getResults(), offset); };
  if (auto alloc = dyn_cast<AllocOp>(op))
    define(thread.constant(static_cast<int64_t>(alloc.getOffset().value_or(0))));
  else if (auto nth = dyn_cast<NthOp>(op))
    define(thread.scalar(nth.getIndex()) * nth.getType().getStride() + thread.scalar(nth.getFirst()));
  else if (auto read = dyn_cast<ReadOp>(op))
    (read.getBuffer().getType().getSwizzle() ? readMatrix : readElements)(thread, read);
  else if (auto write = dyn_cast<WriteOp>(op))
    (write.getBuffer().getType().getSwizzle() ? writeMatrix : writeElements)(thread, write);
  else if (auto send = dyn_cast<SendOp>(op))
    emitSend(thread, send);
  else if (auto receive = dyn_cast<ReceiveOp>(op))
    emitReceive(thread, receive);
  else
    return false;
  return true;
}

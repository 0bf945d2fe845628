//===- Fragments.cpp - A tensor's place in a swizzled buffer --------------===//

#include "compiler/Conversion/WarpToLLVM/Fragments.h"

#include "compiler/Conversion/WarpToLLVM/Box.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
constexpr int64_t kBlockWords = 4;

auto getBlockShape(Thread &thread) { return thread.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8); }

NVVM::MMALayout getOrder(const Access &access) {
  return access.kind == Access::Kind::Blocks ? NVVM::MMALayout::row : NVVM::MMALayout::col;
}

Fragments::Place splitOffset(Thread &thread, Value buffer) {
  if (std::optional<int64_t> known = getConstantIntValue(buffer))
    return {thread.getSharedAddress(thread.constant(0)), *known};
  if (auto sum = buffer.getDefiningOp<arith::AddIOp>())
    if (std::optional<int64_t> known = getConstantIntValue(sum.getRhs()))
      return {thread.getSharedAddress(sum.getLhs()), *known};
  return {thread.getSharedAddress(buffer), 0};
}
} // namespace

Fragments::Fragments(Thread &thread, Access access, const Int &buffer)
    : thread(thread), access(std::move(access)), buffer(splitOffset(thread, buffer)) {}

/// The swizzle repeats every 8 rows of a panel. Within those, a thread's and an instruction's coordinates have no bit
/// in common, so one XOR adds them. That fails only for the columns of 12 warps, which get an address for each band.
Fragments::Place Fragments::locate(int64_t instruction) {
  BufferType type = access.buffer;
  Coordinate start = access.getStart(instruction);
  if (!type.getSwizzle())
    return {buffer.address + thread.getCoordinate(access.pointers, 1) * type.getElementBytes(),
            buffer.offset + start[1] * type.getElementBytes()};
  int64_t band = llvm::isPowerOf2_64(access.layout.getSize(Level::Warp)) || access.layout.isWithinWarps(1)
                     ? 0
                     : start[1] / kMmaDepth * kMmaDepth;
  start[1] -= band;
  Value &base = bases[band];
  if (!base)
    base = buffer.address + getSwizzledOffset(type, thread.constant(type.getShape()[0]),
                                              thread.getCoordinate(access.pointers, 0),
                                              thread.getCoordinate(access.pointers, 1) + band);
  int64_t step = type.getByteOffset(start);
  int64_t within = step % (8 * type.getSwizzle());
  // The row's own bits need no register of their own, as the instruction adds them.
  int64_t row = within - within % type.getSwizzle();
  return {thread.integer(base) ^ (type.swizzle(within) ^ row), buffer.offset + step - within + row};
}

Value Fragments::getPointer(int64_t instruction) {
  Place place = locate(instruction);
  return thread.getSharedPointerAt(place.address, place.offset);
}

Registers Fragments::load(Value pointer) {
  Registers loaded;
  if (access.kind != Access::Kind::Elements) {
    auto block =
        LLVM::LLVMStructType::getLiteral(thread.getContext(), SmallVector<Type>(kBlockWords, thread.getI32Type()));
    Value words = NVVM::LdMatrixOp::create(thread, block, pointer, kBlockWords, getOrder(access), getBlockShape(thread),
                                           NVVM::LdStMatrixEltType::B16);
    for (int64_t index = 0; index < kBlockWords; ++index)
      loaded.push_back(LLVM::ExtractValueOp::create(thread, words, index));
    return loaded;
  }
  Type type = access.buffer.getElementType();
  Type stored = type.isInteger(1) ? thread.getI8Type() : type;
  Value run = LLVM::LoadOp::create(thread, VectorType::get(access.elements, stored), pointer);
  for (int64_t index = 0; index < access.elements; ++index) {
    Value element = LLVM::ExtractElementOp::create(thread, run, thread.constant(index));
    loaded.push_back(stored == type ? element : thread.integer(element).differs(0));
  }
  return loaded;
}

Registers Fragments::load(int64_t first, int64_t count) {
  Registers loaded;
  for (int64_t instruction : llvm::seq(first / access.elements, (first + count) / access.elements))
    loaded.append(load(getPointer(instruction)));
  return loaded;
}

void Fragments::store(ArrayRef<Value> registers) {
  int64_t each = std::ssize(registers) / access.countInstructions();
  for (int64_t instruction : llvm::seq(access.countInstructions())) {
    Value pointer = getPointer(instruction);
    ArrayRef<Value> values = registers.slice(instruction * each, each);
    if (access.kind == Access::Kind::Elements)
      LLVM::StoreOp::create(thread, thread.join(values), pointer);
    else
      NVVM::StMatrixOp::create(thread, pointer, values, getOrder(access), getBlockShape(thread),
                               NVVM::LdStMatrixEltType::B16);
  }
}

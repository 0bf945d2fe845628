//===- WarpMma.cpp - Dots as mma.sync -------------------------------------===//
//
// A dot goes by blocks of 16 x 16, of which a thread holds 8 elements. For 16-bit floats
// those are the fragments of m16n8k16 as they stand.
//
// m16n8k8 wants from lane 4 g + q the terms q and q + 4 of 8. It gets 2 q and 2 q + 1
// from both operands instead, which makes the same sum. So an accumulator is a left
// operand for TF32 too.
//
//===----------------------------------------------------------------------===//

#include "compiler/Conversion/WarpToLLVM/Fragments.h"

#include "llvm/Support/FormatVariadic.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
constexpr int64_t kBlockElements = 8;
/// An instruction gives half a block.
constexpr int64_t kSums = 4;

/// A thread's part of a block. An f32 is the sum of two TF32 numbers to 22 bits, and of three exactly.
struct Block {
  Registers high, low, rest;
};

/// An operand, in a buffer or in registers.
class Factor {
public:
  Factor(Thread &thread, MmaOp op, int operand, Layout layout) : layout(std::move(layout)) {
    if (Value value = op->getOperand(operand); isa<BufferType>(value.getType()))
      buffer.emplace(thread, getAccess(op, operand), thread.scalar(value));
    else
      held = padWithZeros(thread, value, 1 - operand);
  }

  Registers getBlock(int64_t row, int64_t column) {
    int64_t first = layout.locate(Level::Register, {row, column});
    if (buffer)
      return buffer->load(first, kBlockElements);
    int64_t packing = layout.getSize(Level::Register) / std::ssize(held);
    return Registers(ArrayRef(held).slice(first / packing, kBlockElements / packing));
  }

private:
  Layout layout;
  std::optional<Fragments> buffer;
  Registers held;
};

class Dot {
public:
  Dot(Thread &thread, MmaOp op) : thread(thread), op(op), element(op.getElementType()) {}

  Registers emit() {
    const Layout &layout = getLayout(op);
    auto depth = static_cast<int64_t>(op.getDepth());
    Factor left(thread, op, 0, layout.getLeftOperand(depth));
    Factor right(thread, op, 1, layout.getRightOperand(depth));

    Registers sums = op.getAccumulator() ? thread.getRegisters(op.getAccumulator())
                                         : Registers(layout.getSize(Level::Register), thread.zero(thread.getF32Type()));
    std::array<SetVector<int64_t>, 2> corners;
    for (int64_t first = 0; first < std::ssize(sums); first += kBlockElements)
      for (auto [axis, corner] : llvm::zip(corners, layout.apply(Level::Register, first)))
        axis.insert(corner);
    for (int64_t step = 0; step < depth; step += kMmaDepth) {
      auto lefts = llvm::map_to_vector(corners[0], [&](int64_t row) { return split(left.getBlock(row, step)); });
      for (int64_t column : corners[1]) {
        Block rhs = split(right.getBlock(step, column));
        for (auto [row, lhs] : llvm::zip(corners[0], lefts))
          for (int64_t half : {0, 1})
            accumulate(MutableArrayRef(sums).slice(layout.locate(Level::Register, {row, column + 8 * half}), kSums),
                       lhs, rhs, half, step == 0 && !op.getAccumulator());
      }
    }
    return sums;
  }

private:
  /// The instruction ignores what TF32 lacks of the low part. That part also keeps a NaN, which the rounding may lose.
  Block split(const Registers &loaded) {
    if (!element.isF32())
      return {loaded};
    Block block;
    auto toBits = [&](Value real) {
      return thread.integer(arith::BitcastOp::create(thread, thread.getI32Type(), real));
    };
    auto toReal = [&](Value bits) -> Value { return arith::BitcastOp::create(thread, element, bits); };
    auto subtract = [&](Value real, Value bits) { return toBits(arith::SubFOp::create(thread, real, toReal(bits))); };
    auto kept = static_cast<int32_t>(attn::kTf32Bits);
    for (Value value : loaded) {
      if (op.getTf32()) {
        block.high.append(
            thread.assemble("cvt.rna.tf32.f32 $0, $1;", thread.getI32Type(), value, Thread::Effects::None));
        continue;
      }
      Int high = (toBits(value) + int64_t{attn::kHalfTf32Unit}) & kept;
      block.high.push_back(high);
      block.low.push_back(subtract(value, high));
      if (op.getFewTerms())
        block.rest.push_back(subtract(toReal(block.low.back()), thread.integer(block.low.back()) & kept));
    }
    return block;
  }

  /// Adds to the left or right half of a block.
  void accumulate(MutableArrayRef<Value> sums, const Block &lhs, const Block &rhs, int64_t half, bool fresh) {
    if (!element.isF32())
      return issue(sums, lhs.high, ArrayRef(rhs.high).slice(2 * half, 2));
    auto multiply = [&](MutableArrayRef<Value> into, ArrayRef<Value> a, ArrayRef<Value> b) {
      for (int64_t part = 0; part < (op.getFewTerms() ? kSums : kBlockElements); part += kSums)
        issue(into, {a[part], a[part + 2], a[part + 1], a[part + 3]}, b.slice(4 * half + part / 2, 2));
    };
    if (op.getTf32())
      return multiply(sums, lhs.high, rhs.high);
    // Tensor cores round their sums towards zero, which over a long chain loses more than f32 may.
    Registers partial(kSums, thread.zero(element));
    multiply(partial, lhs.low, rhs.high);
    multiply(partial, lhs.high, rhs.low);
    if (op.getFewTerms()) {
      // So few errors do not average out, and there is time for all the products that matter.
      multiply(partial, lhs.low, rhs.low);
      multiply(partial, lhs.rest, rhs.high);
      multiply(partial, lhs.high, rhs.rest);
      add(sums, std::exchange(partial, Registers(kSums, thread.zero(element))), std::exchange(fresh, false));
    }
    multiply(partial, lhs.high, rhs.high);
    add(sums, partial, fresh);
  }

  void add(MutableArrayRef<Value> sums, ArrayRef<Value> partial, bool fresh) {
    for (auto [sum, term] : llvm::zip(sums, partial))
      sum = fresh ? term : arith::AddFOp::create(thread, sum, term);
  }

  void issue(MutableArrayRef<Value> sums, ArrayRef<Value> lhs, ArrayRef<Value> rhs) {
    auto inputs = llvm::to_vector(llvm::concat<const Value>(lhs, rhs, ArrayRef<Value>(sums)));
    std::string text = llvm::formatv("mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32 ", element.isF32() ? 8 : 16,
                                     element.isF32() ? "tf32" : attn::getTypeName(element));
    llvm::copy(thread.assemble(text + "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};",
                               SmallVector<Type>(kSums, thread.getF32Type()), SmallVector<Value>(inputs)),
               sums.begin());
  }

  Thread &thread;
  MmaOp op;
  Type element;
};
} // namespace

bool lowering::emitWarpMma(Thread &thread, Operation *op) {
  auto mma = dyn_cast<MmaOp>(op);
  if (!mma || !mma.getByWarp())
    return false;
  thread.setRegisters(op->getResults(), Dot(thread, mma).emit());
  return true;
}

//===- Thread.h - The program of one thread, as it is being built -*- C++ -*-===//
//
// Each value of a role becomes a list of registers: a tensor has one for each index
// of its layout's register level (or for each two, if it is packed), and a scalar
// has one. A buffer or a row of barriers is an i32 offset into shared memory.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_CONVERSION_WARPTOLLVM_THREAD_H
#define ATTNC_COMPILER_CONVERSION_WARPTOLLVM_THREAD_H

#include "compiler/Conversion/WarpToLLVM/Parameters.h"
#include "dialects/Attn/Scalar.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace attnc::lowering {

using Registers = SmallVector<Value>;

constexpr StringLiteral kSharedSymbol = "attnc_shared";

class Mailbox;

class Thread : public ImplicitLocOpBuilder {
public:
  /// `counterOffset` is the place in the workspace of this stage's counter of work items.
  Thread(LLVM::LLVMFuncOp function, int64_t counterOffset);

  /// Emits the ops of a block, and gives the registers of its terminator's operands.
  Registers emit(Block &block);
  void emit(Operation *op);

  Registers getRegisters(ValueRange values) const;
  /// Deals `flat` out among `values`.
  void setRegisters(ValueRange values, ValueRange flat);
  SmallVector<Type> getRegisterTypes(TypeRange types);
  /// One value for each element, however they are packed.
  Registers getElements(Value value);
  void setElements(Value value, ArrayRef<Value> elements);
  /// Two 16-bit elements to each i32.
  Registers pack(ArrayRef<Value> elements);
  /// One vector of them all.
  Value join(ArrayRef<Value> elements);

  Int scalar(Value value) { return integer(getRegisters(value).front()); }
  Int integer(Value emitted) { return {*this, getLoc(), emitted}; }
  Int constant(int64_t number, unsigned width = 32) { return {*this, getLoc(), number, width}; }
  Value zero(Type type) { return arith::ConstantOp::create(*this, getZeroAttr(type)); }
  Int getHostValue(Attribute expression);

  /// The lane's and the warp's share of each element's coordinate along an axis.
  Int getCoordinate(const warp::Layout &layout, int axis);
  /// For each element, whether it lies within the tensor along `axes`, and not in its layout's padding.
  Registers findInside(Type tensor, ArrayRef<int> axes);
  Registers findInside(Type tensor);
  /// Whether this thread is the first of those that hold the same elements.
  Int isFirstHolder(const warp::Layout &layout);
  /// For each element, whether it is inside and this thread is its first holder.
  Registers findOwned(Type type);

  Value getSharedPointer(Value offset);
  /// The same place as an i32, which is how PTX and wgmma descriptors take it.
  Int getSharedAddress(Value offset);
  /// From such an address, and a constant that is to stay in the instruction.
  Value getSharedPointerAt(Value address, int64_t offset);

  /// 0 <= index < extent, for i64 values and the extent of an array.
  Int isBelow(const Int &index, const Int &extent);
  /// Whether TMA can describe an array in this launch. Its rows are then contiguous and aligned, as cp.async needs.
  Value isDescribable(Value array);
  bool isByWarp() { return role.getParentOp().getSchedule().getWarpMma(); }

  /// This block's rank in its cluster, and that of the block with which it shares loads, which may be itself.
  Int getRank();
  Int getPartner();

  /// Under any other test for one lane, ptxas wraps each TMA copy in a loop.
  void inOneLane(function_ref<void()> body) { when(NVVM::ElectSyncOp::create(*this, getI1Type(), Value()), body); }
  /// True in the first of the threads that run this role.
  Value isLeader();
  void syncNamed(Value barrier, int64_t warps);

  Value shuffle(NVVM::ShflKind kind, Value value, Value from);
  void syncWarp();
  /// Orders this thread's accesses to shared memory with those of TMA and wgmma.
  void fenceAsyncProxy();
  void when(Value condition, function_ref<void()> body, function_ref<void()> otherwise = {});

  /// A loop that stays rolled.
  void repeat(Value first, Value stop, int64_t step, function_ref<void(Int)> body);

  /// An i32 of this thread's own, which starts at 0.
  Value createVariable();
  /// Gives a variable's value, and steps it modulo `period`.
  Int advance(Value variable, int64_t period);

  enum class Effects : uint8_t { None, Some };
  /// Inline PTX, in which $0 and on are the results and then the inputs. With `tied`, the first inputs are read
  /// and written in the results' registers.
  Registers assemble(const Twine &text, TypeRange results, ValueRange inputs, Effects effects = Effects::Some,
                     bool tied = false);
  /// Makes values exist at this point of the program, after `text`.
  Registers pin(ValueRange values, const Twine &text = "");

  Parameters parameters;
  int64_t counterOffset;
  warp::RoleOp role;
  /// Of the role being emitted, if it loads by TMA.
  Mailbox *mailbox = nullptr;
  /// The warp's number within its role, and the lane's within its warp.
  Value warp, lane;
  /// Two variables for each table of pages: the end of the 32 entries that the warp holds, and this lane's.
  struct KeptEntries {
    attn::PagedOp paged;
    Value end, own;
  };
  SmallVector<KeptEntries> keptEntries;

private:
  DenseMap<Value, Registers> registers;
  Value shared;
};

/// The register-level share of the coordinate of each of a tensor's elements.
SmallVector<warp::Coordinate> getRegisterCoordinates(Type tensor);

// Each of these emits the ops of one concept, and gives false for any other op.
bool emitBarrier(Thread &thread, Operation *op);
bool emitControl(Thread &thread, Operation *op);
bool emitCopy(Thread &thread, Operation *op);
bool emitElementwise(Thread &thread, Operation *op);
bool emitFetch(Thread &thread, Operation *op);
bool emitGlobalAccess(Thread &thread, Operation *op);
bool emitPut(Thread &thread, Operation *op);
bool emitRandom(Thread &thread, Operation *op);
bool emitShape(Thread &thread, Operation *op);
bool emitSharedAccess(Thread &thread, Operation *op);
bool emitWarpMma(Thread &thread, Operation *op);
bool emitWgmma(Thread &thread, Operation *op);

/// Gives false unless one instruction can apply this elementwise op to both halves of a register.
bool emitOnPairs(Thread &thread, Operation *op);

// These take the offsets of mbarriers.
void emitInit(Thread &thread, ArrayRef<int64_t> barriers, int64_t arrivals);
void emitArrive(Thread &thread, Value barrier, Value condition, uint64_t bytes = 0);
/// Counts bytes as a TMA copy does when it lands.
void emitCompletion(Thread &thread, Value barrier, Value bytes, Value condition);
void emitWait(Thread &thread, Value barrier, Value parity);

/// Loads from global memory if `condition` holds, and otherwise gives zero.
Value emitLoad(Thread &thread, Type type, Value address, Value condition, Thread::Effects effects);

/// Stores `value` at `address` in the state space `space`, if `condition` holds.
void emitStore(Thread &thread, StringRef space, Value address, Value value, Value condition);

/// Stores to global memory, or updates it atomically.
void emitUpdate(Thread &thread, attn::Update update, Value address, Value value, Value condition);

/// Writes a warp's 16 rows of an f32 accumulator to a swizzled buffer, from `offset` on.
void storePairs(Thread &thread, warp::BufferType type, const Int &offset, ArrayRef<Value> elements);

/// A matrix's registers, with zeros in the padding of `axes`.
Registers padWithZeros(Thread &thread, Value matrix, ArrayRef<int> axes);

} // namespace attnc::lowering

#endif // ATTNC_COMPILER_CONVERSION_WARPTOLLVM_THREAD_H

//===- GlobalMemory.cpp - Gathers and scatters ----------------------------===//

#include "compiler/Analysis/Signature.h"
#include "compiler/Conversion/WarpToLLVM/Thread.h"

#include "llvm/Support/FormatVariadic.h"

using namespace attnc;
using namespace attnc::lowering;

namespace {
struct Place {
  Value address, valid;
};

unsigned getStoredBits(Type element) { return std::max(element.getIntOrFloatBitWidth(), 8U); }

/// PTX has no registers of 8 bits.
IntegerType getRegisterType(Type element) {
  return IntegerType::get(element.getContext(), std::max(getStoredBits(element), 16U));
}

/// An index that is in range fits 32 bits, and the product with those takes fewer instructions.
Int truncate(const Int &index) { return index & int64_t{UINT32_MAX}; }

/// Sums the axes' terms from left to right, so that elements in one row share all but the last step.
template <typename Op> SmallVector<Place> findPlaces(Thread &thread, Op op) {
  attn::ArrayType array = op.getArray().getType();
  Registers mask = thread.getElements(op.getMask());
  SmallVector<Place> places(mask.size(), {thread.parameters.getAddress(op.getArray()), thread.constant(1, 1)});
  for (auto [axis, subscript] : llvm::enumerate(op.getIndices())) {
    Int stride = thread.integer(thread.parameters.getStride(op.getArray(), axis)) *
                 int64_t{getStoredBits(array.getElementType()) / 8};
    Int extent = thread.getHostValue(array.getExtent(axis));
    Registers indices = thread.getElements(subscript);
    DenseMap<Value, Place> terms;
    DenseMap<std::pair<Value, Value>, Place> sums;
    for (auto [element, place] : llvm::enumerate(places)) {
      Int index = thread.integer(indices[element % indices.size()]);
      Place &term = terms[index];
      if (!term.address)
        term = {truncate(index) * stride, thread.isBelow(index, extent)};
      Place &sum = sums[{place.valid, term.valid}];
      if (!sum.address)
        sum = {thread.integer(place.address) + term.address, arith::AndIOp::create(thread, term.valid, place.valid)};
      place = sum;
    }
  }
  DenseMap<std::pair<Value, Value>, Value> masked;
  for (auto [place, wanted] : llvm::zip(places, mask)) {
    Value &valid = masked[{place.valid, wanted}];
    if (!valid)
      valid = arith::AndIOp::create(thread, place.valid, wanted);
    place.valid = valid;
  }
  return places;
}

void emitGather(Thread &thread, attn::GatherOp op) {
  Type element = getElementTypeOrSelf(op.getType());
  bool written = findWrittenArrays(op->getParentOfType<warp::StageOp>()).contains(attn::getArrayName(op.getArray()));
  DenseMap<Value, Value> loaded;
  Registers elements;
  for (auto [address, valid] : findPlaces(thread, op)) {
    Value &value = loaded[valid];
    if (!value)
      value = emitLoad(thread, element, address, valid, written ? Thread::Effects::Some : Thread::Effects::None);
    elements.push_back(value);
  }
  thread.setElements(op, elements);
}

/// Atomic additions to one address take turns. So a thread first sums each run of its elements that share an address,
/// and a warp sums its lanes' last runs if they all do. Far from the diagonal, a clamped distance then costs a warp
/// one.
void addInRuns(Thread &thread, attn::ScatterOp op, ArrayRef<Place> places, ArrayRef<Value> owned) {
  Type type = getElementTypeOrSelf(op.getValue());
  Value zero = thread.zero(type);
  auto add = [&](Value lhs, Value rhs) -> Value {
    return type.isF32() ? arith::AddFOp::create(thread, lhs, rhs) : Value(thread.integer(lhs) + rhs);
  };
  auto select = [&](Value condition, Value yes, Value no) {
    return thread.createOrFold<arith::SelectOp>(condition, yes, no);
  };
  auto indices = llvm::map_to_vector(op.getIndices(), [&](Value index) { return thread.getElements(index); });
  Value sum;
  for (auto [element, value] : llvm::enumerate(thread.getElements(op.getValue()))) {
    // A sum that is not zero has a term in range, and only such a sum is added.
    Value term = select(thread.integer(places[element].valid) & owned[element], value, zero);
    if (sum) {
      Int same = thread.constant(1, 1);
      for (const Registers &index : indices)
        same = thread.integer(index[element % index.size()]).equals(index[(element - 1) % index.size()]) & same;
      emitUpdate(thread, attn::Update::Add, places[element - 1].address, sum, ~same);
      term = add(term, select(same, sum, zero));
    }
    sum = term;
  }
  Int address = thread.integer(places.back().address);
  Value agreed = NVVM::VoteSyncOp::create(
      thread, thread.getI1Type(), thread.constant(-1),
      address.equals(thread.shuffle(NVVM::ShflKind::idx, address, thread.constant(0))), NVVM::VoteSyncKind::all);
  Value total = sum;
  for (int64_t bit = 1; bit < warp::kWarpLanes; bit *= 2)
    total = add(total, thread.shuffle(NVVM::ShflKind::bfly, total, thread.constant(bit)));
  emitUpdate(thread, attn::Update::Add, address, select(agreed, total, sum),
             ~thread.integer(agreed) | thread.integer(thread.lane).equals(0));
}

/// Whether an index is computed for each element of a matrix, so that many may well be equal.
bool variesFreely(Value index) { return attn::getShape(index).size() > 1 && !index.getDefiningOp<attn::BroadcastOp>(); }

void emitScatter(Thread &thread, attn::ScatterOp op) {
  SmallVector<Place> places = findPlaces(thread, op);
  Registers owned = thread.findOwned(op.getValue().getType());
  if (op.getUpdate() == attn::Update::Add && llvm::any_of(op.getIndices(), variesFreely))
    return addInRuns(thread, op, places, owned);
  for (auto [place, value, mine] : llvm::zip(places, thread.getElements(op.getValue()), owned))
    emitUpdate(thread, op.getUpdate(), place.address, value, thread.integer(place.valid) & mine);
}
} // namespace

Value lowering::emitLoad(Thread &thread, Type type, Value address, Value condition, Thread::Effects effects) {
  IntegerType held = getRegisterType(type);
  Int bits = thread.integer(thread.assemble(
      llvm::formatv("mov.b{0} $0, 0; @$2 ld.global.u{1} $0, [$1];", held.getWidth(), getStoredBits(type)), held,
      {address, condition}, effects)[0]);
  return type.isInteger(1) ? Value(bits.differs(0))
                           : thread.createOrFold<arith::BitcastOp>(type, bits.to(type.getIntOrFloatBitWidth()));
}

void lowering::emitStore(Thread &thread, StringRef space, Value address, Value value, Value condition) {
  Type element = value.getType();
  Value bits = thread.createOrFold<arith::BitcastOp>(thread.getIntegerType(element.getIntOrFloatBitWidth()), value);
  thread.assemble(llvm::formatv("@$2 st.{0}.u{1} [$0], $1;", space, getStoredBits(element)), {},
                  {address, thread.integer(bits).to(getRegisterType(element).getWidth()), condition});
}

void lowering::emitUpdate(Thread &thread, attn::Update update, Value address, Value value, Value condition) {
  if (update == attn::Update::Replace)
    return emitStore(thread, "global", address, value, condition);
  Type type = value.getType();
  // Most of a masked gradient is zero.
  if (update == attn::Update::Add) {
    Value zero = thread.zero(type);
    condition = thread.integer(condition) &
                (type.isF32() ? Value(arith::CmpFOp::create(thread, arith::CmpFPredicate::UNE, value, zero))
                              : Value(thread.integer(value).differs(zero)));
  }
  StringRef kind = update == attn::Update::Max ? "max.s" : "add.u";
  thread.assemble(llvm::formatv("@$2 red.relaxed.gpu.global.{0}{1} [$0], $1;", type.isF32() ? "add.f" : kind,
                                type.getIntOrFloatBitWidth()),
                  {}, {address, value, condition});
}

bool lowering::emitGlobalAccess(Thread &thread, Operation *op) {
  if (auto gather = dyn_cast<attn::GatherOp>(op))
    emitGather(thread, gather);
  else if (auto scatter = dyn_cast<attn::ScatterOp>(op))
    emitScatter(thread, scatter);
  return isa<attn::GatherOp, attn::ScatterOp>(op);
}

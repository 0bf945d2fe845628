//===- Thread.cpp - The program of one thread, as it is being built -------===//

#include "compiler/Conversion/WarpToLLVM/Thread.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
constexpr unsigned kSharedSpace = 3;

size_t countValues(Type type) {
  if (isa<attn::ArrayType, attn::TileType>(type))
    return 0;
  return isa<TensorType>(type) ? getLayout(type).getSize(Level::Register) / (isPacked(type) ? 2 : 1) : 1;
}

StringRef getConstraint(Type type) {
  unsigned width = type.getIntOrFloatBitWidth();
  if (width == 32)
    return type.isF32() ? "f" : "r";
  if (width == 1)
    return "b";
  return width == 64 ? "l" : "h";
}
} // namespace

Thread::Thread(LLVM::LLVMFuncOp function, int64_t counterOffset)
    : ImplicitLocOpBuilder(function.getLoc(), function.getContext()), parameters(function),
      counterOffset(counterOffset) {
  createBlock(&function.getBody());
  shared = LLVM::AddressOfOp::create(*this, getType<LLVM::LLVMPointerType>(kSharedSpace), kSharedSymbol);
}

Registers Thread::emit(Block &block) {
  for (Operation &op : block) {
    setLoc(op.getLoc());
    if (op.hasTrait<OpTrait::IsTerminator>())
      return getRegisters(op.getOperands());
    emit(&op);
  }
  return {};
}

void Thread::emit(Operation *op) {
  for (auto *emitter : {emitElementwise, emitShape, emitRandom, emitControl, emitGlobalAccess, emitSharedAccess,
                        emitWarpMma, emitWgmma, emitCopy, emitFetch, emitPut, emitBarrier})
    if (emitter(*this, op))
      return;
  // The conversion that follows reports it.
  setRegisters(
      op->getResults(),
      create(getLoc(), op->getName().getIdentifier(), {}, getRegisterTypes(op->getResultTypes()))->getResults());
}

Registers Thread::getRegisters(ValueRange values) const {
  Registers flat;
  for (Value value : values)
    flat.append(registers.at(value));
  return flat;
}

void Thread::setRegisters(ValueRange values, ValueRange flat) {
  for (Value value : values) {
    size_t count = countValues(value.getType());
    registers[value] = flat.take_front(count);
    flat = flat.drop_front(count);
  }
}

SmallVector<Type> Thread::getRegisterTypes(TypeRange types) {
  SmallVector<Type> flat;
  for (Type type : types)
    flat.append(countValues(type), isPacked(type) || isa<BufferType>(type) ? getI32Type() : getElementTypeOrSelf(type));
  return flat;
}

Registers Thread::getElements(Value value) {
  if (!isPacked(value.getType()))
    return getRegisters(value);
  std::array<Value, 2> halves{constant(0), constant(1)};
  DenseMap<Value, std::array<Value, 2>> unpacked;
  Registers elements;
  for (Value word : getRegisters(value)) {
    auto &pair = unpacked[word];
    if (!pair[0]) {
      Value vector = LLVM::BitcastOp::create(*this, VectorType::get(2, getElementTypeOrSelf(value)), word);
      for (auto [element, half] : llvm::zip(pair, halves))
        element = LLVM::ExtractElementOp::create(*this, vector, half);
    }
    llvm::append_range(elements, pair);
  }
  return elements;
}

Value Thread::join(ArrayRef<Value> elements) {
  Value vector = LLVM::PoisonOp::create(*this, VectorType::get(std::ssize(elements), elements[0].getType()));
  for (auto [index, element] : llvm::zip(llvm::seq(std::ssize(elements)), elements))
    vector = LLVM::InsertElementOp::create(*this, vector, element, constant(index));
  return vector;
}

Registers Thread::pack(ArrayRef<Value> elements) {
  DenseMap<std::pair<Value, Value>, Value> packed;
  Registers words;
  for (; !elements.empty(); elements = elements.drop_front(2)) {
    Value &word = packed[{elements[0], elements[1]}];
    if (!word)
      word = LLVM::BitcastOp::create(*this, getI32Type(), join(elements.take_front(2)));
    words.push_back(word);
  }
  return words;
}

void Thread::setElements(Value value, ArrayRef<Value> elements) {
  registers[value] = isPacked(value.getType()) ? pack(elements) : Registers(elements);
}

Int Thread::getHostValue(Attribute expression) {
  auto number = dyn_cast<IntegerAttr>(expression);
  return number ? constant(number.getInt(), 64) : integer(parameters.getInteger(expression));
}

Int Thread::getCoordinate(const Layout &layout, int axis) {
  Int sum = constant(0);
  for (const Digit &digit : layout.getDigitsAlong(axis)) {
    if (digit.level == Level::Register)
      continue;
    Int index = integer(digit.level == Level::Lane ? lane : warp) / digit.weight;
    bool highest = digit.weight * digit.size == layout.getSize(digit.level);
    sum = sum + (highest ? index : index % digit.size) * digit.stride;
  }
  return sum;
}

SmallVector<Coordinate> lowering::getRegisterCoordinates(Type tensor) {
  if (!isa<TensorType>(tensor))
    return {Coordinate()};
  const Layout &layout = getLayout(tensor);
  return llvm::map_to_vector(llvm::seq(layout.getSize(Level::Register)),
                             [&](int64_t index) { return layout.apply(Level::Register, index); });
}

Registers Thread::findInside(Type tensor, ArrayRef<int> axes) {
  SmallVector<Coordinate> coordinates = getRegisterCoordinates(tensor);
  Registers inside(coordinates.size(), constant(1, 1));
  for (int axis : axes) {
    const Layout &layout = getLayout(tensor);
    int64_t size = attn::getShape(tensor)[axis];
    // How far the last thread's elements lie beyond the first thread's.
    int64_t reach = layout.getExtent(axis) - 1 - coordinates.back()[axis];
    if (layout.getExtent(axis) == size)
      continue;
    Int mine = getCoordinate(layout, axis);
    for (auto [flag, coordinate] : llvm::zip(inside, coordinates))
      if (coordinate[axis] + reach >= size)
        flag = (mine < size - coordinate[axis]) & flag;
  }
  return inside;
}

Registers Thread::findInside(Type tensor) {
  return findInside(tensor, llvm::to_vector(llvm::seq(static_cast<int>(attn::getShape(tensor).size()))));
}

Int Thread::isFirstHolder(const Layout &layout) {
  Int first = constant(1, 1);
  for (const Digit &digit : layout.getDigitsAlong(Mode::kCopies))
    first = (integer(digit.level == Level::Lane ? lane : warp) / digit.weight % digit.size).equals(0) & first;
  return first;
}

Registers Thread::findOwned(Type type) {
  if (!isa<TensorType>(type))
    return {isLeader()};
  Int first = isFirstHolder(getLayout(type));
  return llvm::map_to_vector(findInside(type), [&](Value inside) -> Value { return first & inside; });
}

Value Thread::getSharedPointer(Value offset) {
  return LLVM::GEPOp::create(*this, shared.getType(), getI8Type(), shared, offset);
}

Int Thread::getSharedAddress(Value offset) {
  return integer(LLVM::PtrToIntOp::create(*this, getI32Type(), shared)) + offset;
}

Value Thread::getSharedPointerAt(Value address, int64_t offset) {
  return LLVM::GEPOp::create(*this, shared.getType(), getI8Type(),
                             LLVM::IntToPtrOp::create(*this, shared.getType(), address), Value(constant(offset)));
}

Int Thread::isBelow(const Int &index, const Int &extent) {
  auto widened = Value(index).getDefiningOp<arith::ExtSIOp>();
  return widened ? integer(widened.getIn()).to(32).within(extent.to(32)) : index.within(extent);
}

Value Thread::isDescribable(Value array) { return integer(parameters.getDescribable(array)).to(32).differs(0); }

Int Thread::getRank() { return integer(NVVM::ClusterId::create(*this, getI32Type())); }

Int Thread::getPartner() { return getRank() ^ getHostValue(role.getParentOp().getPairedAttr()).to(32); }

Value Thread::isLeader() { return (integer(warp) | lane).equals(0); }

void Thread::syncNamed(Value barrier, int64_t warps) {
  NVVM::BarrierOp::create(*this, Type(), barrier, constant(warps * kWarpLanes), nullptr, Value());
}

void Thread::repeat(Value first, Value stop, int64_t step, function_ref<void(Int)> body) {
  // The pragma counts only at the very head of a loop, so the test goes to its foot.
  when(integer(first) < stop, [&] {
    auto emitBody = [&](OpBuilder &, Location, ValueRange index) {
      assemble(R"(.pragma "nounroll";)", {}, {});
      body(integer(index[0]));
      Int next = integer(index[0]) + step;
      scf::ConditionOp::create(*this, next < stop, Value(next));
    };
    scf::WhileOp::create(*this, first.getType(), first, emitBody,
                         [&](OpBuilder &, Location, ValueRange next) { scf::YieldOp::create(*this, next); });
  });
}

Value Thread::createVariable() {
  // An alloca is promoted to a register only if it is in the first block.
  InsertionGuard guard(*this);
  setInsertionPointAfterValue(shared);
  Value variable = LLVM::AllocaOp::create(*this, getType<LLVM::LLVMPointerType>(), getI32Type(), constant(1));
  LLVM::StoreOp::create(*this, constant(0), variable);
  return variable;
}

Int Thread::advance(Value variable, int64_t period) {
  Int value = integer(LLVM::LoadOp::create(*this, getI32Type(), variable));
  Int next = value + 1;
  LLVM::StoreOp::create(*this, llvm::isPowerOf2_64(period) ? next % period : next.differs(period).select(next, 0),
                        variable);
  return value;
}

Value Thread::shuffle(NVVM::ShflKind kind, Value value, Value from) {
  if (value.getType().isInteger(64)) {
    auto half = [&](const Int &bits) { return integer(shuffle(kind, bits.to(32), from)).to(64); };
    Int high = half(integer(value) >> 32) << 32;
    return high | (half(integer(value)) & int64_t{UINT32_MAX});
  }
  if (unsigned width = value.getType().getIntOrFloatBitWidth(); width < 32) {
    Value word = integer(createOrFold<arith::BitcastOp>(getIntegerType(width), value)).to(32);
    return createOrFold<arith::BitcastOp>(value.getType(), integer(shuffle(kind, word, from)).to(width));
  }
  return NVVM::ShflOp::create(*this, value.getType(), constant(-1), value, from, constant(kWarpLanes - 1), kind,
                              UnitAttr());
}

void Thread::syncWarp() { NVVM::SyncWarpOp::create(*this, constant(-1)); }

void Thread::fenceAsyncProxy() {
  NVVM::FenceProxyOp::create(*this, NVVM::ProxyKind::async_shared,
                             getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

void Thread::when(Value condition, function_ref<void()> body, function_ref<void()> otherwise) {
  if (matchPattern(condition, m_One()))
    return body();
  if (matchPattern(condition, m_Zero()) && !otherwise)
    return;
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/static_cast<bool>(otherwise));
  setInsertionPointToStart(branch.thenBlock());
  body();
  if (otherwise) {
    setInsertionPointToStart(branch.elseBlock());
    otherwise();
  }
  setInsertionPointAfter(branch);
}

Registers Thread::assemble(const Twine &text, TypeRange results, ValueRange inputs, Effects effects, bool tied) {
  SmallVector<std::string> constraints;
  for (Type type : results)
    constraints.push_back(("=" + getConstraint(type)).str());
  for (auto [index, input] : llvm::enumerate(inputs))
    constraints.push_back(tied && index < results.size() ? std::to_string(index)
                                                         : getConstraint(input.getType()).str());
  if (effects == Effects::Some)
    constraints.emplace_back("~{memory}");
  SmallVector<Type> types(results);
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(getContext(), types)};
  auto op = LLVM::InlineAsmOp::create(
      *this, types, inputs, text.str(), llvm::join(constraints, ","), effects == Effects::Some,
      /*is_align_stack=*/false, LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  if (results.size() <= 1)
    return op->getResults();
  return llvm::map_to_vector(llvm::seq(std::ssize(results)), [&](int64_t index) -> Value {
    return LLVM::ExtractValueOp::create(*this, op.getRes(), index);
  });
}

Registers Thread::pin(ValueRange values, const Twine &text) {
  return assemble(text, values.getTypes(), values, Effects::Some, /*tied=*/true);
}

//===- Emitter.cpp - Types and broadcasting -------------------------------===//

#include "compiler/Frontend/Emitter.h"

#include "compiler/Frontend/References.h"

using namespace attnc;
using namespace attnc::frontend;

void Emitter::spend(int64_t count) {
  if ((counter.steps += count) > kMaxSteps)
    fail("this is too large: it unrolls to more than " + Twine(kMaxSteps) + " expressions");
  if (counter.ops > kMaxOps)
    fail("this is too large: it unrolls to more than " + Twine(kMaxOps) + " operations");
}

void Emitter::checkSize(ArrayRef<int64_t> shape) const {
  if (shape.size() > kMaxTileRank)
    fail("a tile has at most " + Twine(kMaxTileRank) + " axes");
  int64_t elements = 1;
  for (int64_t size : shape) {
    if (size < 1)
      fail("the sizes of a tile must be positive, but are " + spell(shape));
    elements *= std::min(size, kMaxTileElements + 1);
    if (elements > kMaxTileElements)
      fail("a tile of shape " + spell(shape) + " cannot fit in registers or shared memory");
  }
}

SmallVector<int64_t> Emitter::toShape(const Object &object) const {
  SmallVector<int64_t> shape;
  for (const Object &size : object.is<Tuple>() ? object.get<Tuple>() : Tuple{object})
    shape.push_back(expect<int64_t>(size, "a size that is known at compile time"));
  checkSize(shape);
  return shape;
}

Value Emitter::toValue(const Object &object) {
  if (const auto *flag = object.as<bool>())
    return createInteger(*this, getLoc(), getI1Type(), *flag);
  if (const auto *number = object.as<int64_t>())
    return integer(*number);
  if (const auto *number = object.as<double>())
    return createFloat(*this, getLoc(), getF32Type(), *number);
  if (const auto *tile = object.as<Tile>())
    return createPositions(*this, getLoc(), tile->start, tile->size);
  if (const auto *reference = object.as<Reference>())
    return emitLoad(*this, *reference);
  return expect<Value>(object, "a number or a tile");
}

Int Emitter::toIndex(const Object &object, const Twine &what) {
  Value value = object.isData() ? toValue(object) : Value();
  if (!value || !value.getType().isInteger())
    fail(what + " must be an integer, but is " + object.describe());
  return integer(value).to(64);
}

Value Emitter::toBool(const Object &object) { return convert(object, getI1Type()); }

std::optional<bool> Emitter::getTruth(const Object &object) const {
  if (object.is<Reference>())
    fail(object.describe() + " has no truth value; test an optional tensor with `is None`");
  if (object.is<Value, Tile>())
    return std::nullopt;
  if (const auto *number = object.as<double>())
    return *number != 0;
  if (const auto *flag = object.as<bool>())
    return *flag;
  return llvm::none_of(Tuple{None(), int64_t{0}, std::string(), Tuple()},
                       [&](const Object &empty) { return object.isSameAs(empty); });
}

Value Emitter::convert(const Object &object, Type element) {
  Value value = toValue(object);
  Type from = getElementTypeOrSelf(value);
  auto to = [&](Type type) { return attn::withElement(value.getType(), type); };
  if (from == element)
    return value;
  if (element.isInteger(1))
    return toValue(binary("!=", value, int64_t{0}));
  if (from.isInteger() && element.isInteger())
    return integer(value).to(element.getIntOrFloatBitWidth());

  if (from.isInteger())
    value = createOrFold<arith::SIToFPOp>(to(getF32Type()), integer(value).to(64));
  else if (!from.isF32())
    value = createOrFold<arith::ExtFOp>(to(getF32Type()), value);
  if (element.isInteger())
    return convert(createOrFold<arith::FPToSIOp>(to(getI64Type()), value), element);
  return element.isF32() ? value : createOrFold<arith::TruncFOp>(to(element), value);
}

Value Emitter::convertTo(const Object &object, Type type) {
  return widen(convert(object, type.isInteger() ? getIntegerType(type.getIntOrFloatBitWidth()) : type), type);
}

Value Emitter::widen(Value loaded, Type stored) {
  if (stored.isUnsignedInteger())
    return createOrFold<arith::ExtUIOp>(attn::withElement(loaded.getType(), getI64Type()), loaded);
  return stored.isInteger() && !stored.isInteger(1) ? integer(loaded).to(64) : loaded;
}

SmallVector<int64_t> Emitter::joinShapes(ArrayRef<int64_t> a, ArrayRef<int64_t> b) const {
  SmallVector<int64_t> shape(a.size() > b.size() ? a : b);
  for (auto [size, x, y] : llvm::zip(llvm::reverse(shape), llvm::reverse(a), llvm::reverse(b))) {
    if (x != y && x != 1 && y != 1)
      fail("the shapes " + spell(a) + " and " + spell(b) + " do not broadcast");
    size = std::max(x, y);
  }
  checkSize(shape);
  return shape;
}

Value Emitter::broadcast(Value value, ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> from = attn::getShape(value);
  if (ArrayRef(joinShapes(from, shape)) != shape)
    fail("the shape " + spell(from) + " does not broadcast to " + spell(shape));
  auto rank = static_cast<int64_t>(shape.size());
  return createBroadcast(*this, getLoc(), value, shape,
                         llvm::to_vector(llvm::seq<int64_t>(rank - std::ssize(from), rank)));
}

Type Emitter::joinTypes(const Object &a, const Object &b) {
  auto getType = [&](const Object &object) -> Type {
    if (object.is<double>())
      return getF32Type();
    return object.is<int64_t>() ? getI64Type() : toValue(object).getType();
  };
  Type first = getType(a);
  Type second = getType(b);
  Type x = getElementTypeOrSelf(first);
  Type y = getElementTypeOrSelf(second);
  Type element = getF32Type();
  if (x == y || (isa<FloatType>(x) && !a.isNumber() && (b.isNumber() || y.isInteger(1))))
    element = x;
  else if (isa<FloatType>(y) && !b.isNumber() && (a.isNumber() || x.isInteger(1)))
    element = y;
  else if (x.isInteger() && y.isInteger())
    element = getI64Type();
  return attn::getDataType(joinShapes(attn::getShape(first), attn::getShape(second)), element);
}

Value Emitter::coerce(const Object &object, Type type) {
  Type element = getElementTypeOrSelf(type);
  // Each step of the general way would leave a constant behind.
  if (object.is<int64_t>() && element.isSignlessInteger(64))
    return createInteger(*this, getLoc(), type, object.get<int64_t>());
  if (object.is<int64_t, double>() && element.isF32())
    return createFloat(*this, getLoc(), type,
                       object.is<double>() ? object.get<double>() : static_cast<float>(object.get<int64_t>()));
  return broadcast(convert(object, element), attn::getShape(type));
}

Value Emitter::select(const Object &condition, const Object &yes, const Object &no) {
  Value test = toBool(condition);
  Object first = toOperand(yes);
  Object second = toOperand(no);
  Type type = joinTypes(first, second);
  SmallVector<int64_t> shape = joinShapes(attn::getShape(type), attn::getShape(test));
  type = attn::getDataType(shape, getElementTypeOrSelf(type));
  test = broadcast(test, shape);
  Value chosen = coerce(first, type);
  return createOrFold<arith::SelectOp>(test, chosen, coerce(second, type));
}

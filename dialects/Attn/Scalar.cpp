//===- Scalar.cpp - Writing arithmetic as formulas ------------------------===//

#include "dialects/Attn/Scalar.h"

using namespace attnc;

static Value createConstant(OpBuilder &builder, Location loc, Type type, TypedAttr element) {
  if (auto tensor = dyn_cast<ShapedType>(type))
    element = DenseElementsAttr::get(tensor, element);
  return arith::ConstantOp::create(builder, loc, element);
}

Value attnc::createInteger(OpBuilder &builder, Location loc, Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  APInt bits = APInt(64, value, /*isSigned=*/true).trunc(element.getIntOrFloatBitWidth());
  return createConstant(builder, loc, type, IntegerAttr::get(element, bits));
}

Value attnc::createFloat(OpBuilder &builder, Location loc, Type type, double value) {
  return createConstant(builder, loc, type, FloatAttr::get(getElementTypeOrSelf(type), value));
}

Value attnc::createScratch(OpBuilder &builder, Location loc, attn::KernelOp kernel, ArrayRef<Attribute> dims,
                           Type element, bool zero) {
  DenseSet<StringAttr> taken;
  kernel.walk([&](attn::ScratchOp op) { taken.insert(op.getNameAttr()); });
  StringAttr name;
  for (size_t number = taken.size(); !name || taken.contains(name); ++number)
    name = builder.getStringAttr("scratch." + Twine(number));
  return attn::ScratchOp::create(builder, loc, builder.getType<attn::ArrayType>(builder.getArrayAttr(dims), element),
                                 name.getValue(), zero);
}

Value attnc::createBroadcast(OpBuilder &builder, Location loc, Value source, ArrayRef<int64_t> shape,
                             ArrayRef<int64_t> axes) {
  if (attn::getShape(source) == shape)
    return source;
  return builder.createOrFold<attn::BroadcastOp>(loc, attn::getDataType(shape, getElementTypeOrSelf(source)), source,
                                                 axes);
}

Value attnc::createPositions(OpBuilder &builder, Location loc, Value start, int64_t size) {
  Value iota = attn::IotaOp::create(builder, loc, RankedTensorType::get(size, builder.getI64Type()));
  return Int(builder, loc, iota) + createBroadcast(builder, loc, start, size);
}

Value attnc::createPositions(OpBuilder &builder, Location loc, attn::TileOp tile) {
  return createPositions(builder, loc, tile.getStart(), tile.getSize());
}

Value attnc::expandTiles(OpBuilder &builder, Location loc, MutableArrayRef<Value> subscripts, ArrayRef<int64_t> axes,
                         Value mask) {
  ArrayRef<int64_t> shape = attn::getShape(mask);
  for (Value &subscript : subscripts) {
    auto tile = subscript.getDefiningOp<attn::TileOp>();
    if (!tile)
      continue;
    int64_t axis = axes.consume_front();
    Int positions(builder, loc, createPositions(builder, loc, tile));
    Value valid = positions < createBroadcast(builder, loc, tile.getLimit(), tile.getSize());
    mask = positions.with(mask) & createBroadcast(builder, loc, valid, shape, axis);
    subscript = createBroadcast(builder, loc, positions, shape, axis);
  }
  return mask;
}

Int Int::to(unsigned width) const {
  unsigned from = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  Type type = attn::withElement(value.getType(), builder->getIntegerType(width));
  if (from == width)
    return *this;
  if (from > width)
    return with(builder->createOrFold<arith::TruncIOp>(loc, type, value));
  if (from == 1)
    return with(builder->createOrFold<arith::ExtUIOp>(loc, type, value));
  return with(builder->createOrFold<arith::ExtSIOp>(loc, type, value));
}

std::array<Int, 2> attnc::divideFloor(const Int &lhs, const Int &rhs) {
  // The hardware's division is undefined for 0, and may overflow for -1.
  Int trivial = (rhs + 1).within(2);
  Int divisor = trivial.select(rhs.constant(1), rhs);
  Int truncated = lhs.apply<arith::DivSIOp>(divisor);
  Int remainder = lhs - truncated * divisor;
  Int below = remainder.differs(0) & ((remainder ^ divisor) < 0);
  Int product = lhs * rhs;
  Int floored = below.select(truncated - 1, truncated);
  return {trivial.select(product, floored), below.select(remainder + divisor, remainder)};
}

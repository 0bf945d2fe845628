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

Value attnc::resolvePages(OpBuilder &builder, Location loc, Value array, MutableArrayRef<Value> indices) {
  auto paged = array.getDefiningOp<attn::PagedOp>();
  if (!paged)
    return array;
  Int position(builder, loc, indices[paged.getSlotAxis()]);
  auto spread = [&](Value scalar) {
    return position.with(createBroadcast(builder, loc, scalar, attn::getShape(position)));
  };
  auto size = static_cast<int64_t>(paged.getSize());
  SmallVector<Value> entry =
      llvm::map_to_vector(paged.getOrigin(), [&](Value index) -> Value { return spread(index); });
  entry.back() = position.floorDiv(size) + entry.back();
  Int inside = position >= 0;
  for (auto [axis, index] : llvm::enumerate(entry)) {
    Value extent =
        builder.createOrFold<attn::SizeOp>(loc, builder.getI64Type(), paged.getTable().getType().getExtent(axis));
    inside = position.with(index).within(spread(extent)) & inside;
  }
  Value page = attn::GatherOp::create(builder, loc, attn::withElement(entry.back().getType(), builder.getI32Type()),
                                      paged.getTable(), inside, entry);
  indices[paged.getPageAxis()] = inside.select(position.with(page).to(64), -1);
  indices[paged.getSlotAxis()] = position.apply<attn::ModOp>(size);
  return paged.getPages();
}

/// Gives the mask of the elements, and turns `subscripts` into their indices.
static Value enumerateBox(OpBuilder &builder, Location loc, RankedTensorType type, SmallVector<Value> &subscripts) {
  Value all = createInteger(builder, loc, type.clone(builder.getI1Type()), 1);
  return expandTiles(builder, loc, subscripts, llvm::to_vector(llvm::seq(type.getRank())), all);
}

void attnc::expandLoad(attn::LoadOp load) {
  OpBuilder builder(load);
  SmallVector<Value> indices = load.getSubscripts();
  Value mask = enumerateBox(builder, load.getLoc(), load.getType(), indices);
  Value array = resolvePages(builder, load.getLoc(), load.getArray(), indices);
  load->replaceAllUsesWith(attn::GatherOp::create(builder, load.getLoc(), load.getType(), array, mask, indices));
  load.erase();
}

void attnc::expandStore(attn::StoreOp store) {
  OpBuilder builder(store);
  SmallVector<Value> indices = store.getSubscripts();
  Value mask = enumerateBox(builder, store.getLoc(), store.getValue().getType(), indices);
  attn::ScatterOp::create(builder, store.getLoc(), store.getValue(), store.getArray(), mask, indices,
                          store.getUpdate());
  store.erase();
}

attn::GridOp attnc::createGrid(OpBuilder &builder, Location loc, ValueRange extents) {
  auto grid = attn::GridOp::create(builder, loc, extents, attn::ScheduleAttr());
  builder.createBlock(&grid.getRegion(), {}, extents.getTypes(), SmallVector<Location>(extents.size(), loc));
  return grid;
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

Value attnc::createReduce(OpBuilder &builder, Location loc, attn::Combiner combiner, Value source, int64_t axis) {
  SmallVector<int64_t> shape(attn::getShape(source));
  shape.erase(shape.begin() + axis);
  return attn::ReduceOp::create(builder, loc, attn::getDataType(shape, getElementTypeOrSelf(source)), combiner, source,
                                axis);
}

std::array<Int, 4> attnc::emitPhilox(std::array<Int, 4> counter, const Int &key) {
  constexpr int kRounds = 10;
  auto split = [](const Int &wide) { return std::array{wide.to(32), (wide >> 32).to(32)}; };
  auto multiply = [&](const Int &word, int64_t factor) { return split((word.to(64) & int64_t{UINT32_MAX}) * factor); };
  std::array<Int, 2> keys = split(key);
  for (int round = 0; round < kRounds; ++round) {
    auto [low0, high0] = multiply(counter[0], 0xD2511F53);
    auto [low1, high1] = multiply(counter[2], 0xCD9E8D57);
    counter = {high1 ^ counter[1] ^ keys[0], low1, high0 ^ counter[3] ^ keys[1], low0};
    keys = {keys[0] + int64_t{0x9E3779B9}, keys[1] + int64_t{0xBB67AE85}};
  }
  return counter;
}

//===- Table.cpp - Values that an earlier grid computes for a later one ---===//

#include "compiler/Transforms/LowerScans/Table.h"

#include "compiler/Analysis/HostExpression.h"
#include "compiler/Analysis/Signature.h"

using namespace attnc;

Table::Table(Operation *user, ArrayRef<Value> inputs, ArrayRef<Operation *> gathers)
    : user(user), grid(user->getParentOfType<attn::GridOp>()), inputs(inputs), gathers(gathers) {
  if (!grid)
    return;
  Slice whole = findSlice({});
  auto addKey = [&](Value index, Value extent) {
    if (!whole.contains(index))
      return;
    Key key = findSubscriptKey(index, whole).value_or(Key{index, getHostExpression(extent), false});
    if (!llvm::is_contained(getKeys(), key.value))
      keys.push_back(key);
  };
  for (auto [index, extent] : llvm::zip(grid.getBody()->getArguments(), grid.getExtents()))
    addKey(index, extent);
  for (auto loop = user->getParentOfType<scf::ForOp>(); loop; loop = loop->getParentOfType<scf::ForOp>()) {
    loops.push_back(loop);
    addKey(loop.getInductionVar(), loop.getUpperBound());
  }
}

Slice Table::findSlice(ArrayRef<Value> given) const {
  Slice slice(given);
  slice.addControl(user);
  for (Value input : inputs)
    slice.add(input);
  return slice;
}

std::optional<Table::Key> Table::findSubscriptKey(Value index, const Slice &whole) const {
  for (Operation *gather : gathers) {
    auto first = cast<attn::GatherOp>(gather);
    for (auto [axis, subscript] : llvm::enumerate(first.getIndices())) {
      if (!subscript.getType().isInteger() || subscript == index || !whole.contains(subscript) ||
          !isa<attn::GridOp, scf::ForOp>(subscript.getParentBlock()->getParentOp()) ||
          findSlice(subscript).contains(index))
        continue;
      // It must be nothing but this one subscript, or its value would matter out of range too.
      auto isOtherUse = [&](OpOperand &use) {
        return whole.getOps().contains(use.getOwner()) ||
               (user->isAncestor(use.getOwner()) && use.getOwner() != gather &&
                use.getOwner()->getBlock() == gather->getBlock());
      };
      if (llvm::count(first.getIndices(), subscript) == 1 && llvm::none_of(subscript.getUses(), isOtherUse))
        return Key{subscript, first.getArray().getType().getExtent(axis), true};
    }
  }
  return std::nullopt;
}

std::optional<StringRef> Table::findObstacle() const {
  if (!grid || user->getParentOfType<attn::ScanOp>())
    return "the scan is within another one, or within no grid";
  if (llvm::any_of(keys, [](const Key &key) { return !key.extent; }))
    return "it depends on an index whose extent is not known at launch";
  DenseSet<StringAttr> written = findWrittenArrays(grid);
  Slice slice = findSlice({});
  for (scf::ForOp loop : loops)
    if (llvm::any_of(loop.getRegionIterArgs(), [&](Value carried) { return slice.contains(carried); }))
      return "it depends on a value that a loop carries";
  auto isLate = [&](Operation *op) { return isa<attn::DotOp, attn::ScanOp>(op) || readsAny(op, written); };
  if (llvm::any_of(slice.getOps(), isLate) || llvm::any_of(gathers, isLate))
    return "it depends on what its own grid computes or writes";
  return std::nullopt;
}

SmallVector<Value> Table::getKeys() const {
  return llvm::map_to_vector(keys, [](const Key &key) { return key.value; });
}

void Table::build(Type element, ArrayRef<Attribute> dims, Attribute parts, function_ref<void(const Point &)> fill) {
  OpBuilder builder(grid);
  Location loc = user->getLoc();
  auto host = [&](Attribute expression) {
    return Int(builder, loc, builder.createOrFold<attn::SizeOp>(loc, builder.getI64Type(), expression));
  };
  // If the later grid has no point, this one needs none.
  Attribute one = builder.getI64IntegerAttr(1);
  Attribute any = one;
  for (Value extent : grid.getExtents())
    any = makeHostExpression("min", any, getHostExpression(extent) ? getHostExpression(extent) : one);
  SmallVector<Attribute> shape;
  for (const Key &key : keys)
    shape.push_back(key.isSubscript ? makeHostExpression("+", key.extent, one) : key.extent);
  SmallVector<Value> extents = llvm::map_to_vector(shape, [&](Attribute extent) -> Value { return host(extent); });
  extents.push_back(host(makeHostExpression("*", parts, any)));
  shape.append(dims.begin(), dims.end());
  shape.back() = makeHostExpression("*", shape.back(), any);
  array = createScratch(builder, loc, cast<attn::KernelOp>(grid->getParentOp()), shape, element);

  Block *body = createGrid(builder, loc, extents).getBody();
  IRMapping mapping;
  SmallVector<Value> given = getKeys();
  for (scf::ForOp loop : loops)
    mapping.map(given.emplace_back(loop.getInductionVar()), Value(Int(builder, loc, 0)));
  Int inRange(builder, loc, 1, 1);
  for (auto [key, index] : llvm::zip(keys, body->getArguments())) {
    mapping.map(key.value, index);
    if (key.isSubscript)
      inRange = host(key.extent).differs(index) & inRange;
  }
  findSlice(given).clone(*grid.getBody(), builder, mapping, [&](Operation *op) {
    if (op == user)
      fill({builder, mapping, body->getArguments().back(), inRange});
  });
}

SmallVector<Value> Table::locate(OpBuilder &builder, const IRMapping &mapping, ArrayRef<Value> indices) const {
  Location loc = user->getLoc();
  SmallVector<Value> all;
  for (const Key &key : keys) {
    Int index(builder, loc, mapping.lookupOrDefault(key.value));
    all.push_back(key.isSubscript ? index.apply<arith::MinUIOp>(
                                        builder.createOrFold<attn::SizeOp>(loc, builder.getI64Type(), key.extent))
                                  : index);
  }
  all.append(indices.begin(), indices.end());
  return all;
}

Value Table::read(OpBuilder &builder, const IRMapping &mapping, ArrayRef<Value> indices) const {
  ArrayRef<int64_t> shape = attn::getShape(indices.back());
  Value all = createInteger(builder, user->getLoc(), attn::getDataType(shape, builder.getI1Type()), 1);
  Type type = attn::getDataType(shape, cast<attn::ArrayType>(array.getType()).getElementType());
  return attn::GatherOp::create(builder, user->getLoc(), type, array, all, locate(builder, mapping, indices));
}

void Table::write(OpBuilder &builder, const IRMapping &mapping, ArrayRef<Value> indices, Value value,
                  Value mask) const {
  attn::ScatterOp::create(builder, user->getLoc(), value, array, mask, locate(builder, mapping, indices));
}

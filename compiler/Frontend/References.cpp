//===- References.cpp - Subscripts, views, loads and stores ---------------===//
//
// A slice needs no op of its own. It moves the start and the limit of a tile, and
// turns an index that lies outside it into -1, which is outside any array.
//
//===----------------------------------------------------------------------===//

#include "compiler/Frontend/References.h"

#include "compiler/Analysis/HostExpression.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace attnc;
using namespace attnc::frontend;

using Open = Reference::Open;

Reference frontend::referTo(TypedValue<attn::ArrayType> array, ArrayRef<Value> extents) {
  Reference reference{array};
  for (auto [axis, extent] : llvm::enumerate(extents))
    reference.axes.push_back(Open{{}, extent, array.getType().getStaticExtent(axis)});
  return reference;
}

static void checkIndex(Emitter &emit, const Object &index) {
  if (const auto *constant = index.as<int64_t>(); constant && *constant < 0)
    emit.fail("a negative index does not count from the end; write the size less " + Twine(-*constant));
}

static Open applySlice(Emitter &emit, const Open &axis, const Object &start, const Object &stop) {
  if (start.is<None>() && stop.is<None>())
    return axis;
  checkIndex(emit, start);
  checkIndex(emit, stop);
  bool fromZero = start.is<None>() || (start.is<int64_t>() && start.get<int64_t>() == 0);
  Int first = fromZero ? emit.integer(0) : emit.toIndex(start, "a slice's start").clamp(0, axis.length);
  Int last = stop.is<None>() ? emit.integer(axis.length) : emit.toIndex(stop, "a slice's end").min(axis.length);
  Open view{axis.offset ? first + axis.offset : first, last.max(first) - first, std::nullopt};

  std::optional<int64_t> end = stop.is<None>() ? axis.size : std::nullopt;
  if (const auto *constant = stop.as<int64_t>())
    end = std::min(*constant, axis.size.value_or(*constant));
  if (end && start.is<None, int64_t>())
    view.size = *end - (start.is<None>() ? 0 : start.get<int64_t>());
  return view;
}

static Tile applyTile(Emitter &emit, const Open &axis, const Tile &tile) {
  if (!axis.offset)
    return tile;
  Int offset = emit.integer(axis.offset);
  return {offset + tile.start, offset + emit.integer(tile.limit).min(axis.length), tile.size};
}

static Value applyIndex(Emitter &emit, const Open &axis, const Object &object) {
  checkIndex(emit, object);
  Value value = object.isData() ? emit.toValue(object) : Value();
  if (!value || !getElementTypeOrSelf(value).isInteger(64))
    emit.fail("a subscript must be an integer, a tile of integers or a slice, but is " + object.describe());
  if (!axis.offset)
    return value;
  Int index = emit.integer(value);
  ArrayRef<int64_t> shape = attn::getShape(value);
  Int inside = index.within(emit.broadcast(axis.length, shape));
  return inside.select(index + emit.broadcast(axis.offset, shape), -1);
}

Reference frontend::subscript(Emitter &emit, Reference reference, ArrayRef<Object> indices) {
  size_t open = 0;
  for (auto &axis : reference.axes) {
    if (!std::holds_alternative<Open>(axis) || open++ >= indices.size())
      continue;
    const Object &index = indices[open - 1];
    Open view = std::get<Open>(axis);
    if (const auto *slice = index.as<Slice>())
      axis = applySlice(emit, view, slice->bounds[0], slice->bounds[1]);
    else if (const auto *tile = index.as<Tile>())
      axis = applyTile(emit, view, *tile);
    else
      axis = applyIndex(emit, view, index);
  }
  if (indices.size() > open)
    emit.fail(Object(reference).describe() + " has " + Twine(open) + " axes here, but got " + Twine(indices.size()) +
              " subscripts" + (open == 0 ? "; read it with al.load first" : ""));
  return reference;
}

/// The indices of the first entry of a table of pages.
static SmallVector<Value> findOrigin(Emitter &emit, const Reference &table) {
  SmallVector<Value> origin;
  for (const auto &axis : table.axes) {
    const auto *index = std::get_if<Value>(&axis);
    const auto *open = std::get_if<Open>(&axis);
    if (&axis == &table.axes.back() ? open != nullptr : index && attn::getShape(*index).empty())
      origin.push_back(index ? *index : open->offset ? open->offset : Value(emit.integer(0)));
  }
  if (origin.empty() || origin.size() != table.axes.size() || !table.array.getType().getElementType().isInteger(32))
    emit.fail("the table of al.paged must be one row of a tensor of i32, such as table[b]");
  return origin;
}

Reference frontend::joinPages(Emitter &emit, Reference pages, const Reference &table, const Object &length) {
  auto axes = llvm::filter_to_vector(llvm::seq(pages.axes.size()),
                                     [&](size_t axis) { return std::holds_alternative<Open>(pages.axes[axis]); });
  if (pages.array.getDefiningOp<attn::PagedOp>() || table.array.getDefiningOp<attn::PagedOp>())
    emit.fail("al.paged cannot take what al.paged gave");
  if (axes.size() < 2 || std::get<Open>(pages.axes[axes[0]]).offset)
    emit.fail("al.paged takes a tensor whose first axis is all the pages, and whose second is a page's slots");
  Open slots = std::get<Open>(pages.axes[axes[1]]);
  int64_t size = slots.size.value_or(0);
  if (size < 1 || size > attn::kMaxExtent || (slots.offset && getConstantIntValue(slots.offset) != 0))
    emit.fail("a page needs a positive size that is known at compile time, as in al.paged(cache[:, :16], table[b])");

  SmallVector<Value> origin = findOrigin(emit, table);
  attn::ArrayType type = pages.array.getType();
  auto dims = llvm::to_vector(type.getDims().getValue());
  dims[axes[0]] = emit.getI64IntegerAttr(1);
  dims[axes[1]] = makeHostExpression(
      "min", makeHostExpression("*", table.array.getType().getExtent(origin.size() - 1), emit.getI64IntegerAttr(size)),
      emit.getI64IntegerAttr(attn::kMaxExtent));
  pages.array =
      attn::PagedOp::create(emit, emit.getType<attn::ArrayType>(emit.getArrayAttr(dims), type.getElementType()),
                            pages.array, table.array, origin, axes[0], axes[1], size);
  Int capacity = (emit.integer(std::get<Open>(table.axes.back()).length) * size).min(attn::kMaxExtent);
  pages.axes[axes[0]] = Value(emit.integer(0));
  pages.axes[axes[1]] =
      Open{emit.integer(0), length.is<None>() ? capacity : emit.toIndex(length, "the length").clamp(0, capacity),
           std::nullopt};
  return pages;
}

bool frontend::isElement(const Reference &reference) {
  return llvm::all_of(reference.axes, [](const auto &axis) { return std::holds_alternative<Value>(axis); });
}

Tuple frontend::getSizes(const Reference &reference) {
  Tuple sizes;
  for (const auto &axis : reference.axes) {
    if (const auto *open = std::get_if<Open>(&axis))
      sizes.push_back(open->size ? Object(*open->size) : Object(open->length));
    else if (const auto *tile = std::get_if<Tile>(&axis))
      sizes.emplace_back(tile->size);
  }
  return sizes;
}

namespace {
/// The operands of a load or store. With a `mask` it is a gather or scatter.
struct Access {
  Value array;
  SmallVector<Value> subscripts;
  SmallVector<int64_t> shape;
  Value mask;
};
} // namespace

static Value createTile(Emitter &emit, const Reference &reference, size_t axis) {
  Tile tile;
  if (const auto *open = std::get_if<Open>(&reference.axes[axis])) {
    if (!open->size)
      emit.fail("axis " + Twine(axis) + " of " + Object(reference).describe() +
                " has a run-time size, so it cannot be taken whole; subscript it with a tile from al.tiles, or make "
                "the size a constexpr");
    emit.checkSize(*open->size);
    tile = applyTile(emit, *open, {emit.integer(0), open->length, *open->size});
  } else {
    tile = std::get<Tile>(reference.axes[axis]);
  }
  return attn::TileOp::create(emit, emit.getType<attn::TileType>(tile.size), tile.start, tile.limit);
}

/// Each tile gives the result one axis. Tensors of indices broadcast together,
/// and their axes stand where the first of them does.
static Access prepare(Emitter &emit, const Reference &reference, Value mask) {
  Access access{reference.array};
  SmallVector<int64_t> gathered;
  for (auto [position, axis] : llvm::enumerate(reference.axes)) {
    const auto *index = std::get_if<Value>(&axis);
    access.subscripts.push_back(index ? *index : createTile(emit, reference, position));
    gathered = emit.joinShapes(gathered, attn::getShape(access.subscripts.back()));
  }
  SmallVector<int64_t> gatheredAxes;
  SmallVector<int64_t> tileAxes;
  for (Value subscript : access.subscripts) {
    if (auto tile = subscript.getDefiningOp<attn::TileOp>()) {
      tileAxes.push_back(std::ssize(access.shape));
      access.shape.push_back(tile.getSize());
    } else if (isa<TensorType>(subscript.getType()) && gatheredAxes.empty()) {
      llvm::append_range(gatheredAxes,
                         llvm::seq(std::ssize(access.shape), std::ssize(access.shape) + std::ssize(gathered)));
      access.shape.append(gathered);
    }
  }
  emit.checkSize(access.shape);
  if (!mask && gathered.empty() && !access.shape.empty())
    return access;

  access.mask = emit.broadcast(mask ? mask : emit.toValue(true), access.shape);
  for (Value &subscript : access.subscripts)
    if (isa<TensorType>(subscript.getType()))
      subscript = createBroadcast(emit, emit.getLoc(), emit.broadcast(subscript, gathered), access.shape, gatheredAxes);
  access.mask = expandTiles(emit, emit.getLoc(), access.subscripts, tileAxes, access.mask);
  access.array = resolvePages(emit, emit.getLoc(), access.array, access.subscripts);
  return access;
}

Value frontend::emitLoad(Emitter &emit, const Reference &reference, Value mask) {
  Access access = prepare(emit, reference, mask);
  Type type = attn::getDataType(access.shape, attn::getLoadedType(reference.array.getType()));
  Value loaded = access.mask
                     ? attn::GatherOp::create(emit, type, access.array, access.mask, access.subscripts).getResult()
                     : Value(attn::LoadOp::create(emit, type, reference.array, access.subscripts));
  return emit.widen(loaded, reference.array.getType().getElementType());
}

void frontend::emitStore(Emitter &emit, const Reference &reference, const Object &value, Value mask,
                         attn::Update update) {
  if (!mask && reference.array.getDefiningOp<attn::PagedOp>())
    mask = emit.toValue(true);
  Access access = prepare(emit, reference, mask);
  Value data = emit.coerce(value, attn::getDataType(access.shape, attn::getLoadedType(reference.array.getType())));
  if (access.mask)
    attn::ScatterOp::create(emit, data, access.array, access.mask, access.subscripts, update);
  else
    attn::StoreOp::create(emit, data, reference.array, access.subscripts, update);
}

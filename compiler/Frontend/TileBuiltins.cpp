//===- TileBuiltins.cpp - Builtins that make, reshape and contract tiles --===//

#include "compiler/Frontend/Builtins.h"

using namespace attnc;
using namespace attnc::frontend;

Value frontend::emitTranspose(Emitter &emit, Value matrix) {
  ArrayRef<int64_t> shape = attn::getShape(matrix);
  if (shape.size() != 2)
    emit.fail("only a matrix can be transposed, not " + Object(matrix).describe());
  return emit.createOrFold<attn::TransposeOp>(attn::getDataType({shape[1], shape[0]}, getElementTypeOrSelf(matrix)),
                                              matrix);
}

namespace {
Value toTile(Call &call, size_t index) {
  Value value = call.emit.toValue(call[index]);
  if (!isa<TensorType>(value.getType()))
    call.emit.fail("'" + call.name + "' takes a tile, but got " + call[index].describe());
  return value;
}

Type toType(Call &call, size_t index) {
  return call[index].is<None>() ? call.emit.getF32Type() : call.emit.expect<Type>(call[index], "a type such as al.f32");
}

Object full(Call &call) {
  return call.emit.broadcast(call.emit.convertTo(call[1], toType(call, 2)), call.emit.toShape(call[0]));
}

Object zeros(Call &call) {
  call.arguments.insert(call.arguments.begin() + 1, int64_t{0});
  return full(call);
}

Object arange(Call &call) {
  Emitter &emit = call.emit;
  if (call[1].is<None>())
    call.arguments = {int64_t{0}, call[0]};
  int64_t size = emit.toShape(emit.binary("-", call[1], call[0]))[0];
  return createPositions(emit, emit.getLoc(), emit.toIndex(call[0], "the start"), size);
}

Object to(Call &call) { return call.emit.convertTo(call[0], toType(call, 1)); }

Object transpose(Call &call) { return emitTranspose(call.emit, call.emit.toValue(call[0])); }

Object broadcastTo(Call &call) { return call.emit.broadcast(call.emit.toValue(call[0]), call.emit.toShape(call[1])); }

Object reshape(Call &call) {
  Value source = toTile(call, 0);
  const auto &sizes = call[1].get<Tuple>();
  SmallVector<int64_t> shape = call.emit.toShape(sizes.size() == 1 ? sizes[0] : call[1]);
  if (shape.empty() || ShapedType::getNumElements(shape) != ShapedType::getNumElements(attn::getShape(source)))
    call.emit.fail("cannot reshape " + spell(attn::getShape(source)) + " to " + spell(shape));
  return call.emit.createOrFold<attn::ReshapeOp>(attn::getDataType(shape, getElementTypeOrSelf(source)), source);
}

/// True at position 0 of a last axis of 2.
Value isFirstOfPair(Emitter &emit) {
  return emit.integer(createPositions(emit, emit.getLoc(), emit.integer(0), 2)).equals(0);
}

Object join(Call &call) {
  Emitter &emit = call.emit;
  Type type = emit.joinTypes(call[0], call[1]);
  SmallVector<int64_t> shape(attn::getShape(type));
  auto axes = llvm::to_vector(llvm::seq(std::ssize(shape)));
  shape.push_back(2);
  auto spread = [&](const Object &half) {
    return createBroadcast(emit, emit.getLoc(), emit.coerce(half, type), shape, axes);
  };
  emit.checkSize(shape);
  Value first = spread(call[0]);
  Value second = spread(call[1]);
  return emit.select(isFirstOfPair(emit), first, second);
}

/// Reductions work on i64 or f32.
Value widenForReduction(Emitter &emit, Value value) {
  return emit.convert(value, getElementTypeOrSelf(value).isInteger() ? Type(emit.getI64Type()) : emit.getF32Type());
}

Object split(Call &call) {
  Emitter &emit = call.emit;
  Value pairs = toTile(call, 0);
  ArrayRef<int64_t> shape = attn::getShape(pairs);
  if (shape.back() != 2)
    emit.fail("al.split takes a tile whose last size is 2, but got " + spell(shape));
  Value wide = widenForReduction(emit, pairs);
  Value first = isFirstOfPair(emit);
  Tuple halves;
  // Adding -0.0 changes no float, not even a zero's sign.
  Object nothing = getElementTypeOrSelf(wide).isInteger() ? Object(int64_t{0}) : Object(-0.0);
  for (Value half : {emit.select(first, wide, nothing), emit.select(first, nothing, wide)})
    halves.emplace_back(
        emit.convert(createReduce(emit, emit.getLoc(), attn::Combiner::Sum, half, std::ssize(shape) - 1),
                     getElementTypeOrSelf(pairs)));
  return halves;
}

int64_t toAxis(Call &call, Value source) {
  int64_t rank = std::ssize(attn::getShape(source));
  int64_t axis = call.emit.expect<int64_t>(call[1], "an axis that is known at compile time");
  if (axis < -rank || axis >= rank)
    call.emit.fail(Object(source).describe() + " has no axis " + Twine(axis));
  return axis < 0 ? axis + rank : axis;
}

template <attn::Combiner Combiner> Object reduce(Call &call) {
  Emitter &emit = call.emit;
  Value source = toTile(call, 0);
  SmallVector<int64_t> shape(attn::getShape(source));
  std::optional<int64_t> only = call[1].is<None>() ? std::nullopt : std::optional(toAxis(call, source));
  Value result = widenForReduction(emit, source);
  SmallVector<int64_t> kept;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (axis == only.value_or(axis)) {
      result = createReduce(emit, emit.getLoc(), Combiner, result, axis);
      shape[axis] = 1;
    } else {
      kept.insert(kept.begin(), axis);
    }
  }
  if (Combiner != attn::Combiner::Sum)
    result = emit.convert(result, getElementTypeOrSelf(source));
  return call.isSet(2) ? createBroadcast(emit, emit.getLoc(), result, shape, kept) : result;
}

Object cumsum(Call &call) {
  Value source = widenForReduction(call.emit, toTile(call, 0));
  return attn::CumsumOp::create(call.emit, source, call[1].is<None>() ? 0 : toAxis(call, source)).getResult();
}

Object dot(Call &call) {
  Emitter &emit = call.emit;
  Value lhs = toTile(call, 0);
  Value rhs = toTile(call, 1);
  ArrayRef<int64_t> left = attn::getShape(lhs);
  ArrayRef<int64_t> right = attn::getShape(rhs);
  if (left.size() != 2 || right.size() != 2 || left[1] != right[0])
    emit.fail("al.dot multiplies [m, k] by [k, n], but got " + spell(left) + " and " + spell(right));
  if (getElementTypeOrSelf(lhs) != getElementTypeOrSelf(rhs) || getElementTypeOrSelf(lhs).isInteger())
    emit.fail("al.dot needs two tiles of one float type, but got " + spell(lhs.getType()) + " and " +
              spell(rhs.getType()) + "; convert with .to(...)");
  emit.checkSize({left[0], right[1]});
  Type type = attn::getDataType({left[0], right[1]}, emit.getF32Type());
  std::string precision = call[3].is<None>() ? "tf32x3" : call[3].str();
  if (precision != "tf32x3" && precision != "tf32")
    emit.fail(R"(input_precision must be "tf32x3" or "tf32")");
  return attn::DotOp::create(emit, lhs, rhs, emit.coerce(call[2].is<None>() ? 0.0 : call[2], type),
                             precision == "tf32" && getElementTypeOrSelf(lhs).isF32())
      .getResult();
}
} // namespace

ArrayRef<Builtin> frontend::getTileBuiltins() {
  static const Builtin kBuiltins[] = {{"full", "shape value dtype?", full},
                                      {"zeros", "shape dtype?", zeros},
                                      {"arange", "start end?", arange},
                                      {"to", "x dtype", to},
                                      {"trans", "x", transpose},
                                      {"broadcast_to", "x shape", broadcastTo},
                                      {"reshape", "x *", reshape},
                                      {"join", "x y", join},
                                      {"split", "x", split},
                                      {"sum", "x axis? keep_dims?", reduce<attn::Combiner::Sum>},
                                      {"max", "x axis? keep_dims?", reduce<attn::Combiner::Max>},
                                      {"min", "x axis? keep_dims?", reduce<attn::Combiner::Min>},
                                      {"cumsum", "x axis?", cumsum},
                                      {"dot", "x y acc? input_precision?", dot}};
  return kBuiltins;
}

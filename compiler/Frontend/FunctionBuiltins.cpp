//===- FunctionBuiltins.cpp - Builtins that take a function ---------------===//

#include "compiler/Frontend/Builtins.h"

#include "compiler/Analysis/HostExpression.h"
#include "compiler/Frontend/KernelBuilder.h"

using namespace attnc;
using namespace attnc::frontend;

namespace {
Object callForNumber(Call &call, const Positional &target, ValueRange positions) {
  Object result = call.interpreter.callOnPositions(target, positions);
  if (!result.isData())
    call.emit.fail(Object(target.function).describe() + " must return a number, but returns " + result.describe());
  return result;
}

/// Ends the current block with what `target` returns.
void emitCall(Call &call, const Positional &target, ValueRange positions, Type type) {
  Emitter &emit = call.emit;
  attn::YieldOp::create(emit, emit.coerce(callForNumber(call, target, positions), type));
  checkPure(emit.getBlock());
}

Positional getTarget(Call &call, size_t index) {
  return {call.emit.expect<Function>(call[index], "a function"), call[index + 1].get<Tuple>()};
}

/// An op on the matrix `source`, with the builder at the start of its empty region.
template <typename Op> Op beginPositional(Call &call, const Object &source, const Positional &target) {
  Emitter &emit = call.emit;
  SmallVector<Value> tiles;
  SmallVector<int64_t> shape;
  for (const Object &argument : target.arguments) {
    if (const auto *tile = argument.as<Tile>()) {
      tiles.push_back(attn::TileOp::create(emit, emit.getType<attn::TileType>(tile->size), tile->start, tile->limit));
      shape.push_back(tile->size);
    }
  }
  Value matrix = emit.convert(source, emit.getF32Type());
  if (tiles.size() != 2 || attn::getShape(matrix) != ArrayRef(shape) ||
      llvm::any_of(target.arguments, [](const Object &each) { return each.is<Tiles>(); }))
    emit.fail("al." + call.name + " takes a matrix, and a tile for its rows and for its columns; got " +
              spell(matrix.getType()) + " and tiles of " + spell(shape));
  Op op = Op::create(emit, matrix, tiles[0], tiles[1]);
  Block *block = emit.createBlock(&op.getRegion());
  if (std::is_same_v<Op, attn::ScoreOp>)
    block->addArgument(matrix.getType(), emit.getLoc());
  Type positions = attn::getDataType(shape, emit.getI64Type());
  block->addArguments({positions, positions}, {emit.getLoc(), emit.getLoc()});
  return op;
}

template <typename Op> Object positional(Call &call) {
  Positional target = getTarget(call, 1);
  Op op = beginPositional<Op>(call, call[0], target);
  if (std::is_same_v<Op, attn::ScoreOp>)
    target.arguments.insert(target.arguments.begin(), op.getBody()->getArgument(0));
  emitCall(call, target, op.getBody()->getArguments().take_back(2), op.getType());
  call.emit.setInsertionPointAfter(op);
  return op.getResult();
}

/// Applies the call's function to its tiles in an op that is there only to be looked at, and is then erased.
/// With `atStart`, each position is its tile's first.
template <typename Look> auto examine(Call &call, bool atStart, Look look) {
  Emitter &emit = call.emit;
  Positional target = getTarget(call, 0);
  SmallVector<int64_t> shape;
  SmallVector<Value> starts;
  for (const Object &argument : target.arguments) {
    if (const auto *tile = argument.as<Tile>()) {
      shape.push_back(tile->size);
      starts.push_back(tile->start);
    }
  }
  if (shape.size() != 2)
    emit.fail("al." + call.name + " takes a function, and among its arguments two index tiles");
  auto op = beginPositional<attn::BiasOp>(call, emit.coerce(0.0, attn::getDataType(shape, emit.getF32Type())), target);
  SmallVector<Value> positions(op.getBody()->getArguments());
  if (atStart)
    positions = {emit.broadcast(starts[0], shape), emit.broadcast(starts[1], shape)};
  auto found = look(op, emit.toValue(callForNumber(call, target, positions)));
  emit.setInsertionPointAfter(op);
  op.erase();
  return found;
}

Object peek(Call &call) {
  Emitter &emit = call.emit;
  bool isBool = false;
  Attribute expression = examine(call, /*atStart=*/true, [&](attn::BiasOp, Value result) {
    isBool = getElementTypeOrSelf(result).isInteger(1);
    return getSafeHostExpression(result);
  });
  if (!expression)
    return None();
  Int value = emit.integer(attn::SizeOp::create(emit, expression));
  return Value(isBool ? value.differs(0) : value);
}

Object gathers(Call &call) {
  return examine(call, /*atStart=*/false, [](attn::BiasOp op, Value) {
    return op
        .walk([](attn::GatherOp gather) {
          return isa<TensorType>(gather.getType()) ? WalkResult::interrupt() : WalkResult::advance();
        })
        .wasInterrupted();
  });
}

/// The call's last argument says whether sums are deterministic. `input` may be null.
Value emitPullback(Call &call, Value cotangent, Value input, Positional target, ValueRange positions, bool accumulate) {
  Emitter &emit = call.emit;
  auto op = attn::PullbackOp::create(emit, cotangent, input, ValueRange(), ValueRange(),
                                     call.isSet(call.arguments.size() - 1));
  emit.createBlock(&op.getRegion());
  if (input)
    target.arguments.insert(target.arguments.begin(), input);
  emitCall(call, target, positions, cotangent.getType());
  if (accumulate) {
    for (auto [primal, gradient] : call.interpreter.getKernel().bindGradients(op.getRegion())) {
      op.getPrimalsMutable().append(primal);
      op.getGradientsMutable().append(gradient);
    }
  }
  emit.setInsertionPointAfter(op);
  return op;
}

Value differentiateOnTiles(Call &call, const Object *scores, const Positional &target, bool accumulate) {
  Emitter &emit = call.emit;
  Value cotangent = emit.convert(call[0], emit.getF32Type());
  auto op =
      beginPositional<attn::ScoreOp>(call, scores ? emit.coerce(*scores, cotangent.getType()) : cotangent, target);
  ValueRange arguments = op.getBody()->getArguments();
  attn::YieldOp::create(
      emit, emitPullback(call, cotangent, scores ? arguments[0] : Value(), target, arguments.drop_front(), accumulate));
  emit.setInsertionPointAfter(op);
  return op;
}

Object scoreGrad(Call &call) {
  return differentiateOnTiles(call, &call[1], getTarget(call, 2), call.isSet(4, /*byDefault=*/true));
}

Object biasGrad(Call &call) {
  differentiateOnTiles(call, nullptr, getTarget(call, 1), /*accumulate=*/true);
  return None();
}

Object grad(Call &call) {
  emitPullback(call, call.emit.convert(call[0], call.emit.getF32Type()), {}, getTarget(call, 1), {},
               /*accumulate=*/true);
  return None();
}
} // namespace

ArrayRef<Builtin> frontend::getFunctionBuiltins() {
  static const Builtin kBuiltins[] = {{"bias", "s f *", positional<attn::BiasOp>},
                                      {"score", "s f *", positional<attn::ScoreOp>},
                                      {"peek", "f *", peek},
                                      {"gathers", "f *", gathers},
                                      {"score_grad", "ds s f * accumulate? deterministic?", scoreGrad},
                                      {"bias_grad", "ds f * deterministic?", biasGrad},
                                      {"grad", "dy f * deterministic?", grad}};
  return kBuiltins;
}

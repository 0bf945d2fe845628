//===- Evaluator.cpp - Control flow, and the values of a run --------------===//

#include "compiler/Evaluator/Evaluator.h"

#include "compiler/Evaluator/Memory.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/SaveAndRestore.h"

#include <unordered_map>

using namespace attnc;
using namespace attnc::evaluator;

namespace {
using Tiles = SmallVector<Tile, 1>;

/// Thrown to leave a run at an op that cannot be evaluated.
struct Stuck {
  Operation *op;
};

void printTile(const Tile &tile, size_t &next, ArrayRef<int64_t> shape, Type element, raw_ostream &os) {
  if (!shape.empty()) {
    os << '[';
    llvm::interleaveComma(llvm::seq(shape.front()), os,
                          [&](int64_t) { printTile(tile, next, shape.drop_front(), element, os); });
    os << ']';
  } else if (element.isInteger(1)) {
    os << (tile.ints[next++] ? "True" : "False");
  } else if (element.isInteger()) {
    os << tile.ints[next++];
  } else {
    os << llvm::format("%.7g", tile.floats[next++]);
  }
}

/// The positions from `start` along `axis`, over a whole shape.
Tile makePositions(Type type, size_t axis, int64_t start) {
  Tile tile(type);
  ArrayRef<int64_t> shape = attn::getShape(type);
  int64_t step = ShapedType::getNumElements(shape.drop_front(axis + 1));
  for (auto *next = tile.ints.begin(); next != tile.ints.end();)
    for (int64_t position = 0; position < shape[axis]; ++position)
      next = std::fill_n(next, step, start + position);
  return tile;
}

class Machine {
public:
  Machine(const Inputs &inputs, Visit visit, raw_ostream &os) : inputs(inputs), visit(visit), os(os) {}

  /// Gives what the block's terminator yields.
  Tiles run(Block &block, Tiles arguments = {}) {
    for (auto [argument, tile] : llvm::zip(block.getArguments(), arguments))
      at(argument) = std::move(tile);
    for (Operation &op : block) {
      if (op.hasTrait<OpTrait::IsTerminator>())
        return getAll(op.getOperands());
      Tiles results = execute(&op);
      for (auto [result, tile] : llvm::zip(op.getResults(), results))
        at(result) = std::move(tile);
    }
    return {};
  }

  /// Only scalars are computed, and nothing is written.
  bool counting = false;
  int64_t dotOperations = 0;

private:
  Tile &at(Value value) { return values[value.getAsOpaquePointer()]; }

  Tiles getAll(ValueRange range) {
    return llvm::map_to_vector<1>(range, [&](Value value) { return at(value); });
  }

  SmallVector<const Tile *> pointTo(ValueRange range) {
    return llvm::map_to_vector(range, [&](Value value) -> const Tile * { return &at(value); });
  }

  int64_t getInt(Value value) {
    if (at(value).ints.empty())
      throw Stuck{value.getParentBlock()->getParentOp()};
    return at(value).ints[0];
  }

  Array getArray(Value array) { return inputs.arrays.lookup(attn::getArrayName(array)); }

  Run getRun(Value subscript) {
    if (auto tile = subscript.getDefiningOp<attn::TileOp>())
      return {getInt(tile.getStart()), getInt(tile.getLimit()), tile.getSize()};
    return {getInt(subscript), attn::kMaxExtent, 1};
  }

  SmallVector<Run, 0> getRuns(ValueRange subscripts) {
    return llvm::map_to_vector<0>(subscripts, [&](Value value) { return getRun(value); });
  }

  Offsets locate(Value array, ValueRange subscripts) {
    auto runs = getRuns(subscripts);
    if (auto paged = array.getDefiningOp<attn::PagedOp>()) {
      Run &slots = runs[paged.getSlotAxis()];
      slots.paged = locatePages(paged, getArray(array), getArray(paged.getTable()), getRuns(paged.getOrigin()), slots);
    }
    return locateBox(getArray(array), runs);
  }

  Tile getArgument(attn::ArgumentOp op) {
    if (op.getType().isInteger())
      return Tile(inputs.getInteger(op.getNameAttr()));
    Tile tile;
    if (op.getType().isFloat())
      tile.floats.push_back(static_cast<float>(inputs.reals.lookup(op.getName())));
    return tile;
  }

  void runGrid(attn::GridOp op) {
    auto writesResult = [](Operation *inner) {
      bool result =
          isa<attn::StoreOp, attn::ScatterOp>(inner) && inner->getOperand(1).getDefiningOp<attn::ArgumentOp>();
      return result || isa<attn::DotOp>(inner) ? WalkResult::interrupt() : WalkResult::advance();
    };
    // What a grid leaves in scratch may steer later ones.
    llvm::SaveAndRestore mode(counting, counting && op.walk(writesResult).wasInterrupted());
    Tiles extents = getAll(op.getExtents());
    if (llvm::any_of(op.getExtents(), [&](Value extent) { return getInt(extent) <= 0; }))
      return;
    Tiles point(extents.size(), Tile(int64_t{0}));
    for (size_t axis = point.size(); axis > 0;) {
      run(*op.getBody(), point);
      for (axis = point.size(); axis > 0 && ++point[axis - 1].ints[0] == extents[axis - 1].ints[0]; --axis)
        point[axis - 1].ints[0] = 0;
    }
  }

  Tiles runLoop(scf::ForOp op) {
    Tiles carried = getAll(op.getInitArgs());
    for (int64_t index = getInt(op.getLowerBound()); index < getInt(op.getUpperBound());
         index += getInt(op.getStep())) {
      carried.insert(carried.begin(), Tile(index));
      carried = run(*op.getBody(), std::move(carried));
    }
    return carried;
  }

  Tile computeKeep(attn::ScanOp op, int64_t start) {
    Block &predicate = op.getPredicate().front();
    Tiles positions;
    Tile inside(op.getKeep().getType());
    llvm::fill(inside.ints, 1);
    for (BlockArgument argument : predicate.getArguments()) {
      bool scanned = argument.getArgNumber() == op.getAxis();
      Run along = scanned ? Run{start, getInt(op.getStop()), op.getTileSize()} : getRun(op.getFixed());
      positions.push_back(makePositions(argument.getType(), argument.getArgNumber(), along.start));
      for (auto [flag, position] : llvm::zip(inside.ints, positions.back().ints))
        flag &= position < along.limit;
    }
    Tiles kept = run(predicate, std::move(positions));
    for (auto [flag, keep] : llvm::zip(inside.ints, kept[0].ints))
      flag &= keep;
    return inside;
  }

  Tiles runScan(attn::ScanOp op) {
    Tiles carried = getAll(op.getInits());
    int64_t first = getInt(op.getStart());
    int64_t count = llvm::divideCeilSigned(getInt(op.getStop()) - first, op.getTileSize());
    for (int64_t index = 0; index < count; ++index) {
      int64_t start = first + op.getTileSize() * (op.getOrder() == attn::Order::Ascending ? index : count - 1 - index);
      Tile keep = computeKeep(op, start);
      if (visit == Visit::KeptTiles && !llvm::is_contained(keep.ints, 1))
        continue;
      carried.insert(carried.begin(), {Tile(start), std::move(keep)});
      carried = run(*op.getBody(), std::move(carried));
    }
    return carried;
  }

  template <typename Op> Tiles runPositional(Op op, Tiles arguments) {
    Type type = op.getBody()->getArguments().back().getType();
    arguments.push_back(makePositions(type, 0, getRun(op.getRows()).start));
    arguments.push_back(makePositions(type, 1, getRun(op.getColumns()).start));
    return run(*op.getBody(), std::move(arguments));
  }

  Tiles runPatch(attn::PatchOp op) {
    return llvm::is_contained(at(op.getNeeded()).ints, 1) ? run(*op.getBody()) : Tiles{at(op.getSource())};
  }

  void print(attn::PrintOp op) {
    for (auto [index, piece] : llvm::enumerate(op.getPieces().getAsValueRange<StringAttr>())) {
      os << piece;
      if (size_t next = 0; index < op.getValues().size()) {
        Value value = op.getValues()[index];
        printTile(at(value), next, attn::getShape(value), getElementTypeOrSelf(value), os);
      }
    }
    os << '\n';
    os.flush();
  }

  /// When counting: whether an op is left out because it writes, or works on tiles or on what came from them.
  bool passOver(Operation *op) {
    if (auto dot = dyn_cast<attn::DotOp>(op))
      dotOperations += 2 * dot.getType().getNumElements() * attn::getShape(dot.getLhs())[1];
    auto isUnknown = [&](Value value) { return !isa<attn::ArrayType>(value.getType()) && at(value).size() == 0; };
    if (isa<attn::GridOp, scf::ForOp, scf::IfOp>(op) || isa<attn::KernelOp>(op->getParentOp()))
      return false;
    bool isScalar =
        isa<attn::PrintOp>(op) || (op->getNumResults() == 1 && !isa<TensorType>(op->getResult(0).getType()));
    return !isScalar || llvm::any_of(op->getOperands(), isUnknown);
  }

  Tiles execute(Operation *op) {
    if (counting && passOver(op))
      return {};
    if (std::optional<Tile> result = evaluateElementwise(op, pointTo(op->getOperands())))
      return {std::move(*result)};
    if (std::optional<Tile> result = evaluateTileOp(op, pointTo(op->getOperands())))
      return {std::move(*result)};
    Tiles results;
    TypeSwitch<Operation *>(op)
        .Case<attn::TileOp, attn::ScratchOp, attn::PagedOp>([](auto) {})
        .Case([&](attn::ArgumentOp op) { results = {getArgument(op)}; })
        .Case([&](attn::SizeOp op) { results = {Tile(inputs.getInteger(op.getExtent()))}; })
        .Case([&](attn::PrintOp op) { print(op); })
        .Case([&](attn::GridOp op) { runGrid(op); })
        .Case([&](scf::ForOp op) { results = runLoop(op); })
        .Case([&](attn::ScanOp op) { results = runScan(op); })
        .Case([&](scf::IfOp op) {
          if (Region &taken = op->getRegion(getInt(op.getCondition()) ? 0 : 1); !taken.empty())
            results = run(taken.front());
        })
        .Case([&](attn::PatchOp op) { results = runPatch(op); })
        .Case([&](attn::ScoreOp op) { results = runPositional(op, {at(op.getSource())}); })
        .Case([&](attn::BiasOp op) {
          results = runPositional(op, {});
          for (auto [sum, term] : llvm::zip(results[0].floats, at(op.getSource()).floats))
            sum += term;
        })
        .Case([&](attn::LoadOp op) {
          results.push_back(read(getArray(op.getArray()), locate(op.getArray(), op.getSubscripts()), op.getType()));
        })
        .Case([&](attn::StoreOp op) {
          write(getArray(op.getArray()), locate(op.getArray(), op.getSubscripts()), at(op.getValue()),
                op.getValue().getType(), op.getUpdate());
        })
        .Case([&](attn::GatherOp op) {
          Array array = getArray(op.getArray());
          results.push_back(
              read(array, locateElements(array, at(op.getMask()), pointTo(op.getIndices())), op.getType()));
        })
        .Case([&](attn::ScatterOp op) {
          Array array = getArray(op.getArray());
          write(array, locateElements(array, at(op.getMask()), pointTo(op.getIndices())), at(op.getValue()),
                op.getValue().getType(), op.getUpdate());
        })
        .Default([](Operation *op) { throw Stuck{op}; });
    return results;
  }

  const Inputs &inputs;
  Visit visit;
  raw_ostream &os;
  /// References to its tiles stay valid as it grows.
  std::unordered_map<void *, Tile> values;
};
} // namespace

LogicalResult evaluator::evaluate(attn::KernelOp kernel, const Inputs &inputs, Visit visit, raw_ostream &os) {
  try {
    Machine(inputs, visit, os).run(*kernel.getBody());
    return success();
  } catch (const Stuck &stuck) {
    return stuck.op->emitOpError("cannot be evaluated");
  }
}

std::optional<int64_t> evaluator::countDotOperations(attn::KernelOp kernel, const Inputs &inputs, raw_ostream &os) {
  try {
    Machine machine(inputs, Visit::KeptTiles, os);
    machine.counting = true;
    machine.run(*kernel.getBody());
    return machine.dotOperations;
  } catch (const Stuck &) {
    return std::nullopt;
  }
}

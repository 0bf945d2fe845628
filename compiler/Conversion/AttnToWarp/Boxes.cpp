//===- Boxes.cpp - The loads and stores of whole boxes --------------------===//

#include "compiler/Conversion/AttnToWarp/Boxes.h"

#include "compiler/Analysis/Explain.h"
#include "compiler/Analysis/HostExpression.h"
#include "compiler/Analysis/Signature.h"
#include "compiler/Analysis/Slice.h"
#include "dialects/Attn/Target.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace attnc;
using warp::kMmaDepth;

namespace {
/// TMA and cp.async need 16-byte alignment.
constexpr int64_t kAlignedBytes = 16;
/// A smaller matrix that feeds no dot is gathered.
constexpr int64_t kMinStreamedElements = 2048;
constexpr int64_t kMinVectorElements = 32;
constexpr int64_t kMaxBoxRows = 256;
constexpr size_t kMaxMapRank = 5;

/// A tile's start without the clamps that only state its range.
Value getUnclampedStart(attn::TileOp tile) {
  Value start = tile.getStart();
  if (auto low = start.getDefiningOp<arith::MaxSIOp>(); low && getConstantIntValue(low.getRhs()) == 0)
    start = low.getLhs();
  else
    return start;
  if (auto high = start.getDefiningOp<arith::MinSIOp>())
    start = high.getLhs();
  return start;
}

bool isAligned(Value value, int64_t elements, int depth = 0) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant % elements == 0;
  Operation *op = value.getDefiningOp();
  if (!op || depth > 8)
    return false;
  auto aligned = [&](Value operand) { return isAligned(operand, elements, depth + 1); };
  if (isa<arith::MulIOp>(op))
    return llvm::any_of(op->getOperands(), aligned);
  return isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp, arith::MaxSIOp>(op) &&
         llvm::all_of(op->getOperands(), aligned);
}

/// Whether the array's own bounds clip a tile as its limit would.
bool endsWithArray(attn::TileOp tile, attn::ArrayType array, unsigned axis) {
  std::optional<int64_t> start = getConstantIntValue(tile.getStart());
  std::optional<int64_t> limit = getConstantIntValue(tile.getLimit());
  return getHostExpression(tile.getLimit()) == array.getExtent(axis) ||
         (start && limit && *limit - *start >= tile.getSize());
}

/// Whether what pads a tile to a multiple of 16 lies outside the array.
bool padsOutside(attn::TileOp tile, attn::ArrayType array, unsigned axis) {
  return tile.getSize() % kMmaDepth == 0 || array.getStaticExtent(axis).value_or(attn::kMaxExtent) <= tile.getSize();
}

/// The box of an access, or why it has none. With `needsZeros`, what pads it must not be data.
std::variant<Box, StringRef> matchBox(attn::ArrayType array, OperandRange subscripts, bool needsZeros) {
  SmallVector<unsigned> tiled;
  for (auto [axis, subscript] : llvm::enumerate(subscripts))
    if (subscript.getDefiningOp<attn::TileOp>())
      tiled.push_back(axis);
  unsigned last = array.getRank() - 1;
  if (tiled.size() != 2 || tiled[1] != last)
    return "it is not a matrix along the array's last axis";
  int64_t aligned = kAlignedBytes / warp::getElementBytes(array.getElementType());
  auto rows = subscripts[tiled[0]].getDefiningOp<attn::TileOp>();
  auto columns = subscripts[last].getDefiningOp<attn::TileOp>();
  bool limited = !endsWithArray(rows, array, tiled[0]);
  if (array.getRank() > kMaxMapRank)
    return "the array has too many axes";
  if (array.getStaticExtent(last).value_or(0) % aligned != 0 || !isAligned(getUnclampedStart(columns), aligned) ||
      (needsZeros && array.getDims()[last] != array.getExtent(last)))
    return "its rows may not be contiguous and aligned to 16 bytes";
  if (!endsWithArray(columns, array, last) ||
      (needsZeros && (!padsOutside(columns, array, last) || !padsOutside(rows, array, tiled[0]))))
    return "it ends inside the array, where a copy cannot clip it";
  return Box{rows, columns, tiled[0], limited, subscripts};
}

/// TMA can always describe scratch whose rows are aligned, so a vector of it needs no alternative.
std::optional<Box> matchVector(attn::LoadOp load) {
  auto scratch = load.getArray().getDefiningOp<attn::ScratchOp>();
  auto tile = load.getSubscripts().back().getDefiningOp<attn::TileOp>();
  if (!scratch || !tile || load.getType().getRank() != 1 || scratch.getType().getRank() < 2 ||
      scratch.getType().getRank() > kMaxMapRank || !load.getType().getElementType().isF32())
    return std::nullopt;
  unsigned last = scratch.getType().getRank() - 1;
  constexpr int64_t kAligned = kAlignedBytes / 4;
  if (tile.getSize() < kMinVectorElements || tile.getSize() > kMaxBoxRows || tile.getSize() % kAligned != 0 ||
      !isAligned(tile.getLimit(), kAligned) ||
      getHostExpression(tile.getLimit()) != scratch.getType().getExtent(last) ||
      !isAligned(getUnclampedStart(tile), kAligned))
    return std::nullopt;
  return Box{nullptr, tile, last - 1, false, load.getSubscripts()};
}

/// The box of a load, or why it has none.
std::variant<Box, StringRef> matchMatrix(attn::LoadOp load, bool byWarp) {
  std::variant<Box, StringRef> match = matchBox(load.getArray().getType(), load.getSubscripts(), feedsDot(load));
  auto *box = std::get_if<Box>(&match);
  auto paged = load.getArray().getDefiningOp<attn::PagedOp>();
  if (!box || !paged)
    return match;
  if (box->rowAxis != paged.getSlotAxis() || box->rows.getSize() % kMmaDepth != 0)
    return "its rows are not a tile of the pages' slots";
  box->limited = true;
  box->run = std::gcd(static_cast<int64_t>(paged.getSize()), box->rows.getSize());
  // Only powers of two line up with the rows that threads take.
  box->run &= -box->run;
  while (box->run > 1 && !isAligned(getUnclampedStart(box->rows), box->run))
    box->run /= 2;
  if (!byWarp && (box->run < kMmaDepth || !feedsDot(load)))
    return "it is paged, and not an operand whose rows come 16 at a time from one page";
  return match;
}

/// Whether it is known ahead when and from where to load. A producer has no tiles to work that out with. Under
/// `byWarp`, only what is computed again for a later iteration must do without them.
template <typename Op> bool isKnownEarly(Op access, const DenseSet<StringAttr> &written, bool byWarp) {
  Slice slice;
  slice.addAccess(access);
  auto loop = access->template getParentOfType<scf::ForOp>();
  return llvm::none_of(slice.getOps(), [&](Operation *op) {
    if (byWarp && !(loop && loop->isAncestor(op)))
      return false;
    if (readsAny(op, written))
      return true;
    return llvm::any_of(op->getResults(),
                        [&](Value result) { return slice.contains(result) && isa<TensorType>(result.getType()); });
  });
}

bool precedesLoops(attn::LoadOp load, attn::GridOp grid) {
  Operation *statement = grid.getBody()->findAncestorOpInBlock(*load);
  return llvm::none_of(llvm::make_range(grid.getBody()->begin(), statement->getIterator()),
                       [](Operation &op) { return holds<scf::ForOp>(&op); });
}

/// Whether a subscript's indices in one iteration of `loop` differ from those in every other.
bool advancesWith(Value subscript, scf::ForOp loop) {
  auto tile = subscript.getDefiningOp<attn::TileOp>();
  Value start = tile ? getUnclampedStart(tile) : subscript;
  if (auto sum = start.getDefiningOp<arith::AddIOp>(); sum && loop.isDefinedOutsideOfLoop(sum.getRhs()))
    start = sum.getLhs();
  int64_t step = 1;
  if (auto product = start.getDefiningOp<arith::MulIOp>()) {
    start = product.getLhs();
    step = getConstantIntValue(product.getRhs()).value_or(0);
  }
  return start == loop.getInductionVar() && step >= (tile ? tile.getSize() : 1);
}
} // namespace

SmallVector<Value> Box::getOrigin() const {
  return llvm::map_to_vector(subscripts, [](Value subscript) {
    auto tile = subscript.getDefiningOp<attn::TileOp>();
    return tile ? Value(tile.getStart()) : subscript;
  });
}

bool attnc::feedsDot(Value value) {
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    if (auto transpose = dyn_cast<attn::TransposeOp>(use.getOwner()))
      return feedsDot(transpose);
    return isa<attn::DotOp>(use.getOwner()) && use.getOperandNumber() < 2;
  });
}

bool attnc::becomesFactor(Value value) {
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next].getUsers())
      if (user->hasTrait<OpTrait::Elementwise>() && user->getBlock() == value.getParentBlock() &&
          llvm::none_of(user->getOperands(), [](Value other) { return other.getDefiningOp<attn::DotOp>(); }))
        reached.insert(user->getResult(0));
  return llvm::any_of(llvm::drop_begin(reached), [](Value factor) {
    return llvm::any_of(factor.getUses(), [](OpOperand &use) {
      return isa<attn::TransposeOp>(use.getOwner()) ? feedsDot(use.getOwner()->getResult(0))
                                                    : isa<attn::DotOp>(use.getOwner()) && use.getOperandNumber() == 1;
    });
  });
}

bool attnc::isReadTransposed(attn::LoadOp load) {
  return !load->use_empty() && !feedsDot(load) && llvm::all_of(load->getUsers(), llvm::IsaPred<attn::TransposeOp>);
}

SmallVector<int64_t> attnc::padMatrix(ArrayRef<int64_t> shape, Type element) {
  constexpr int64_t kNarrowestSwizzle = 32;
  int64_t columns = std::max(kMmaDepth, kNarrowestSwizzle / warp::getElementBytes(element));
  return {static_cast<int64_t>(llvm::alignTo(shape[0], kMmaDepth)),
          static_cast<int64_t>(llvm::alignTo(shape[1], columns))};
}

int64_t attnc::chooseSwizzle(ArrayRef<int64_t> shape, Type element) {
  return std::gcd<int64_t>(128, padMatrix(shape, element)[1] * warp::getElementBytes(element));
}

SmallVector<StagedLoad> attnc::findStagedLoads(attn::GridOp grid, bool stream, bool byWarp, bool preload) {
  DenseSet<StringAttr> written = findWrittenArrays(grid);
  SmallVector<StagedLoad> staged;
  bool hasDots = holds<attn::DotOp>(grid);
  grid.walk([&](attn::LoadOp load) {
    bool large = load.getType().getRank() == 2 &&
                 (load.getType().getNumElements() >= kMinStreamedElements || (byWarp && becomesFactor(load)));
    // In a grid with no dots, the next point's loads are all that can hide this one's.
    bool repeated = load->getParentOfType<scf::ForOp>() || !hasDots;
    if (std::optional<Box> vector = matchVector(load);
        vector && stream && repeated && !readsAny(load, written) && isKnownEarly(load, written, byWarp))
      staged.push_back({load, *vector});
    if (!feedsDot(load) && !(large && (repeated ? stream : preload && precedesLoops(load, grid))))
      return;
    std::variant<Box, StringRef> match = matchMatrix(load, byWarp);
    if (load.getType().getDimSize(0) > kMaxBoxRows)
      match = "it has more than 256 rows";
    else if (readsAny(load, written))
      match = "the grid also writes the array";
    else if (!isKnownEarly(load, written, byWarp))
      match = "its place depends on a tile's contents";
    if (auto *box = std::get_if<Box>(&match))
      staged.push_back({load, *box});
    else
      explain(load.getLoc(),
              (feedsDot(load) ? "this operand of a dot" : "this matrix") +
                  Twine(byWarp ? " is not loaded by cp.async, because " : " is not loaded by TMA, because ") +
                  std::get<StringRef>(match));
  });
  return staged;
}

SmallVector<SentSum> attnc::findSentSums(attn::GridOp grid) {
  DenseSet<StringAttr> written = findWrittenArrays(grid);
  SmallVector<SentSum> sums;
  grid.walk([&](attn::StoreOp store) {
    if (store.getUpdate() != attn::Update::Add || !store.getValue().getDefiningOp<attn::DotOp>() ||
        !store->getParentOfType<scf::ForOp>() || attn::getShape(store.getValue())[0] > kMaxBoxRows ||
        !store.getArray().getType().getElementType().isF32() || !isKnownEarly(store, written, /*byWarp=*/false))
      return;
    if (std::optional<Box> box = matchBoxStore(store, grid))
      sums.push_back({store, *box});
  });
  return sums;
}

std::optional<Box> attnc::matchBoxStore(attn::StoreOp store, Operation *root) {
  std::variant<Box, StringRef> match = matchBox(store.getArray().getType(), store.getSubscripts(), /*needsZeros=*/true);
  Type element = store.getArray().getType().getElementType();
  bool adds = store.getUpdate() == attn::Update::Add;
  auto conflicts = [&](Operation *user) {
    return user != store && root->isAncestor(user) && !(adds && attn::getUpdate(user) == attn::Update::Add);
  };
  if (!isa<FloatType>(element) || !std::holds_alternative<Box>(match) ||
      llvm::any_of(store.getArray().getUsers(), conflicts))
    return std::nullopt;
  for (auto loop = store->getParentOfType<scf::ForOp>(); loop && !adds; loop = loop->getParentOfType<scf::ForOp>())
    if (llvm::none_of(store.getSubscripts(), [&](Value subscript) { return advancesWith(subscript, loop); }))
      return std::nullopt;
  return std::get<Box>(match);
}

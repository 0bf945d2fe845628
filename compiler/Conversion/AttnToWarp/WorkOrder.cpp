//===- WorkOrder.cpp - The order in which blocks take a grid's points -----===//

#include "compiler/Conversion/AttnToWarp/WorkOrder.h"

#include "compiler/Analysis/HostExpression.h"
#include "compiler/Analysis/IntegerSemantics.h"
#include "compiler/Analysis/Slice.h"
#include "dialects/Attn/Target.h"

using namespace attnc;

namespace {
constexpr int64_t kSquareSide = 16;
/// Short points wait for memory, and long ones for arithmetic. In a larger section, all blocks would be at short ones
/// together: causal attention over 1,024 tokens measured 10% slower.
constexpr int64_t kUnevenSection = 8;
/// With two points for each multiprocessor, a section's short ones can make up for its long ones. In a smaller last
/// section, the longest would end well after all the others.
constexpr int64_t kLastSectionPoints = 256;

Attribute number(Attribute like, int64_t value) { return Builder(like.getContext()).getI64IntegerAttr(value); }

/// A product that stops growing well before it could overflow.
Attribute multiply(Attribute lhs, Attribute rhs) {
  if (lhs == number(lhs, 1))
    return rhs;
  return makeHostExpression("min", makeHostExpression("*", lhs, rhs), number(lhs, 2 * attn::kMaxExtent));
}

Attribute divideUp(Attribute lhs, Attribute rhs) {
  return makeHostExpression("+", makeHostExpression("//", makeHostExpression("-", lhs, number(lhs, 1)), rhs),
                            number(lhs, 1));
}

/// The summed lengths of a grid's loops at one index along `axis`, for typical sizes and arguments.
int64_t sampleWork(attn::GridOp grid, unsigned axis, int64_t index) {
  DenseMap<Value, std::optional<int64_t>> known;
  for (BlockArgument argument : grid.getBody()->getArguments())
    known[argument] = argument.getArgNumber() == axis ? index : 0;
  int64_t work = 0;
  grid.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      work += std::min(known.lookup(loop.getUpperBound()).value_or(0), attn::kMaxExtent);
    else if (isa<attn::SizeOp, attn::ArgumentOp>(op))
      known[op->getResult(0)] = isa<attn::SizeOp>(op) ? 1 << 14 : 1 << 10;
    else if (std::optional<int64_t> value = computeInteger(op, [&](Value operand) { return known.lookup(operand); }))
      known[op->getResult(0)] = value;
  });
  return work;
}

/// Whether, along an axis, a loop that always loads a tile may load the same one again: it ignores the index, or takes
/// it modulo something.
bool repeatsLoads(Value index, ArrayRef<StagedLoad> loads) {
  SmallVector<Value> remainders;
  for (Operation *user : index.getUsers())
    if (isa<attn::ModOp>(user))
      remainders.push_back(user->getResult(0));
  return llvm::any_of(loads, [&](StagedLoad staged) {
    Slice place(remainders);
    for (Value origin : staged.box.getOrigin())
      place.add(origin);
    return isa<scf::ForOp>(staged.load->getParentOp()) && !place.contains(index);
  });
}

/// The operands that a loop loads at the same times, and from the same places, whatever `index` is.
SmallVector<attn::LoadOp> findSharedLoads(Value index, ArrayRef<StagedLoad> loads) {
  SmallVector<attn::LoadOp> shared;
  for (StagedLoad staged : loads) {
    Slice access;
    access.addAccess(staged.load);
    if (staged.load->getParentOfType<scf::ForOp>() && feedsDot(staged.load) && !staged.box.run &&
        !access.contains(index))
      shared.push_back(staged.load);
  }
  return shared;
}
} // namespace

std::optional<unsigned> attnc::findUnevenAxis(attn::GridOp grid) {
  Slice lengths;
  grid.walk([&](scf::ForOp loop) { lengths.add(loop.getUpperBound()); });
  grid.walk([&](scf::IfOp branch) {
    // Beside the dots of a loop, a load is little work.
    auto loop = branch->getParentOfType<scf::ForOp>();
    if (holds<attn::DotOp, scf::ForOp>(branch) || (holds<attn::LoadOp>(branch) && !(loop && holds<attn::DotOp>(loop))))
      lengths.add(branch.getCondition());
  });
  for (BlockArgument index : llvm::reverse(grid.getBody()->getArguments()))
    if (lengths.contains(index))
      return index.getArgNumber();
  return std::nullopt;
}

WorkOrder::WorkOrder(attn::GridOp grid, ArrayRef<StagedLoad> loads, attn::ScheduleAttr schedule)
    : extents(llvm::map_to_vector(grid.getExtents(), getHostExpression)) {
  std::optional<unsigned> uneven = findUnevenAxis(grid);
  inner = uneven.value_or(extents.size() - 1);
  Attribute one = number(extents[0], 1);
  others = section = one;
  Attribute least = one;
  for (bool repeats : {false, true})
    for (unsigned axis : llvm::seq<unsigned>(extents.size()))
      if (axis != inner && repeatsLoads(grid.getBody()->getArgument(axis), loads) == repeats)
        flattened.push_back(axis);
  for (unsigned axis : flattened)
    others = multiply(others, extents[axis]);

  Attribute elements = one;
  std::array<bool, 2> dependence{};
  for (StagedLoad staged : loads) {
    if (!staged.load->getParentOfType<scf::ForOp>() || !staged.box.rows)
      continue;
    attn::ArrayType array = staged.load.getArray().getType();
    elements = makeHostExpression("+", elements,
                                  multiply(array.getExtent(staged.box.rowAxis), array.getExtent(array.getRank() - 1)));
    Slice place;
    for (Value index : staged.box.getOrigin())
      place.add(index);
    dependence[place.contains(grid.getBody()->getArgument(inner))] = true;
  }
  // Sums in f32 take about as much again as the operands that they come from.
  bool adds = grid.walk([](attn::StoreOp store) {
                    return store.getUpdate() == attn::Update::Add ? WalkResult::interrupt() : WalkResult::advance();
                  })
                  .wasInterrupted();
  if (uneven) {
    descending = sampleWork(grid, inner, 16) >= sampleWork(grid, inner, 0);
    Attribute fitting = makeHostExpression(
        "max", makeHostExpression("//", number(one, getTarget(grid).cacheBytes / (adds ? 4 : 2)), elements), one);
    section = makeHostExpression("min", others, makeHostExpression("min", fitting, number(one, kUnevenSection)));
    least = divideUp(number(one, kLastSectionPoints), makeHostExpression("max", extents[inner], one));
  } else if (dependence[0] && dependence[1]) {
    section = makeHostExpression("min", others, number(one, kSquareSide / (adds ? 2 : 1)));
  }
  if (schedule.getSection() > 0)
    section = makeHostExpression("min", others, number(one, schedule.getSection()));
  Attribute rest = makeHostExpression("-", others, makeHostExpression("max", section, least));
  lastStart = makeHostExpression(
      "*", makeHostExpression("//", makeHostExpression("max", rest, number(one, 0)), section), section);

  if (schedule.getMulticast() && !schedule.getBalance() && !schedule.getWarpMma())
    shared = findSharedLoads(grid.getBody()->getArgument(inner), loads);
  if (!shared.empty())
    paired = makeHostExpression("-", one, makeHostExpression("%", extents[inner], number(one, warp::kClusterBlocks)));
}

Attribute WorkOrder::getItems() const { return multiply(others, extents[inner]); }

SmallVector<Value> WorkOrder::decode(OpBuilder &builder, Location loc, Int item) const {
  auto host = [&](Attribute expression) {
    return Int(builder, loc, builder.createOrFold<attn::SizeOp>(loc, builder.getI64Type(), expression)).to(32);
  };
  Attribute ranks = extents[inner];
  Int whole = item;
  if (paired) {
    ranks = makeHostExpression("//", ranks, makeHostExpression("+", paired, number(paired, 1)));
    item = item >> host(paired);
  }
  Int span = host(multiply(section, ranks));
  Int first = item / span * host(section);
  Int width = host(section);
  if (section != number(section, 1)) {
    first = first.min(host(lastStart));
    width = (first < host(lastStart)).select(width, host(others) - first);
  }
  Int within = item - first * host(ranks);
  Int rank = within / width;
  if (paired)
    rank = (rank << host(paired)) + (whole & host(paired));
  Int rest = first + within % width;

  SmallVector<Value> point(extents.size());
  point[inner] = descending ? host(extents[inner]) - 1 - rank : rank;
  for (unsigned axis : llvm::reverse(flattened)) {
    point[axis] = axis == flattened.front() ? rest : rest % host(extents[axis]);
    rest = rest / host(extents[axis]);
  }
  return point;
}

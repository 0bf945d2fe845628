//===- Layouts.h - Giving every tensor of a role a layout -------*- C++ -*-===//
//
// Dots fix the layout of their results, and that spreads forward to what is
// computed from them: those values have a *home*. The rest (positions, constants,
// gathers, broadcasts) are computed afresh in each layout that a user asks for.
// A value that is wanted away from its home goes through shared memory.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_CONVERSION_ATTNTOWARP_LAYOUTS_H
#define ATTNC_COMPILER_CONVERSION_ATTNTOWARP_LAYOUTS_H

#include "dialects/Warp/WarpOps.h"

namespace attnc {

/// Declares shared memory at the start of the stage that holds `inside`.
warp::AllocOp allocateShared(Operation *inside, warp::BufferType type, int64_t count, bool scratch);

class Layouts {
public:
  /// Finds the homes.
  explicit Layouts(warp::RoleOp role);

  bool isInAccumulator(Value tensor) const;

  /// Rewrites the role. Ops without a home may have been added since the homes were found.
  void apply();

private:
  using Layout = warp::Layout;

  Layout getAccumulator(Value tensor) const;
  Layout getDefault(Value tensor) const;
  std::optional<Layout> findHome(ValueRange candidates) const;
  bool isOnlyFactor(Value value) const;
  std::optional<Layout> inferResult(Operation *op, bool defaults) const;
  Layout getReduced(attn::ReduceOp op) const;
  bool spread(Block &block, bool defaults);

  Layout getWanted(OpOperand &operand) const;
  void demandOperands(Operation *op);
  Value provide(Value tensor, const Layout &layout);
  void splitReduction(attn::ReduceOp op);

  warp::RoleOp role;
  int warps;
  bool byWarp;
  /// What the right operands in registers are computed from. Those reads have no home.
  DenseSet<Value> factors;
  DenseMap<Value, Layout> homes;
  DenseMap<std::pair<Value, Type>, Value> provided;
  SmallVector<std::pair<OpOperand *, Layout>, 0> demands;
};

} // namespace attnc

#endif // ATTNC_COMPILER_CONVERSION_ATTNTOWARP_LAYOUTS_H

//===- Search.h - Trying schedules on a grid --------------------*- C++ -*-===//
//
// The planner has no model of the later passes. It runs them on a copy of the grid
// under each schedule that it considers, and measures what comes out.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_TRANSFORMS_PLAN_SEARCH_H
#define ATTNC_COMPILER_TRANSFORMS_PLAN_SEARCH_H

#include "dialects/Attn/Target.h"

#include "llvm/Support/Threading.h"

namespace attnc::plan {

/// In the order of the attribute's parameters.
enum Field : uint8_t {
  Warpgroups,
  Stages,
  Outer,
  Resident,
  Overlap,
  Pingpong,
  Staging,
  Balance,
  Shallow,
  Stream,
  Lean,
  WarpMma,
  Warps,
  Guess,
  Section,
  Sender,
  Preload,
  Multicast,
  NumFields
};
using Fields = std::array<int, NumFields>;
using Pins = std::array<std::optional<int>, NumFields>;

constexpr int kMaxShallow = 2;

/// Drops this thread's remarks, and with `errors` all its diagnostics. Other threads may share the context.
class Silence : ScopedDiagnosticHandler {
public:
  Silence(MLIRContext *context, bool errors)
      : ScopedDiagnosticHandler(context, [errors, thread = llvm::get_threadid()](Diagnostic &diagnostic) {
          return success(llvm::get_threadid() == thread &&
                         (errors || diagnostic.getSeverity() == DiagnosticSeverity::Remark));
        }) {}
};

struct Trial {
  attn::ScheduleAttr schedule;
  int64_t sharedBytes = 0;
  bool fits = false;
  /// For each thread, with those of addresses, counters and the temporaries of arithmetic.
  int64_t registers = 0, registerLimit = 0;
  /// Whether those and the largest dot's result fit, which cannot be spilled.
  bool holdsAccumulator = false;
  bool spills = false;
  bool overlaps = false, guesses = false, takesTurns = false;
  /// The warpgroups wait for each other outside the loops.
  bool meets = false;
  /// A loop reads a ring of one buffer, so it waits for each load.
  bool starves = false;
};

struct Plan {
  Trial trial;
  /// Smaller tiles would have allowed a better schedule.
  bool cramped;
};

struct Search {
  /// Tries `fields`, as far as the pins allow.
  FailureOr<Trial> measure() const;

  attn::GridOp grid;
  Pins pins;
  Fields fields{};
};

/// One for each kind of dot.
FailureOr<Plan> planWgmma(Search search);
FailureOr<Plan> planWarpMma(Search search);

/// The rows of the tallest dot, or 0 if there is none.
int64_t countDotRows(attn::GridOp grid);

/// Whether a grid has tiles for which one warpgroup has too few registers.
bool hasLargeTiles(attn::GridOp grid);

} // namespace attnc::plan

#endif // ATTNC_COMPILER_TRANSFORMS_PLAN_SEARCH_H

//===- WarpMma.cpp - Planning for warps that load their own operands ------===//
//
// With all their registers, 8 warps fill a multiprocessor. Two blocks of 4 are best:
// a warp then has twice the rows, so each fragment that it reads serves two
// instructions, and one block's dots run under the other's arithmetic.
//
//===----------------------------------------------------------------------===//

#include "compiler/Conversion/Passes.h"
#include "compiler/Transforms/Plan/Search.h"
#include "dialects/Warp/WarpOps.h"

using namespace attnc;
using namespace attnc::plan;

namespace {
constexpr int kFullWarpgroups = 2;
constexpr int kMaxStages = 4;

/// Whether a grid reduces matrices, and one warp can hold any of its tiles.
bool reducesSmallTiles(attn::GridOp grid) {
  constexpr int64_t kMostElements = 1024;
  bool reduces = false;
  int64_t largest = 0;
  grid.walk([&](Operation *op) {
    reduces |= isa<attn::ReduceOp>(op) && attn::getShape(op->getOperand(0)).size() > 1;
    for (Value result : op->getResults())
      largest = std::max(largest, ShapedType::getNumElements(attn::getShape(result)));
  });
  return reduces && largest <= kMostElements;
}

class Planner : Search {
public:
  explicit Planner(const Search &search) : Search(search) {}

  FailureOr<Plan> run() {
    FailureOr<Trial> best = fitSmallest(/*stream=*/true);
    if (succeeded(best) && !best->fits)
      best = fitSmallest(/*stream=*/false);
    if (failed(best))
      return failure();

    // Rings get a second buffer, as many of them as leaves room for the same blocks.
    for (int shallow = 0; shallow <= kMaxShallow && pins[Stages] != 1; ++shallow) {
      fields[Stages] = 2;
      fields[Shallow] = shallow;
      if (FailureOr<Trial> trial = measure();
          succeeded(trial) && rank(*trial) >= rank(*best) && (!fields[Warps] || fills(*trial)))
        return Plan{shallow == 0 && fields[Warps] ? deepen(*trial) : *trial, isCramped(*best)};
    }
    return Plan{*best, isCramped(*best)};
  }

private:
  int64_t countWarps(const Trial &trial) const {
    return getTarget(grid).countBlocks(trial.sharedBytes) * countComputingWarps(trial.schedule);
  }

  bool fills(const Trial &trial) const { return countWarps(trial) >= int64_t{kFullWarpgroups} * warp::kGroupWarps; }

  /// Few rows do little work for each byte, so they need many bytes in flight.
  Trial deepen(Trial best) {
    while (++fields[Stages] <= kMaxStages)
      if (FailureOr<Trial> trial = measure(); succeeded(trial) && fills(*trial))
        best = *trial;
    return best;
  }

  /// A warp that has whole rows shares nothing with the others, and never waits for them.
  std::optional<Trial> fitFewRows(bool stream) {
    int64_t rows = countDotRows(grid);
    if ((rows == 0 && !reducesSmallTiles(grid)) || rows > kFewRows || pins[Warpgroups] || pins[Warps])
      return std::nullopt;
    auto warps = static_cast<int>(llvm::divideCeilSigned(std::max<int64_t>(rows, 1), warp::kMmaDepth));
    for (int resident = attn::hasF32Dot(grid) ? 0 : 1; resident >= 0; --resident) {
      fields = {1, pins[Shallow] > 0 ? 2 : 1, 1, resident, 0, 0, 1, 0, 0, stream, 0, 1, warps};
      if (FailureOr<Trial> trial = measure();
          succeeded(trial) && !trial->spills && countWarps(*trial) >= warp::kGroupWarps)
        return trial;
    }
    return std::nullopt;
  }

  /// Smaller tiles are also better if only these ones' registers rule out two blocks, unless splitting f32 takes them.
  bool isCramped(const Trial &trial) const {
    return !fills(trial) || (trial.schedule.getWarpgroups() > 1 && !pins[Warpgroups] && holds<attn::DotOp>(grid) &&
                             !attn::hasF32Dot(grid) && getTarget(grid).countBlocks(trial.sharedBytes) > 1);
  }

  /// Higher is better.
  std::tuple<bool, int64_t, bool> rank(const Trial &trial) const {
    return {trial.fits, std::min<int64_t>(trial.registerLimit - trial.registers, 0), fills(trial)};
  }

  /// With one buffer for each load, gives up residency and then takes more warps, until nothing spills.
  FailureOr<Trial> fitSmallest(bool stream) {
    if (std::optional<Trial> few = fitFewRows(stream))
      return *few;
    std::optional<Trial> best;
    Fields chosen{};
    int fewest = holds<attn::DotOp>(grid) || !hasLargeTiles(grid) || pins[Warps] > 0 ? 1 : kFullWarpgroups;
    for (int warpgroups = fewest; warpgroups <= (pins[Warps] > 0 ? 1 : kFullWarpgroups); ++warpgroups) {
      // The halves of a resident f32 operand would take twice its registers.
      for (int resident = attn::hasF32Dot(grid) ? 0 : 1; resident >= 0; --resident) {
        fields = {warpgroups, pins[Shallow] > 0 ? 2 : 1, 1, resident, 0, 0, 1, 0, 0, stream, 0, 1};
        FailureOr<Trial> trial = measure();
        if (failed(trial) || (trial->fits && !trial->spills && fills(*trial)))
          return trial;
        if (!best || rank(*trial) > rank(*best)) {
          best = trial;
          chosen = fields;
        }
      }
    }
    fields = chosen;
    return *best;
  }
};
} // namespace

FailureOr<Plan> plan::planWarpMma(Search search) { return Planner(search).run(); }

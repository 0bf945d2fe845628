//===- Search.cpp - Trying schedules on a grid ----------------------------===//

#include "compiler/Transforms/Plan/Search.h"

#include "compiler/Analysis/RegisterPressure.h"
#include "compiler/Conversion/Passes.h"
#include "compiler/Transforms/Passes.h"

using namespace attnc;
using namespace attnc::plan;
using namespace attnc::warp;

namespace {
constexpr int64_t kThreadRegisters = 255;
/// For addresses, counters and the temporaries of arithmetic.
constexpr int64_t kSpareRegisters = 16;
constexpr int64_t kSlackRegisters = 8;
/// mma.sync also needs its fragments and their addresses, and for f32 their halves and partial sums.
constexpr int64_t kFragmentRegisters = 20;
constexpr int64_t kF32FragmentRegisters = 44;
/// A ramp depends on no dot, so ptxas computes it while they run.
constexpr int64_t kRampRegisters = 16;
/// ptxas interleaves the long chains of several elements.
constexpr int64_t kTanhRegisters = 12;

void measureRegisters(Trial &trial, StageOp stage, bool hasF32) {
  RoleOp role = *stage.getOps<RoleOp>().begin();
  int64_t spare = kSpareRegisters;
  if (trial.schedule.getWarpMma()) {
    spare += (hasF32 ? kF32FragmentRegisters : kFragmentRegisters) + getTarget(stage).scalarRegisters;
    spare += holds<attn::RampOp>(role) ? kRampRegisters : 0;
    spare += holds<math::TanhOp>(role) ? kTanhRegisters : 0;
    trial.registerLimit = std::min(kThreadRegisters, kBlockRegisters / kWarpLanes / stage.getNumWarps());
  } else {
    trial.registerLimit = static_cast<int64_t>(role.getRegisters().value_or(kThreadRegisters));
  }
  trial.registers = estimateRegisters(role) + spare;
  // ptxas needs some slack, so a consumer that would be full takes the registers of the producer.
  int64_t slack = trial.schedule.getLean() || trial.schedule.getWarpMma() ? 0 : kSlackRegisters;
  // Three warpgroups gain nothing from that, and the loads that a fill has in flight leave them no slack to give up.
  if (trial.schedule.getWarpgroups() == 3 && holds<FillOp>(role))
    slack = kSlackRegisters;
  trial.spills = trial.registers + slack > trial.registerLimit;
  int64_t largest = 0;
  role.walk([&](MmaOp mma) { largest = std::max(largest, countRegisters(mma.getType())); });
  // Only wgmma needs a whole result in registers at once.
  trial.holdsAccumulator = trial.schedule.getWarpMma() || largest + spare <= trial.registerLimit;
}
} // namespace

FailureOr<Trial> Search::measure() const {
  auto get = [&](Field field) { return pins[field].value_or(fields[field]); };
  bool overlap = pins[Overlap].value_or(fields[Overlap] && get(Stages) > 1) && !get(WarpMma);
  bool pingpong = pins[Pingpong].value_or(fields[Pingpong] && get(Warpgroups) > 1) && !get(WarpMma);
  Trial trial{attn::ScheduleAttr::getChecked(
      [&] { return emitError(grid->getLoc(), "in the schedule, "); }, grid->getContext(), get(Warpgroups), get(Stages),
      get(Outer), get(Resident) != 0, overlap, pingpong, get(Staging), get(Balance) && !get(WarpMma), get(Shallow),
      get(Stream) != 0, get(Lean) && !get(WarpMma), get(WarpMma) != 0, get(Warps), get(Guess) != 0, get(Section),
      get(Sender) && !get(WarpMma), get(Preload) && !get(WarpMma), get(Multicast) && !get(WarpMma))};
  if (!trial.schedule)
    return failure();
  Silence quiet(grid->getContext(), /*errors=*/false);
  FailureOr<StageOp> stage = mapGrid(grid, trial.schedule);
  if (failed(stage))
    return failure();
  deferFolds(*stage);
  trial.guesses = guessMaxima(*stage) > 0;
  trial.overlaps = overlapDots(*stage) > 0;
  trial.takesTurns = holds<TakeBatonOp>(*stage);
  stage->walk([&](SyncOp sync) { trial.meets |= !sync->getParentOfType<scf::ForOp>(); });
  prefetch(*stage);
  stage->walk([&](SlotOp slot) {
    trial.starves |= slot->getParentOfType<scf::ForOp>() && slot.getRing().getType().getStages() == 1 &&
                     llvm::any_of(slot->getUsers(), llvm::IsaPred<MmaOp, ReadOp>);
  });
  lowerRings(*stage);
  trial.sharedBytes = placeShared(*stage);
  trial.fits = trial.sharedBytes <= getTarget(grid).sharedBytes;
  measureRegisters(trial, *stage, attn::hasF32Dot(grid));
  stage->erase();
  return trial;
}

int64_t plan::countDotRows(attn::GridOp grid) {
  int64_t rows = 0;
  grid.walk([&](attn::DotOp dot) { rows = std::max(rows, dot.getType().getDimSize(0)); });
  return rows;
}

bool plan::hasLargeTiles(attn::GridOp grid) {
  bool large = false;
  grid.walk([&](Operation *op) {
    for (Value operand : op->getOperands()) {
      ArrayRef<int64_t> shape = attn::getShape(operand);
      large |= !isa<attn::TransposeOp>(op) && ShapedType::getNumElements(shape) > 4096 &&
               (shape[0] > kMmaRows || ShapedType::getNumElements(shape) > 16384);
    }
  });
  return large;
}

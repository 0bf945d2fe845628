//===- Plan.cpp - Choosing a schedule -------------------------------------===//

#include "compiler/Analysis/Explain.h"
#include "compiler/Conversion/AttnToWarp/Boxes.h"
#include "compiler/Conversion/Passes.h"
#include "compiler/Transforms/Passes.h"
#include "compiler/Transforms/Plan/Search.h"

#include "llvm/Support/FormatVariadic.h"

namespace attnc {
#define GEN_PASS_DEF_PLANPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using namespace attnc::plan;

namespace {
constexpr std::array<StringLiteral, NumFields> kFieldNames = {
    "warpgroups", "stages", "outer",    "resident", "overlap", "pingpong", "staging", "balance", "shallow",
    "stream",     "lean",   "warp_mma", "warps",    "guess",   "section",  "sender",  "preload", "multicast"};
/// Past this, spilling would make the kernel useless and its compilation slow.
constexpr int64_t kMaxRegisters = 2048;

/// An entry such as `2.stages=3` is for the grid with that number alone.
FailureOr<Pins> parsePins(StringRef text, size_t grid, size_t grids, Location loc) {
  Pins pins;
  SmallVector<StringRef> entries;
  text.split(entries, ',', -1, /*KeepEmpty=*/false);
  for (StringRef entry : entries) {
    auto [name, value] = entry.split('=');
    size_t only = grid;
    if (auto [prefix, rest] = name.split('.'); !prefix.trim().getAsInteger(10, only))
      name = rest;
    if (only >= grids)
      return emitError(loc) << "the schedule names grid " << only << ", but the kernel has " << grids
                            << ", counted from 0";
    const auto *field = llvm::find(kFieldNames, name.trim());
    if (field == kFieldNames.end())
      return emitError(loc) << "a schedule has no field '" << name.trim() << "'; its fields are "
                            << llvm::join(kFieldNames, ", ");
    int number = 0;
    if (value.trim().getAsInteger(10, number))
      return emitError(loc) << "the schedule's field '" << *field << "' takes an integer, not '" << value << "'";
    auto index = static_cast<Field>(field - kFieldNames.begin());
    if (llvm::is_contained(
            {Resident, Overlap, Pingpong, Balance, Stream, Lean, WarpMma, Guess, Sender, Preload, Multicast}, index) &&
        number != 0 && number != 1)
      return emitError(loc) << "the schedule's field '" << *field << "' is 0 or 1, not " << number;
    if (only == grid)
      pins[index] = number;
  }
  return pins;
}

LogicalResult checkLimits(attn::GridOp grid, const Trial &trial) {
  const Target &target = getTarget(grid);
  if (!trial.fits)
    return emitError(grid.getLoc()) << "these tiles need " << trial.sharedBytes
                                    << " bytes of shared memory, but a block has " << target.sharedBytes << " on "
                                    << target.name << "; use smaller tiles";
  if (!trial.holdsAccumulator || trial.registers > kMaxRegisters)
    return emitError(grid.getLoc()) << "these tiles need " << trial.registers
                                    << " registers in each thread, but a thread has " << trial.registerLimit
                                    << "; use smaller tiles";
  return success();
}

void report(attn::GridOp grid, const Trial &trial) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << trial.schedule;
  explain(grid.getLoc(), "schedule: " + StringRef(text).split('<').second.drop_back());
  explain(grid.getLoc(),
          llvm::formatv("this takes {0} of {1} bytes of shared memory, and about {2} of {3} registers{4}",
                        trial.sharedBytes, getTarget(grid).sharedBytes, trial.registers, trial.registerLimit,
                        trial.spills ? "; the rest will spill, so smaller tiles may be faster" : ""));
}

bool prefersWarpMma(attn::GridOp grid) {
  // wgmma cannot transpose f32, nor split an operand that is in shared memory.
  if (!getTarget(grid).hasWgmma || attn::hasF32Dot(grid))
    return true;
  Silence quiet(grid->getContext(), /*errors=*/true);
  SmallVector<StagedLoad> byTma = findStagedLoads(grid, /*stream=*/true, /*byWarp=*/false);
  auto countPaged = [](ArrayRef<StagedLoad> loads) {
    return llvm::count_if(loads, [](const StagedLoad &staged) { return staged.box.run > 0; });
  };
  if (countPaged(byTma) < countPaged(findStagedLoads(grid, /*stream=*/true, /*byWarp=*/true)))
    return true;
  // wgmma would pad few rows to 64. Where a producer has nothing to do, many blocks hide more latency than one.
  int64_t rows = countDotRows(grid);
  return rows == 0 ? byTma.empty() : rows <= kFewRows;
}

LogicalResult planGrid(attn::GridOp grid, const Pins &pins) {
  bool byWarp = pins[WarpMma].value_or(pins[Warps] > 0 || prefersWarpMma(grid));
  FailureOr<Plan> plan = (byWarp ? planWarpMma : planWgmma)({grid, pins});
  if (failed(plan) || failed(checkLimits(grid, plan->trial)))
    return failure();
  grid.setScheduleAttr(plan->trial.schedule);
  report(grid, plan->trial);
  if (plan->cramped || plan->trial.spills)
    grid->getParentOfType<ModuleOp>()->setAttr(kCrampedAttr, UnitAttr::get(grid.getContext()));
  if (plan->trial.registers > plan->trial.registerLimit)
    grid->getParentOfType<ModuleOp>()->setAttr(kSpillsAttr, UnitAttr::get(grid.getContext()));
  return success();
}

struct PlanPass : attnc::impl::PlanPassBase<PlanPass> {
  using PlanPassBase::PlanPassBase;

  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<attn::KernelOp>()) {
      auto grids = llvm::to_vector(kernel.getOps<attn::GridOp>());
      for (auto [number, grid] : llvm::enumerate(grids)) {
        FailureOr<Pins> pins = parsePins(pinned, number, grids.size(), kernel.getLoc());
        if (failed(pins) || (!grid.getScheduleAttr() && failed(planGrid(grid, *pins))))
          return signalPassFailure();
      }
    }
  }
};
} // namespace

std::map<std::string, int> attnc::listFields(attn::ScheduleAttr schedule) {
  Fields values{schedule.getWarpgroups(), schedule.getStages(),   schedule.getOuter(),   schedule.getResident(),
                schedule.getOverlap(),    schedule.getPingpong(), schedule.getStaging(), schedule.getBalance(),
                schedule.getShallow(),    schedule.getStream(),   schedule.getLean(),    schedule.getWarpMma(),
                schedule.getWarps(),      schedule.getGuess(),    schedule.getSection(), schedule.getSender(),
                schedule.getPreload(),    schedule.getMulticast()};
  std::map<std::string, int> fields;
  for (auto [name, value] : llvm::zip(kFieldNames, values))
    fields.emplace(name, value);
  return fields;
}

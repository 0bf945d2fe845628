//===- Plan.cpp - Choosing a schedule -------------------------------------===//
//
// The planner has no model of the later passes. It runs them on a copy of the grid
// under each schedule that it considers, and measures what comes out.
//
//===----------------------------------------------------------------------===//

#include "compiler/Analysis/Explain.h"
#include "compiler/Analysis/RegisterPressure.h"
#include "compiler/Conversion/AttnToWarp/WorkOrder.h"
#include "compiler/Conversion/Passes.h"
#include "compiler/Transforms/Passes.h"

#include "llvm/Support/FormatVariadic.h"

namespace attnc {
#define GEN_PASS_DEF_PLANPASS
#include "compiler/Transforms/Passes.h.inc"
} // namespace attnc

using namespace attnc;
using namespace attnc::warp;

namespace {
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
  NumFields
};
constexpr std::array<StringLiteral, NumFields> kFieldNames = {"warpgroups", "stages",   "outer",   "resident",
                                                              "overlap",    "pingpong", "staging", "balance",
                                                              "shallow",    "stream",   "lean"};
using Fields = std::array<int, NumFields>;
using Pins = std::array<std::optional<int>, NumFields>;

constexpr int64_t kThreadRegisters = 255;
/// For addresses, counters and the temporaries of arithmetic.
constexpr int64_t kSpareRegisters = 16;
/// Past this, spilling would make the kernel useless and its compilation slow.
constexpr int64_t kMaxRegisters = 2048;
constexpr int kMaxStages = 4;
constexpr int kMaxShallow = 2;

FailureOr<Pins> parsePins(StringRef text, Location loc) {
  Pins pins;
  SmallVector<StringRef> entries;
  text.split(entries, ',', -1, /*KeepEmpty=*/false);
  for (StringRef entry : entries) {
    auto [name, value] = entry.split('=');
    const auto *field = llvm::find(kFieldNames, name.trim());
    if (field == kFieldNames.end())
      return emitError(loc) << "a schedule has no field '" << name.trim() << "'; its fields are "
                            << llvm::join(kFieldNames, ", ");
    int number = 0;
    if (value.trim().getAsInteger(10, number))
      return emitError(loc) << "the schedule's field '" << *field << "' takes an integer, not '" << value << "'";
    auto index = static_cast<Field>(field - kFieldNames.begin());
    if (llvm::is_contained({Resident, Overlap, Pingpong, Balance, Stream, Lean}, index) && number != 0 && number != 1)
      return emitError(loc) << "the schedule's field '" << *field << "' is 0 or 1, not " << number;
    pins[index] = number;
  }
  return pins;
}

struct Trial {
  attn::ScheduleAttr schedule;
  int64_t sharedBytes = 0;
  int64_t registers = 0, registerLimit = 0;
  /// The registers of the largest dot's result, which cannot be spilled.
  int64_t accumulator = 0;
  bool overlaps = false;
  /// A dot in a loop reads a ring of one buffer, so it waits for each load.
  bool starves = false;

  /// ptxas needs some slack, so a consumer that would be full takes the registers of the producer.
  bool spills() const { return registers + kSpareRegisters + (schedule.getLean() ? 0 : 8) > registerLimit; }
  bool fits() const { return sharedBytes <= kSharedBytes; }
};

class Planner {
public:
  Planner(attn::GridOp grid, const Pins &pins) : grid(grid), pins(pins) {}

  LogicalResult run() {
    FailureOr<Trial> best = fitSmallest(/*stream=*/true);
    if (succeeded(best) && (!best->fits() || best->accumulator + kSpareRegisters > best->registerLimit))
      best = fitSmallest(/*stream=*/false);
    if (failed(best) || failed(checkLimits(*best)))
      return failure();

    // What is left of shared memory goes to whatever gains most from it first.
    auto grow = [&](Field field, int value) {
      int before = std::exchange(fields[field], value);
      if (FailureOr<Trial> trial = measure(); succeeded(trial) && trial->fits())
        best = trial;
      else
        fields[field] = before;
      return fields[field] == value;
    };
    bool hasDots = holds<attn::DotOp>(grid);
    if (hasDots ? !fields[Resident] : !grow(Outer, kMaxStages))
      grow(Outer, 2);
    grow(Staging, 2);
    while (fields[Shallow] == 0 && fields[Stages] < kMaxStages && grow(Stages, fields[Stages] + 1)) {
    }
    grid.setScheduleAttr(best->schedule);
    report(*best);
    return success();
  }

private:
  int chooseWarpgroups() {
    int64_t rows = 0;
    bool thirds = true;
    bool large = false;
    grid.walk([&](Operation *op) {
      if (auto dot = dyn_cast<attn::DotOp>(op)) {
        rows = std::max(rows, dot.getType().getDimSize(0));
        thirds &= dot.getType().getDimSize(0) % (3 * kMmaRows) == 0;
      }
      for (Value operand : op->getOperands()) {
        ArrayRef<int64_t> shape = attn::getShape(operand);
        large |= !isa<attn::TransposeOp>(op) && ShapedType::getNumElements(shape) > 4096 &&
                 (shape[0] > kMmaRows || ShapedType::getNumElements(shape) > 16384);
      }
    });
    if (rows == 0)
      return large ? 2 : 1;
    if (thirds)
      return 3;
    return rows > kMmaRows ? 2 : 1;
  }

  /// Gives up buffers, until the rings fit.
  FailureOr<Trial> fitSmallest(bool stream) {
    int warpgroups = pins[Warpgroups].value_or(chooseWarpgroups());
    // Two warpgroups fall into turns by themselves. With three, the baton measured 7% faster.
    fields = {warpgroups, 2, 1, 1, 1, warpgroups > 2, 1, findUnevenAxis(grid).has_value(), 0, stream};
    FailureOr<Trial> trial = fitRegisters();
    while (succeeded(trial) && !trial->fits() && fields[Shallow] < kMaxShallow && trial->schedule.getStages() > 1) {
      ++fields[Shallow];
      trial = measure();
    }
    if (failed(trial) || trial->fits())
      return trial;
    fields[Shallow] = 0;
    fields[Stages] = 1;
    return measure();
  }

  /// Gives up residency, then the producer's registers, then overlap, until nothing spills.
  FailureOr<Trial> fitRegisters() {
    FailureOr<Trial> trial;
    for (auto [overlap, resident, lean] :
         {std::array{1, 1, 0}, {1, 0, 0}, {1, 0, 1}, {0, 1, 0}, {0, 0, 0}, {0, 0, 1}}) {
      fields[Lean] = lean;
      fields[Overlap] = overlap;
      fields[Resident] = resident;
      trial = measure();
      couldOverlap |= succeeded(trial) && trial->overlaps;
      if (failed(trial) || !trial->spills())
        break;
    }
    if (succeeded(trial) && !trial->overlaps)
      fields[Overlap] = 0;
    return trial;
  }

  FailureOr<Trial> measure() {
    auto get = [&](Field field) { return pins[field].value_or(fields[field]); };
    bool overlap = pins[Overlap].value_or(fields[Overlap] && get(Stages) > 1);
    bool pingpong = pins[Pingpong].value_or(fields[Pingpong] && overlap && get(Warpgroups) > 1);
    Trial trial{attn::ScheduleAttr::getChecked([&] { return emitError(grid.getLoc(), "in the schedule, "); },
                                               grid.getContext(), get(Warpgroups), get(Stages), get(Outer),
                                               get(Resident) != 0, overlap, pingpong, get(Staging), get(Balance) != 0,
                                               get(Shallow), get(Stream) != 0, get(Lean) != 0)};
    if (!trial.schedule)
      return failure();
    ScopedDiagnosticHandler quiet(grid.getContext(), [](Diagnostic &diagnostic) {
      return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark);
    });
    FailureOr<StageOp> stage = mapGrid(grid, trial.schedule);
    if (failed(stage))
      return failure();
    trial.overlaps = overlapDots(*stage) > 0;
    stage->walk([&](MmaOp mma) {
      for (Value operand : mma->getOperands())
        if (auto slot = operand.getDefiningOp<SlotOp>(); slot && slot->getParentOfType<scf::ForOp>())
          trial.starves |= slot.getRing().getType().getStages() == 1;
    });
    lowerRings(*stage);
    trial.sharedBytes = placeShared(*stage);
    RoleOp consumer = *stage->getOps<RoleOp>().begin();
    trial.registers = estimateRegisters(consumer);
    trial.registerLimit = static_cast<int64_t>(consumer.getRegisters().value_or(kThreadRegisters));
    consumer.walk([&](MmaOp mma) { trial.accumulator = std::max(trial.accumulator, countRegisters(mma.getType())); });
    stage->erase();
    return trial;
  }

  LogicalResult checkLimits(const Trial &trial) {
    if (!trial.fits())
      return emitError(grid.getLoc()) << "these tiles need " << trial.sharedBytes
                                      << " bytes of shared memory, but a block has " << kSharedBytes
                                      << "; use smaller tiles";
    if (trial.accumulator + kSpareRegisters > trial.registerLimit || trial.registers > kMaxRegisters)
      return emitError(grid.getLoc()) << "these tiles need " << trial.registers + kSpareRegisters
                                      << " registers in each thread, but a thread has " << trial.registerLimit
                                      << "; use smaller tiles";
    return success();
  }

  void report(const Trial &trial) {
    std::string text;
    llvm::raw_string_ostream os(text);
    os << trial.schedule;
    explain(grid.getLoc(), "schedule: " + StringRef(text).split('<').second.drop_back());
    explain(grid.getLoc(),
            llvm::formatv("this takes {0} of {1} bytes of shared memory, and about {2} of {3} registers{4}",
                          trial.sharedBytes, kSharedBytes, trial.registers + kSpareRegisters, trial.registerLimit,
                          trial.spills() ? "; the rest will spill, so smaller tiles may be faster" : ""));
    if (trial.spills() || (couldOverlap && !trial.overlaps) || (!pins[Stages] && !pins[Shallow] && trial.starves))
      grid->getParentOfType<ModuleOp>()->setAttr(kCrampedAttr, UnitAttr::get(grid.getContext()));
  }

  attn::GridOp grid;
  Pins pins;
  Fields fields{};
  bool couldOverlap = false;
};

struct PlanPass : attnc::impl::PlanPassBase<PlanPass> {
  using PlanPassBase::PlanPassBase;

  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<attn::KernelOp>()) {
      FailureOr<Pins> pins = parsePins(pinned, kernel.getLoc());
      if (failed(pins))
        return signalPassFailure();
      for (auto grid : kernel.getOps<attn::GridOp>())
        if (!grid.getScheduleAttr() && failed(Planner(grid, *pins).run()))
          return signalPassFailure();
    }
  }
};
} // namespace

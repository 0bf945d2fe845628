//===- Wgmma.cpp - Planning for a producer and its consumers --------------===//

#include "compiler/Conversion/AttnToWarp/Boxes.h"
#include "compiler/Conversion/AttnToWarp/WorkOrder.h"
#include "compiler/Transforms/Plan/Search.h"

using namespace attnc;
using namespace attnc::plan;
using warp::kMmaRows;

namespace {
constexpr int kMaxStages = 4;
constexpr int64_t kShallowDepth = 64;

class Planner : Search {
public:
  explicit Planner(const Search &search) : Search(search) {}

  FailureOr<Plan> run() {
    FailureOr<Trial> best = fitSmallest(/*stream=*/true);
    if (succeeded(best) && (!best->fits || !best->holdsAccumulator))
      best = fitSmallest(/*stream=*/false);
    if (failed(best))
      return failure();

    // What is left of shared memory goes to whatever gains most from it first.
    auto grow = [&](Field field, int value) {
      int before = std::exchange(fields[field], value);
      if (FailureOr<Trial> trial = measure(); succeeded(trial) && trial->fits)
        best = trial;
      else
        fields[field] = before;
      return fields[field] == value;
    };
    bool traded = false;
    if (fields[Shallow] == 0 && fields[Stages] > 1 && !findSentSums(grid).empty() && !grow(Sender, 1) &&
        streamsMatrix()) {
      // A sender is worth 7% more than the second buffer of a matrix that no dot waits for.
      fields[Shallow] = 1;
      traded = grow(Sender, 1);
      fields[Shallow] = traded;
    }
    if (fields[Stream] && canPreload())
      grow(Preload, 1);
    if (holds<attn::DotOp>(grid) || !grow(Outer, kMaxStages))
      grow(Outer, 2);
    // Three warpgroups that take turns are spread over more iterations than two buffers hold.
    if (fields[Warpgroups] == 3 && fields[Shallow] == 0 && fields[Stages] == 2)
      grow(Stages, 3);
    grow(Staging, 2);
    while (fields[Shallow] == 0 && fields[Stages] < kMaxStages && grow(Stages, fields[Stages] + 1)) {
    }
    bool starves = !pins[Stages] && !pins[Shallow] && !traded && best->starves;
    return Plan{*best, (couldOverlap && !best->overlaps) || starves};
  }

private:
  int chooseWarpgroups() {
    int64_t rows = countDotRows(grid);
    bool thirds = true;
    grid.walk([&](attn::DotOp dot) { thirds &= dot.getType().getDimSize(0) % (3 * kMmaRows) == 0; });
    if (rows == 0)
      return hasLargeTiles(grid) ? 2 : 1;
    if (thirds)
      return 3;
    return rows > kMmaRows ? 2 : 1;
  }

  bool canPreload() {
    Silence quiet(grid->getContext(), /*errors=*/false);
    auto count = [&](bool preload) { return findStagedLoads(grid, /*stream=*/true, /*byWarp=*/false, preload).size(); };
    return count(true) > count(false);
  }

  bool streamsMatrix() {
    Silence quiet(grid->getContext(), /*errors=*/false);
    return llvm::any_of(findStagedLoads(grid, fields[Stream], /*byWarp=*/false), [](StagedLoad staged) {
      return staged.box.rows && staged.load->getParentOfType<scf::ForOp>() && !feedsDot(staged.load);
    });
  }

  /// A loop whose one dot loads both its factors asks the most of L2. Multicast measured 8% faster there on an H100,
  /// and up to 2% slower on an H200.
  bool reloadsBothFactors() {
    SmallVector<attn::DotOp> dots;
    grid.walk([&](attn::DotOp dot) { dots.push_back(dot); });
    auto loop = dots.size() == 1 ? dots[0]->getParentOfType<scf::ForOp>() : nullptr;
    return loop && !loop.isDefinedOutsideOfLoop(dots[0].getLhs()) && !loop.isDefinedOutsideOfLoop(dots[0].getRhs());
  }

  /// Even points gain about 2% from a counter, which is worth having if the launch clears memory anyway.
  bool hasFreeCounter() {
    bool clears = false;
    grid->getParentOp()->walk([&](attn::ScratchOp scratch) { clears |= scratch.getZero(); });
    return clears && holds<attn::DotOp>(grid);
  }

  /// Reading a shallow operand into registers delays each point by more than its dots gain: 3% at a depth of 64.
  bool hasOnlyShallowResidents() {
    std::array<bool, 2> found{};
    grid.walk([&](attn::DotOp dot) {
      if (auto loop = dot->getParentOfType<scf::ForOp>(); loop && loop.isDefinedOutsideOfLoop(dot.getLhs()))
        found[dot.getLhs().getDefiningOp<attn::LoadOp>() && attn::getShape(dot.getLhs())[1] <= kShallowDepth] = true;
    });
    return found[1] && !found[0];
  }

  /// Gives up buffers, until the rings fit.
  FailureOr<Trial> fitSmallest(bool stream) {
    int warpgroups = pins[Warpgroups].value_or(chooseWarpgroups());
    bool uneven = findUnevenAxis(grid).has_value();
    bool multicast = pins[Multicast].value_or(!uneven && reloadsBothFactors());
    fields = {warpgroups, 2, 1, 1, 1, 1, 1, uneven || (!multicast && hasFreeCounter()), 0, stream};
    fields[Multicast] = multicast;
    // A guess saves no work of the special-function unit, which a tanh doubles. It measured up to 10% slower there,
    // and 3% faster only with a third warpgroup to fill that unit's waits.
    fields[Guess] = !holds<math::TanhOp>(grid) || warpgroups == 3;
    FailureOr<Trial> trial = fitRegisters();
    while (succeeded(trial) && !trial->fits && fields[Shallow] < kMaxShallow && trial->schedule.getStages() > 1) {
      ++fields[Shallow];
      trial = measure();
    }
    if (failed(trial) || trial->fits)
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
      if (resident && hasOnlyShallowResidents())
        continue;
      fields[Lean] = lean;
      fields[Overlap] = overlap;
      fields[Resident] = resident;
      trial = measure();
      couldOverlap |= succeeded(trial) && trial->overlaps;
      if (failed(trial) || !trial->spills)
        break;
    }
    if (succeeded(trial) && !trial->overlaps)
      fields[Overlap] = 0;
    if (failed(trial))
      return trial;
    fields[Guess] = trial->guesses;
    // Two warpgroups whose arithmetic runs under their own dots fall into turns by themselves, unless a barrier puts
    // them back in step at each point.
    fields[Pingpong] =
        trial->takesTurns && (fields[Warpgroups] > 2 || trial->guesses || !trial->overlaps || trial->meets);
    return measure();
  }

  bool couldOverlap = false;
};
} // namespace

FailureOr<Plan> plan::planWgmma(Search search) { return Planner(search).run(); }

//===- Search.cpp - Looking for the fastest setting -----------------------===//

#include "lib/tuner/Search.h"

#include "lib/runtime/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <deque>

using namespace attnc;
using namespace attnc::tuner;
using llvm::ArrayRef;

namespace {
constexpr size_t kMaxTileSettings = 32;
constexpr size_t kFinalists = 3;
/// A smaller gain is within the noise of the timing.
constexpr double kLeastGain = 1.01;
/// Another schedule may make up for this much, so tiles that are no further behind are varied too.
constexpr double kCloseBehind = 1.05;

std::vector<Setting> listTiles(const Build &untuned) {
  std::vector<Setting> settings(1);
  for (const auto &[name, values] : untuned.candidates) {
    for (const Setting &setting : std::exchange(settings, {}))
      for (int64_t value : values)
        if (settings.size() < kMaxTileSettings)
          settings.emplace_back(setting).tiles[name] = value;
  }
  llvm::erase_if(settings, [&](const Setting &setting) { return setting.tiles == untuned.tiles; });
  return settings;
}

/// The other values that are worth a try for a field.
std::vector<int> listAlternatives(llvm::StringRef field, int value, bool byWarp) {
  if (field == "stages" || field == "warpgroups") {
    std::vector<int> neighbours{value - 1, value + 1};
    std::erase_if(neighbours, [&](int other) { return other < 1 || (field == "warpgroups" && other > 3); });
    return neighbours;
  }
  if (field == "section")
    return {1, 8, 32};
  if (field == "resident" || field == "guess")
    return {1 - value};
  if (byWarp)
    return {};
  if (field == "outer" || field == "staging")
    return {value == 1 ? 2 : 1};
  if (llvm::is_contained({"overlap", "pingpong", "balance", "lean", "sender", "preload", "multicast"}, field))
    return {1 - value};
  return {};
}

struct Runner {
  Setting setting;
  Build build;
  /// Over that of the untuned kernel in the same rounds.
  double speed = 1;
};

bool isFaster(const Runner *a, const Runner *b) { return a->speed > b->speed; }

class Search {
public:
  llvm::function_ref<std::vector<Build>(ArrayRef<Setting>)> compile;
  Track &track;
  llvm::function_ref<void(const std::string &)> report;
  /// The first is the untuned kernel.
  std::deque<Runner> runners;
  /// A hash of each artifact that has been seen.
  llvm::SmallVector<llvm::hash_code> seen;

  Outcome run() {
    Runner &untuned = runners.emplace_back(Setting(), compile(Setting()).front());
    if (untuned.build.ptx.empty())
      throw runtime::Error(ATTNC_ERROR_SOURCE, untuned.build.explanation);
    if (std::string fault = track.check(untuned.build.ptx); !fault.empty())
      throw runtime::Error(ATTNC_ERROR_DEVICE, fault);
    seen.push_back(llvm::hash_value(untuned.build.ptx));

    race("tiles", listTiles(untuned.build));
    std::vector<Runner *> leaders = rank(2);
    for (Runner *leader : leaders)
      if (leader->speed * kCloseBehind > leaders.front()->speed)
        varySchedule(*leader);

    std::vector<Runner *> finalists = rank(kFinalists);
    llvm::erase(finalists, &untuned);
    double seconds = measure("final", finalists, /*thorough=*/true);
    Runner *winner = &untuned;
    for (Runner *finalist : finalists)
      if (finalist->speed > std::max(winner->speed, kLeastGain))
        winner = finalist;
    return {winner->setting, winner->build, seconds / winner->speed, seconds};
  }

private:
  std::vector<Runner *> rank(size_t count) {
    std::vector<Runner *> best;
    llvm::append_range(best, llvm::make_pointer_range(runners));
    llvm::sort(best, isFaster);
    best.resize(std::min(count, best.size()));
    return best;
  }

  void varySchedule(const Runner &base) {
    std::vector<Setting> settings;
    for (const auto &[grid, fields] : base.build.schedules) {
      if (!track.hasWork(base.build.ptx, grid))
        continue;
      for (const auto &[field, value] : fields)
        for (int other : listAlternatives(field, value, fields.at("warp_mma") != 0))
          settings.emplace_back(base.build.tiles).pins[llvm::formatv("{0}.{1}", grid, field)] = other;
    }
    std::vector<Runner *> varied = race("schedule", settings);
    llvm::sort(varied, isFaster);

    // The best two changes together, then the best three, and so on.
    settings.clear();
    Setting joined{base.build.tiles};
    for (Runner *runner : varied)
      if (runner->speed > base.speed * kLeastGain && joined.pins.insert(*runner->setting.pins.begin()).second &&
          joined.pins.size() > 1)
        settings.push_back(joined);
    race("joined", settings);
  }

  /// Why a build is not worth timing, if it is not.
  std::string findFault(const Build &build) {
    if (build.ptx.empty())
      return llvm::StringRef(build.explanation).split("error: ").second.split('\n').first.str();
    if (build.spills && !runners.front().build.spills)
      return "it needs more registers than a thread has";
    if (llvm::is_contained(seen, llvm::hash_value(build.ptx)))
      return "its code is that of an earlier setting";
    seen.push_back(llvm::hash_value(build.ptx));
    return track.check(build.ptx);
  }

  std::vector<Runner *> race(llvm::StringRef step, ArrayRef<Setting> settings) {
    if (settings.empty())
      return {};
    report(llvm::formatv("{0}: compiling {1} settings", step, settings.size()));
    std::vector<Runner *> entered;
    for (auto [setting, build] : llvm::zip(settings, compile(settings))) {
      if (std::string fault = findFault(build); !fault.empty())
        report(llvm::formatv("{0}: {1,19}  {2}: {3}", step, "dropped", setting.str(), fault));
      else
        entered.push_back(&runners.emplace_back(setting, std::move(build)));
    }
    if (!entered.empty())
      measure(step, entered, /*thorough=*/false);
    return entered;
  }

  /// Gives the untuned kernel's seconds.
  double measure(llvm::StringRef step, std::vector<Runner *> entered, bool thorough) {
    entered.insert(entered.begin(), &runners.front());
    std::vector<double> seconds =
        track.time(llvm::map_to_vector(entered, [](const Runner *runner) { return &runner->build.ptx; }), thorough);
    for (auto [runner, own] : llvm::zip(entered, seconds)) {
      runner->speed = seconds.front() / own;
      report(llvm::formatv("{0}: {1,9:F1} us {2:F3}x  {3}", step, own * 1e6, runner->speed, runner->setting.str()));
    }
    return seconds.front();
  }
};
} // namespace

Outcome tuner::search(llvm::function_ref<std::vector<Build>(ArrayRef<Setting>)> compile, Track &track,
                      llvm::function_ref<void(const std::string &)> report) {
  return Search{compile, track, report}.run();
}

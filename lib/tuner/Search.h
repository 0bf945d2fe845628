//===- Search.h - Looking for the fastest setting ---------------*- C++ -*-===//
//
// The search tries each combination of tiles under the planner's schedule. On the best
// ones it changes one field at a time, and then joins the changes that gained. The
// best few meet the untuned kernel in a longer final round.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_LIB_TUNER_SEARCH_H
#define ATTNC_LIB_TUNER_SEARCH_H

#include "lib/tuner/Setting.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <vector>

namespace attnc::tuner {

/// What the compiler made of a setting.
struct Build {
  /// Empty if it cannot be built, and `explanation` then says why.
  std::string ptx;
  std::string explanation;
  /// The value of each `al.auto` of integers, and its candidates.
  Numbers tiles;
  std::map<std::string, std::vector<int64_t>> candidates;
  /// The schedule of each grid that has a dot, by the grid's number.
  std::map<size_t, std::map<std::string, int>> schedules;
  bool spills = false;
};

/// Runs artifacts on one call's arguments.
class Track {
public:
  virtual ~Track() = default;

  /// Runs an artifact once. Gives the reason if it cannot run, or if its results differ from the first artifact's.
  virtual std::string check(const std::string &ptx) = 0;

  /// Whether a grid of an artifact that has passed the check has any point.
  virtual bool hasWork(const std::string &ptx, size_t grid) = 0;

  /// The seconds of a launch of each artifact, from rounds in which they take turns. All have passed the check.
  virtual std::vector<double> time(llvm::ArrayRef<const std::string *> artifacts, bool thorough) = 0;
};

struct Outcome {
  Setting setting;
  Build build;
  double seconds = 0, untunedSeconds = 0;
};

/// Fails if the untuned kernel cannot be built or run. `report` gets a line for each setting.
Outcome search(llvm::function_ref<std::vector<Build>(llvm::ArrayRef<Setting>)> compile, Track &track,
               llvm::function_ref<void(const std::string &)> report);

} // namespace attnc::tuner

#endif // ATTNC_LIB_TUNER_SEARCH_H

//===- Launch.h - A call that is checked once and enqueued often ----------===//

#ifndef ATTNC_LIB_RUNTIME_LAUNCH_H
#define ATTNC_LIB_RUNTIME_LAUNCH_H

#include "Module.h"

#include <algorithm>

namespace attnc::runtime {

/// All of a launch but its addresses. It does not change once it is made.
class Launch {
public:
  Launch(const Module &module, std::span<const AttncArgument> arguments);

  size_t getWorkspaceSize() const { return layout.bytes; }

  bool hasWork(size_t entry) const { return std::ranges::count(stages, entry, &Stage::entry) > 0; }

  /// `addresses` are those of the first elements of the tensors, in the order of the arguments. Null keeps them all.
  void enqueue(void *const *addresses, std::span<char> workspace, CUstream stream) const;

private:
  /// An entry that has work to do.
  struct Stage {
    size_t entry;
    int64_t items;
    /// The value of each slot's expression.
    std::vector<int64_t> integers;
  };

  const Module &module;
  Binding binding;
  WorkspaceLayout layout;
  /// The parameter that each tensor argument is for.
  std::vector<size_t> tensors;
  std::vector<Stage> stages;
};

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_LAUNCH_H

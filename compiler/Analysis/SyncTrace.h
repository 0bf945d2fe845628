//===- SyncTrace.h - What a role does to shared memory and barriers, in order -*- C++ -*-===//

#ifndef ATTNC_COMPILER_ANALYSIS_SYNCTRACE_H
#define ATTNC_COMPILER_ANALYSIS_SYNCTRACE_H

#include "dialects/Warp/WarpOps.h"

namespace attnc {

struct SyncEvent {
  enum class Kind : uint8_t { Wait, Arrive, Copy, Read, Write, Sync, TakeBaton, PassBaton };

  Kind kind;
  Operation *op;
  /// Numbers within the stage.
  int64_t barrier = 0, buffer = 0;
  int64_t parity = 0;
};

struct SyncTraces {
  /// The declaration of each mbarrier.
  SmallVector<warp::BarriersOp> barriers;
  int64_t buffers = 0;
  SmallVector<std::pair<warp::RoleOp, std::vector<SyncEvent>>> roles;
};

/// Runs the scalar code of each role. The counts that roles agree on take small values in turn: 0, 1, 2, 3, and
/// enough to go twice round every ring. An asynchronous dot reads its buffers when it starts and when it is retired,
/// and a fetch writes its buffer when it starts and when it has landed.
FailureOr<SyncTraces> traceSynchronization(warp::StageOp stage);

} // namespace attnc

#endif // ATTNC_COMPILER_ANALYSIS_SYNCTRACE_H

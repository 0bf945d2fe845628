//===- Target.h - What each GPU architecture has --------------------------===//

#ifndef ATTNC_DIALECTS_ATTN_TARGET_H
#define ATTNC_DIALECTS_ATTN_TARGET_H

#include "dialects/Attn/AttnOps.h"

namespace attnc {

struct Target {
  StringLiteral name;
  /// The shared memory that one block can have. A multiprocessor has `kReservedSharedBytes` more.
  int64_t sharedBytes;
  /// The part of the L2 cache that the operands of blocks that run together may count on.
  int64_t cacheBytes;
  /// Also TMA, mbarriers that count bytes, and setmaxnreg.
  bool hasWgmma;
  /// Also the launch of a stage while the one before it ends.
  bool hasStmatrix;
  /// How many more registers ptxas spends on a kernel than it does for sm_80.
  int64_t scalarRegisters = 0;

  /// How many blocks with this much shared memory fit one multiprocessor.
  int64_t countBlocks(int64_t bytes) const {
    return (sharedBytes + kReservedSharedBytes) / (bytes + kReservedSharedBytes);
  }

  /// The driver takes this from each block.
  static constexpr int64_t kReservedSharedBytes = 1024;
};

constexpr StringLiteral kHopperArch = "sm_90a";
/// A module's attribute with the name of its target. Without it, that is Hopper.
constexpr StringLiteral kTargetAttr = "attn.target";

ArrayRef<Target> getTargets();

/// The target with this name, or an error at `loc` that lists them.
FailureOr<const Target *> findTarget(StringRef name, Location loc);

/// That of the module which is, or holds, `op`.
const Target &getTarget(Operation *op);

} // namespace attnc

#endif // ATTNC_DIALECTS_ATTN_TARGET_H

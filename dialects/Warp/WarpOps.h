//===- WarpOps.h - The warp dialect ---------------------------------------===//

#ifndef ATTNC_DIALECTS_WARP_WARPOPS_H
#define ATTNC_DIALECTS_WARP_WARPOPS_H

#include "dialects/Attn/AttnOps.h"
#include "dialects/Warp/Layout.h"

namespace attnc::warp {

constexpr int64_t kBlockRegisters = 65536;
constexpr int64_t kBarrierBytes = 8;
/// At the end of the shared memory of a stage that has a `warp.copy_in`, for the copies that TMA cannot make.
constexpr int64_t kMailboxBytes = 96;

/// Whether this is a tensor type whose layout reaches all its elements.
bool hasLayout(Type type);

/// The layout of a tensor type that has one.
const Layout &getLayout(Type type);
inline const Layout &getLayout(Value value) { return getLayout(value.getType()); }

RankedTensorType withLayout(Type tensor, const Layout &layout);

/// Whether a matrix is in its warps' accumulator layout for wgmma, or in that for mma.sync.
bool isAccumulator(Type type);
bool isFragments(Type type);

inline bool isShortFloat(Type element) { return element.isF16() || element.isBF16(); }

/// In memory, where a boolean takes a byte.
inline int64_t getElementBytes(Type element) { return (element.getIntOrFloatBitWidth() + 7) / 8; }

/// Whether a tensor's 16-bit elements are kept two to a register.
bool isPacked(Type type);

/// The 32-bit registers that each thread needs for a tensor.
int64_t countRegisters(Type type);

} // namespace attnc::warp

#include "dialects/Warp/WarpDialect.h.inc"
#include "dialects/Warp/WarpEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Warp/WarpTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Warp/WarpAttrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/Warp/WarpOps.h.inc"

#endif // ATTNC_DIALECTS_WARP_WARPOPS_H

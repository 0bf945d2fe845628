//===- Consumer.h - A grid's body as the consumers' program -----*- C++ -*-===//

#ifndef ATTNC_COMPILER_CONVERSION_ATTNTOWARP_CONSUMER_H
#define ATTNC_COMPILER_CONVERSION_ATTNTOWARP_CONSUMER_H

#include "compiler/Conversion/AttnToWarp/Boxes.h"

namespace attnc {

/// The buffer for a matrix that dots read: for wgmma, padded as far as that reaches, and as far as warps do if they
/// move it to or from their registers.
warp::BufferType chooseBuffer(Value matrix, attn::ScheduleAttr schedule);

/// Rewrites the tile program within `role`. Each staged load comes from the ring at the same index.
void mapConsumer(warp::RoleOp role, attn::ScheduleAttr schedule, ArrayRef<StagedLoad> loads, ValueRange rings);

} // namespace attnc

#endif // ATTNC_COMPILER_CONVERSION_ATTNTOWARP_CONSUMER_H

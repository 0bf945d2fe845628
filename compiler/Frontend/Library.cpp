//===- Library.cpp - The sources of attnc.library -------------------------===//

#include "compiler/Frontend/Library.h"

#include "llvm/ADT/StringSwitch.h"

namespace {
constexpr char kLibrary[] = {
#embed "lib/kernels/library.attn" suffix(, 0)
};
constexpr char kAppend[] = {
#embed "lib/kernels/library/append.attn" suffix(, 0)
};
constexpr char kBackward[] = {
#embed "lib/kernels/library/backward.attn" suffix(, 0)
};
constexpr char kCommon[] = {
#embed "lib/kernels/library/common.attn" suffix(, 0)
};
constexpr char kFormats[] = {
#embed "lib/kernels/library/formats.attn" suffix(, 0)
};
constexpr char kForward[] = {
#embed "lib/kernels/library/forward.attn" suffix(, 0)
};
constexpr char kHeads[] = {
#embed "lib/kernels/library/heads.attn" suffix(, 0)
};
constexpr char kPlanes[] = {
#embed "lib/kernels/library/planes.attn" suffix(, 0)
};
constexpr char kRequests[] = {
#embed "lib/kernels/library/requests.attn" suffix(, 0)
};
constexpr char kScores[] = {
#embed "lib/kernels/library/scores.attn" suffix(, 0)
};
constexpr char kServing[] = {
#embed "lib/kernels/library/serving.attn" suffix(, 0)
};
constexpr char kSlots[] = {
#embed "lib/kernels/library/slots.attn" suffix(, 0)
};
constexpr char kSoftmax[] = {
#embed "lib/kernels/library/softmax.attn" suffix(, 0)
};
constexpr char kSplits[] = {
#embed "lib/kernels/library/splits.attn" suffix(, 0)
};
constexpr char kTables[] = {
#embed "lib/kernels/library/tables.attn" suffix(, 0)
};
constexpr char kTiles[] = {
#embed "lib/kernels/library/tiles.attn" suffix(, 0)
};
} // namespace

const char *attnc::frontend::findLibrarySource(llvm::StringRef name) {
  return llvm::StringSwitch<const char *>(name)
      .Case("attnc.library", kLibrary)
      .Case("attnc.library.append", kAppend)
      .Case("attnc.library.backward", kBackward)
      .Case("attnc.library.common", kCommon)
      .Case("attnc.library.formats", kFormats)
      .Case("attnc.library.forward", kForward)
      .Case("attnc.library.heads", kHeads)
      .Case("attnc.library.planes", kPlanes)
      .Case("attnc.library.requests", kRequests)
      .Case("attnc.library.scores", kScores)
      .Case("attnc.library.serving", kServing)
      .Case("attnc.library.slots", kSlots)
      .Case("attnc.library.softmax", kSoftmax)
      .Case("attnc.library.splits", kSplits)
      .Case("attnc.library.tables", kTables)
      .Case("attnc.library.tiles", kTiles)
      .Default(nullptr);
}

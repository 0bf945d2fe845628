//===- Manifest.h - What an artifact says about itself --------------------===//
//
// An artifact is PTX that starts with comment lines: "// attnc manifest", then
// JSON, then a line that is no comment. docs/artifact.md lists the fields.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_LIB_RUNTIME_MANIFEST_H
#define ATTNC_LIB_RUNTIME_MANIFEST_H

#include "Signature.h"

namespace attnc::runtime {

/// Boxes of `rows` along `rowAxis` by `columns` along the last axis.
struct TensorMap {
  size_t rowAxis = 0;
  uint32_t rows = 0, columns = 0;
  uint32_t swizzle = 0;
  /// The map has two extra axes, by which the kernel ends a box at any row.
  bool limited = false;
};

/// One parameter of a PTX entry.
struct Slot {
  enum class Kind : uint8_t { Address, Stride, Integer, Real, TensorMap, Describable, Workspace };

  Kind kind;
  /// An index for `Signature::at`.
  size_t argument = 0;
  size_t axis = 0;
  /// An integer's value, or an offset into the workspace.
  Expression value;
  TensorMap map;
};

struct Entry {
  std::string name;
  uint32_t threads;
  uint32_t sharedBytes;
  Expression items;
  /// At most one block starts on each multiprocessor, and takes items in turn. Otherwise each item has a block.
  bool persistent;
  /// It waits for the entry before it by itself, and so may start before that one has ended.
  bool dependent;
  /// The number of blocks must be a multiple of this.
  uint32_t cluster;
  std::vector<Slot> slots;
};

struct Manifest {
  explicit Manifest(std::string_view ptx);

  std::string json;
  std::string arch;
  /// The name of a symbol that only this PTX, and a cubin made from it, have.
  std::string fingerprint;
  Signature signature;
  /// The bytes at the start of the workspace in which blocks count the work that they have taken.
  uint32_t counters = 0;
  std::vector<Entry> entries;
};

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_MANIFEST_H

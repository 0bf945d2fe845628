//===- Limits.h - How much source and work the front end takes --*- C++ -*-===//
//
// docs/limits.md states these. Each is far above real use, and low enough that
// reaching it takes under a second and 500 MB.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_FRONTEND_LIMITS_H
#define ATTNC_COMPILER_FRONTEND_LIMITS_H

#include <cstddef>
#include <cstdint>

namespace attnc::frontend {

/// Of a file and its imports, but for the library.
constexpr size_t kMaxSourceBytes = size_t{1} << 20;
constexpr size_t kMaxImportDepth = 32;

/// The depth of a syntax tree or of a tuple, and so the recursion of all that walks one.
constexpr unsigned kMaxNesting = 200;
/// The same for expressions and for blocks, counted through calls.
constexpr unsigned kMaxExpressionDepth = 400;
constexpr unsigned kMaxBlockDepth = 1000;

constexpr int64_t kMaxUnroll = 4096;
/// Of a tuple, with those of the tuples in it.
constexpr int64_t kMaxItems = 1 << 16;
/// For one kernel, or for the top level of one file.
constexpr int64_t kMaxSteps = 300'000;
constexpr int64_t kMaxOps = 300'000;

constexpr int64_t kMaxTileElements = int64_t{1} << 22;
constexpr size_t kMaxTileRank = 6;

} // namespace attnc::frontend

#endif // ATTNC_COMPILER_FRONTEND_LIMITS_H

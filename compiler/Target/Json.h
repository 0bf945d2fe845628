//===- Json.h - Attributes as JSON ------------------------------*- C++ -*-===//

#ifndef ATTNC_COMPILER_TARGET_JSON_H
#define ATTNC_COMPILER_TARGET_JSON_H

#include "dialects/Attn/AttnOps.h"

namespace attnc {

/// Writes dictionaries, arrays, strings, integers and booleans. The text is ASCII, whatever the strings hold.
std::string toJson(Attribute attribute);

} // namespace attnc

#endif // ATTNC_COMPILER_TARGET_JSON_H

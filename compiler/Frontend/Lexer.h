//===- Lexer.h - Python's tokens ------------------------------------------===//

#ifndef ATTNC_COMPILER_FRONTEND_LEXER_H
#define ATTNC_COMPILER_FRONTEND_LEXER_H

#include "compiler/Frontend/Source.h"

namespace attnc::frontend {

struct Token {
  enum Kind : uint8_t { Name, Keyword, Integer, Real, String, Symbol, Newline, Indent, Dedent, End };

  Kind kind;
  /// The spelling; for a string, its value.
  std::string text;
  Position begin, end;
};

/// The last token is End.
std::vector<Token> tokenize(StringAttr file, StringRef text);

} // namespace attnc::frontend

#endif // ATTNC_COMPILER_FRONTEND_LEXER_H

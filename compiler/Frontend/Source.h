//===- Source.h - Source text, and errors that point into it --------------===//

#ifndef ATTNC_COMPILER_FRONTEND_SOURCE_H
#define ATTNC_COMPILER_FRONTEND_SOURCE_H

#include "compiler/Frontend/Limits.h"
#include "dialects/Attn/AttnOps.h"

#include "llvm/ADT/StringMap.h"

namespace attnc::frontend {

/// Thrown inside the front end, whose entry points turn it into a diagnostic.
struct SourceError {
  Location loc;
  std::string message;
};

[[noreturn]] inline void fail(Location loc, const Twine &message) { throw SourceError{loc, message.str()}; }

/// Lines count from 1, and columns count characters from 1.
struct Position {
  unsigned line = 1;
  unsigned column = 1;
};

/// A range of a file. Making its location takes longer than parsing it, and most ranges never need one.
class Span {
public:
  Span(StringAttr file, Position begin, Position end) : file(file), begin(begin), end(end) {}

  operator Location() const {
    if (!location)
      location = FileLineColRange::get(file, begin.line, begin.column, end.line, end.column);
    return location;
  }

private:
  StringAttr file;
  Position begin, end;
  mutable LocationAttr location;
};

/// The texts that locations refer to, by file name.
class Sources {
public:
  /// Keeps a text, less its byte order mark and with "\n" for each line break.
  StringRef add(StringRef name, StringRef text);

  /// Each name and then its text, in the order of the names.
  std::vector<std::string> list() const;

  /// Writes `file:line:col: error: ...`, the line and a caret, then the calls that led there.
  void render(const Diagnostic &diagnostic, raw_ostream &os) const;

private:
  void render(Location loc, StringRef kind, StringRef message, raw_ostream &os) const;

  llvm::StringMap<std::string> texts;
};

} // namespace attnc::frontend

#endif // ATTNC_COMPILER_FRONTEND_SOURCE_H

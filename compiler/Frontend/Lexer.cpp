//===- Lexer.cpp - Python's tokens ----------------------------------------===//

#include "compiler/Frontend/Lexer.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/JSON.h"

using namespace attnc;
using namespace attnc::frontend;

namespace {
constexpr unsigned kTabWidth = 8;

constexpr StringLiteral kKeywords[] = {"False",  "None",   "True",    "and",      "as",       "assert", "async",
                                       "await",  "break",  "class",   "continue", "def",      "del",    "elif",
                                       "else",   "except", "finally", "for",      "from",     "global", "if",
                                       "import", "in",     "is",      "lambda",   "nonlocal", "not",    "or",
                                       "pass",   "raise",  "return",  "try",      "while",    "with",   "yield"};

/// Longer symbols come before their prefixes.
constexpr StringLiteral kSymbols[] = {"**=", "//=", "<<=", ">>=", "**", "//", "<<", ">>", "<=", ">=", "==",
                                      "!=",  "->",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", "+",
                                      "-",   "*",   "/",   "%",   "&",  "|",  "^",  "~",  "<",  ">",  "=",
                                      "(",   ")",   "[",   "]",   ",",  ":",  ".",  ";",  "@"};

class Lexer {
public:
  Lexer(StringAttr file, StringRef text) : file(file), rest(text) {}
  std::vector<Token> run();

private:
  [[noreturn]] void error(Position where, const Twine &message) {
    fail(FileLineColLoc::get(file, where.line, where.column), message);
  }
  StringRef advance(size_t bytes);
  void add(Token::Kind kind, size_t bytes);
  void readIndentation();
  void readToken();
  [[noreturn]] void refuseCharacter();
  void readNumber();
  void readString();
  size_t measureName() const;

  StringAttr file;
  StringRef rest;
  Position position;
  std::vector<Token> tokens;
  SmallVector<unsigned> indents{0};
  SmallVector<Token> brackets;
};
} // namespace

StringRef Lexer::advance(size_t bytes) {
  StringRef taken = rest.take_front(bytes);
  rest = rest.substr(bytes);
  for (char byte : taken) {
    if (byte == '\n')
      position = {position.line + 1, 1};
    else if ((byte & 0xC0) != 0x80)
      ++position.column;
  }
  return taken;
}

void Lexer::add(Token::Kind kind, size_t bytes) {
  Position begin = position;
  StringRef text = advance(bytes);
  tokens.push_back({kind, text.str(), begin, position});
}

void Lexer::readIndentation() {
  unsigned width = 0;
  for (char space : advance(rest.find_first_not_of(" \t\f")))
    width = space == '\t' ? (width / kTabWidth + 1) * kTabWidth : width + (space == ' ' ? 1 : 0);
  if (rest.empty() || rest.front() == '\n' || rest.front() == '#')
    return;
  if (width > indents.back()) {
    indents.push_back(width);
    add(Token::Indent, 0);
  }
  for (; width < indents.back(); indents.pop_back())
    add(Token::Dedent, 0);
  if (width != indents.back())
    error(position, "this indentation matches no enclosing block");
}

size_t Lexer::measureName() const {
  size_t length = 0;
  for (; length < rest.size(); ++length) {
    StringRef here = rest.substr(length);
    // Latin-1's symbols and U+2000 to U+2FFF hold the spaces, quotes and dashes that come with pasted text.
    if (here.starts_with("\xC2") || here.starts_with("\xE2") ||
        (llvm::isASCII(here[0]) && !llvm::isAlnum(here[0]) && here[0] != '_'))
      break;
  }
  return length;
}

void Lexer::readNumber() {
  bool hexadecimal = rest.starts_with_insensitive("0x");
  size_t length = 1;
  while (length < rest.size() &&
         (llvm::isAlnum(rest[length]) || rest[length] == '_' || rest[length] == '.' ||
          (!hexadecimal && llvm::toLower(rest[length - 1]) == 'e' && (rest[length] == '+' || rest[length] == '-'))))
    ++length;
  bool real = !hexadecimal && rest.take_front(length).find_first_of(".eE") != StringRef::npos;
  add(real ? Token::Real : Token::Integer, length);
}

void Lexer::readString() {
  Position begin = position;
  StringRef quote = advance(rest.starts_with(std::string(3, rest.front())) ? 3 : 1);
  std::string value;
  while (!rest.starts_with(quote)) {
    if (rest.empty() || (rest.front() == '\n' && quote.size() == 1))
      error(begin, "this string is never closed");
    size_t escape = rest.size() > 1 && rest[0] == '\\' ? StringRef("\\'\"nt\n").find(rest[1]) : StringRef::npos;
    if (escape == StringRef::npos) {
      value += advance(1);
    } else {
      value += StringRef("\\'\"\n\t").substr(escape, 1);
      advance(2);
    }
  }
  advance(quote.size());
  tokens.push_back({Token::String, value, begin, position});
}

/// It may be invisible, as a pasted no-break space is, so the message gives its number.
void Lexer::refuseCharacter() {
  const llvm::UTF8 *first = rest.bytes_begin();
  llvm::UTF32 number = 0;
  llvm::convertUTF8Sequence(&first, rest.bytes_end(), &number, llvm::strictConversion);
  error(position, "this character is not part of the language: U+" + llvm::utohexstr(number, /*LowerCase=*/false, 4));
}

void Lexer::readToken() {
  if (llvm::isDigit(rest[0]) || (rest.size() > 1 && rest[0] == '.' && llvm::isDigit(rest[1])))
    return readNumber();
  if (rest[0] == '"' || rest[0] == '\'')
    return readString();
  if (size_t length = measureName())
    return add(llvm::is_contained(kKeywords, rest.take_front(length)) ? Token::Keyword : Token::Name, length);

  const auto *symbol = llvm::find_if(
      kSymbols, [&](StringRef candidate) { return rest[0] == candidate[0] && rest.starts_with(candidate); });
  if (symbol == std::end(kSymbols))
    refuseCharacter();
  add(Token::Symbol, symbol->size());
  if (*symbol == "(" || *symbol == "[")
    brackets.push_back(tokens.back());
  else if ((*symbol == ")" || *symbol == "]") && !brackets.empty())
    brackets.pop_back();
}

std::vector<Token> Lexer::run() {
  if (size_t offset = 0; !llvm::json::isUTF8(rest, &offset)) {
    advance(offset);
    error(position, "the file is not valid UTF-8; save it in that encoding");
  }
  auto endLine = [&] {
    if (!tokens.empty() && tokens.back().kind != Token::Newline)
      add(Token::Newline, 0);
  };
  readIndentation();
  while (!rest.empty()) {
    if (rest[0] == '#') {
      advance(rest.find('\n'));
    } else if (rest.starts_with("\\\n")) {
      advance(2);
    } else if (rest[0] == '\n' && brackets.empty()) {
      endLine();
      advance(1);
      readIndentation();
    } else if (llvm::isSpace(rest[0])) {
      advance(1);
    } else {
      readToken();
    }
  }
  if (!brackets.empty())
    error(brackets.back().begin, "this '" + brackets.back().text + "' is never closed");
  endLine();
  for (; indents.size() > 1; indents.pop_back())
    add(Token::Dedent, 0);
  add(Token::End, 0);
  return std::move(tokens);
}

std::vector<Token> frontend::tokenize(StringAttr file, StringRef text) { return Lexer(file, text).run(); }

//===- Parser.cpp - Recursive descent over Python's grammar ---------------===//

#include "compiler/Frontend/Ast.h"
#include "compiler/Frontend/Lexer.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace attnc;
using namespace attnc::frontend;

namespace {

/// From the loosest binding to the tightest.
const std::array<SmallVector<StringRef, 4>, 6> kBinaryLevels = {
    {{"|"}, {"^"}, {"&"}, {"<<", ">>"}, {"+", "-"}, {"*", "/", "//", "%"}}};

class Parser {
public:
  Parser(StringAttr file, StringRef text) : file(file), tokens(tokenize(file, text)) {}

  std::vector<Stmt> parseStatements(Token::Kind end);
  Expr parseOnlyExpression();

private:
  const Token &peek(size_t ahead = 0) const { return tokens[std::min(next + ahead, tokens.size() - 1)]; }
  bool at(StringRef text, size_t ahead = 0) const {
    const Token &token = peek(ahead);
    return (token.kind == Token::Symbol || token.kind == Token::Keyword) && token.text.front() == text.front() &&
           token.text == text;
  }
  bool atAny(ArrayRef<StringRef> texts) const {
    return llvm::any_of(texts, [&](StringRef text) { return at(text); });
  }
  bool accept(StringRef text) { return at(text) && ++next; }
  bool accept(Token::Kind kind) { return peek().kind == kind && ++next; }
  void expect(StringRef text) {
    if (!accept(text))
      expected("'" + text + "'");
  }
  [[noreturn]] void expected(const Twine &what) const;
  Span since(size_t first) const { return {file, tokens[first].begin, tokens[std::max(next, first + 1) - 1].end}; }
  Expr make(Expr::Kind kind, size_t first, StringRef text, auto... operands) const {
    Expr expr{kind, since(first), text.str()};
    (expr.operands.push_back(std::move(operands)), ...);
    return expr;
  }
  Expr makeNone() const { return make(Expr::Constant, next - 1, "None"); }
  void deepen() {
    if (++depth > kMaxNesting)
      fail(since(next), "this is nested more than " + Twine(kMaxNesting) + " deep");
  }
  /// Items that are separated by commas, up to and including `close`.
  void parseCommaList(StringRef close, function_ref<void()> parseItem);

  Expr parseName();
  Expr parseList(function_ref<Expr()> parseItem);
  Expr parseList() {
    return parseList([&] { return parseExpr(); });
  }
  Expr parseExpr();
  Expr parseLogical(StringRef word);
  Expr parseComparison();
  Expr parseBinary(size_t level);
  Expr parseUnary();
  Expr parsePostfix();
  Expr parseArgument();
  Expr parseIndex();
  Expr parseAtom();
  Expr parseNumber();

  std::vector<Stmt> parseBlock();
  void parseLine(std::vector<Stmt> &block);
  Stmt parseSimple();
  Stmt parseImport();
  Stmt parseIf();
  Stmt parseFor();
  Stmt parseDefinition();

  StringAttr file;
  std::vector<Token> tokens;
  size_t next = 0;
  unsigned depth = 0;
};
} // namespace

void Parser::expected(const Twine &what) const {
  const Token &token = peek();
  if (token.kind == Token::Indent)
    fail(since(next), "this line is indented, but no block starts before it");
  if (atAny({"assert", "async", "await", "break", "class", "continue", "del", "global", "lambda", "nonlocal", "raise",
             "try", "while", "with", "yield"}))
    fail(since(next), "'" + token.text + "' is not part of the language" +
                          (token.text == "assert" ? "; use al.static_assert or al.require" : ""));
  std::string found = token.kind == Token::String ? "a string" : "'" + token.text + "'";
  fail(since(next),
       "expected " + what + ", but found " + (token.kind >= Token::Newline ? "the end of the line" : found));
}

void Parser::parseCommaList(StringRef close, function_ref<void()> parseItem) {
  while (!accept(close)) {
    parseItem();
    if (!accept(",") && !at(close))
      expected("',' or '" + close + "'");
  }
}

//===----------------------------------------------------------------------===//
// Expressions
//===----------------------------------------------------------------------===//

Expr Parser::parseName() {
  if (!accept(Token::Name))
    expected("a name");
  return make(Expr::Name, next - 1, tokens[next - 1].text);
}

Expr Parser::parseList(function_ref<Expr()> parseItem) {
  size_t first = next;
  Expr item = parseItem();
  if (!at(","))
    return item;
  Expr tuple = make(Expr::Tuple, first, "", std::move(item));
  while (accept(",") && peek().kind != Token::Newline && !atAny({")", "=", ":", "in"}))
    tuple.operands.push_back(parseItem());
  tuple.loc = since(first);
  return tuple;
}

Expr Parser::parseExpr() {
  llvm::SaveAndRestore scope(depth);
  deepen();
  size_t first = next;
  Expr value = parseLogical("or");
  if (!accept("if"))
    return value;
  Expr condition = parseLogical("or");
  expect("else");
  Expr other = parseExpr();
  return make(Expr::Choice, first, "", std::move(condition), std::move(value), std::move(other));
}

Expr Parser::parseLogical(StringRef word) {
  llvm::SaveAndRestore scope(depth);
  size_t first = next;
  auto parseOperand = [&] { return word == "or" ? parseLogical("and") : parseComparison(); };
  Expr left = parseOperand();
  while (accept(word)) {
    deepen();
    Expr right = parseOperand();
    left = make(Expr::Logical, first, word, std::move(left), std::move(right));
  }
  return left;
}

Expr Parser::parseComparison() {
  llvm::SaveAndRestore scope(depth);
  size_t first = next;
  if (accept("not")) {
    deepen();
    return make(Expr::Unary, first, "not", parseComparison());
  }
  auto atLink = [&] { return atAny({"<", "<=", ">", ">=", "==", "!=", "is", "in"}) || (at("not") && at("in", 1)); };
  Expr left = parseBinary(0);
  if (!atLink())
    return left;
  Expr chain = make(Expr::Compare, first, "", std::move(left));
  while (atLink()) {
    size_t link = next;
    std::string symbol = tokens[next++].text;
    if ((symbol == "is" && accept("not")) || (symbol == "not" && accept("in")))
      symbol += " " + tokens[next - 1].text;
    chain.operands.push_back(make(Expr::Link, link, symbol, parseBinary(0)));
  }
  chain.loc = since(first);
  return chain;
}

Expr Parser::parseBinary(size_t level) {
  if (level == kBinaryLevels.size())
    return parseUnary();
  llvm::SaveAndRestore scope(depth);
  size_t first = next;
  Expr left = parseBinary(level + 1);
  while (atAny(kBinaryLevels[level])) {
    deepen();
    StringRef symbol = tokens[next++].text;
    Expr right = parseBinary(level + 1);
    left = make(Expr::Binary, first, symbol, std::move(left), std::move(right));
  }
  if (at("@"))
    fail(since(next), "'@' is not an operator of the language; use al.dot");
  return left;
}

Expr Parser::parseUnary() {
  llvm::SaveAndRestore scope(depth);
  size_t first = next;
  if (accept("-") || accept("+") || accept("~")) {
    deepen();
    return make(Expr::Unary, first, tokens[first].text, parseUnary());
  }
  Expr base = parsePostfix();
  if (!accept("**"))
    return base;
  deepen();
  Expr exponent = parseUnary();
  return make(Expr::Binary, first, "**", std::move(base), std::move(exponent));
}

Expr Parser::parsePostfix() {
  llvm::SaveAndRestore scope(depth);
  size_t first = next;
  Expr expr = parseAtom();
  for (; atAny({".", "(", "["}); deepen()) {
    if (accept(".")) {
      std::string name = parseName().text;
      expr = make(Expr::Attribute, first, name, std::move(expr));
      continue;
    }
    bool call = tokens[next++].text == "(";
    expr = make(call ? Expr::Call : Expr::Subscript, first, "", std::move(expr));
    parseCommaList(call ? ")" : "]", [&] { expr.operands.push_back(call ? parseArgument() : parseIndex()); });
    expr.loc = since(first);
  }
  return expr;
}

Expr Parser::parseArgument() {
  if (peek().kind != Token::Name || !at("=", 1))
    return parseExpr();
  size_t first = std::exchange(next, next + 2);
  return make(Expr::Keyword, first, tokens[first].text, parseExpr());
}

Expr Parser::parseIndex() {
  size_t first = next;
  Expr start = at(":") ? makeNone() : parseExpr();
  if (!accept(":"))
    return start;
  Expr stop = atAny({",", "]", ":"}) ? makeNone() : parseExpr();
  if (at(":"))
    fail(since(next), "a slice cannot have a step");
  return make(Expr::Slice, first, "", std::move(start), std::move(stop));
}

Expr Parser::parseNumber() {
  const Token &token = tokens[next++];
  std::string digits = token.text;
  llvm::erase(digits, '_');
  Expr number = make(token.kind == Token::Real ? Expr::Real : Expr::Integer, next - 1, "");
  StringRef text = digits;
  bool decimal = text.size() < 2 || llvm::isDigit(text[1]);
  if (token.kind == Token::Real ? text.getAsDouble(number.real) : text.getAsInteger(decimal ? 10 : 0, number.integer))
    fail(number.loc, "'" + token.text + "' is not a number that fits 64 bits");
  return number;
}

Expr Parser::parseAtom() {
  size_t first = next;
  if (peek().kind == Token::Name)
    return parseName();
  if (peek().kind == Token::Integer || peek().kind == Token::Real)
    return parseNumber();
  if (peek().kind == Token::String) {
    std::string text;
    while (accept(Token::String))
      text += tokens[next - 1].text;
    return make(Expr::String, first, text);
  }
  if (accept("True") || accept("False") || accept("None"))
    return make(Expr::Constant, first, tokens[first].text);
  if (accept("[")) {
    Expr list = make(Expr::Tuple, first, "");
    parseCommaList("]", [&] { list.operands.push_back(parseExpr()); });
    list.loc = since(first);
    return list;
  }
  if (!accept("("))
    expected("an expression");
  if (accept(")"))
    return make(Expr::Tuple, first, "");
  Expr inner = parseList();
  expect(")");
  return inner;
}

Expr Parser::parseOnlyExpression() {
  Expr expr = parseList();
  if (!accept(Token::Newline) || peek().kind != Token::End)
    expected("the end of the expression");
  return expr;
}

//===----------------------------------------------------------------------===//
// Statements
//===----------------------------------------------------------------------===//

std::vector<Stmt> Parser::parseStatements(Token::Kind end) {
  std::vector<Stmt> block;
  while (!accept(end)) {
    if (at("if"))
      block.push_back(parseIf());
    else if (at("for"))
      block.push_back(parseFor());
    else if (atAny({"@", "def"}))
      block.push_back(parseDefinition());
    else
      parseLine(block);
  }
  return block;
}

std::vector<Stmt> Parser::parseBlock() {
  llvm::SaveAndRestore scope(depth);
  deepen();
  expect(":");
  if (!accept(Token::Newline)) {
    std::vector<Stmt> block;
    parseLine(block);
    return block;
  }
  if (!accept(Token::Indent))
    fail(since(next), "expected an indented block");
  return parseStatements(Token::Dedent);
}

void Parser::parseLine(std::vector<Stmt> &block) {
  do {
    if (!accept("pass"))
      block.push_back(parseSimple());
  } while (accept(";") && peek().kind != Token::Newline);
  if (!accept(Token::Newline))
    expected("the end of the statement");
}

Stmt Parser::parseSimple() {
  size_t first = next;
  if (atAny({"import", "from"}))
    return parseImport();
  if (accept("return")) {
    Expr value = peek().kind == Token::Newline ? makeNone() : parseList();
    return {Stmt::Return, since(first), {std::move(value)}};
  }
  std::vector<Expr> exprs;
  exprs.push_back(parseList());
  if (atAny({"+=", "-=", "*=", "/=", "//=", "%=", "**=", "&=", "|=", "^=", "<<=", ">>="})) {
    StringRef symbol = StringRef(tokens[next++].text).drop_back();
    exprs.push_back(make(Expr::Binary, first, symbol, exprs[0], parseList()));
  } else {
    // The annotation of a variable, as in `n: al.constexpr = 4`, changes nothing.
    if (exprs[0].kind == Expr::Name && accept(":"))
      parseExpr();
    while (accept("="))
      exprs.push_back(parseList());
  }
  return {exprs.size() == 1 ? Stmt::Evaluate : Stmt::Assign, since(first), std::move(exprs)};
}

Stmt Parser::parseImport() {
  bool from = tokens[next++].text == "from";
  size_t first = next;
  std::string path = parseName().text;
  while (accept("."))
    path += "." + parseName().text;
  Stmt import{from ? Stmt::ImportFrom : Stmt::Import, since(first), {}, path};
  if (!from) {
    if (accept("as"))
      import.exprs.push_back(parseName());
    return import;
  }
  expect("import");
  auto parseItem = [&] {
    import.exprs.push_back(parseName());
    import.exprs.push_back(accept("as") ? parseName() : import.exprs.back());
  };
  if (accept("(")) {
    parseCommaList(")", parseItem);
  } else {
    do
      parseItem();
    while (accept(","));
  }
  return import;
}

Stmt Parser::parseIf() {
  llvm::SaveAndRestore scope(depth);
  deepen();
  size_t first = next++;
  Expr condition = parseExpr();
  Stmt branch{Stmt::If, since(first), {std::move(condition)}};
  branch.body = parseBlock();
  if (at("elif"))
    branch.orElse.push_back(parseIf());
  else if (accept("else"))
    branch.orElse = parseBlock();
  return branch;
}

Stmt Parser::parseFor() {
  size_t first = next++;
  Expr target = parseList([&] { return parseAtom(); });
  expect("in");
  Expr sequence = parseList();
  Stmt loop{Stmt::For, since(first), {std::move(target), std::move(sequence)}};
  loop.body = parseBlock();
  return loop;
}

Stmt Parser::parseDefinition() {
  std::vector<Expr> decorators;
  while (accept("@")) {
    decorators.push_back(parseExpr());
    if (!accept(Token::Newline))
      expected("the end of the line");
  }
  expect("def");
  Expr name = parseName();
  Stmt definition{Stmt::Define, name.loc, std::move(decorators), name.text};
  expect("(");
  parseCommaList(")", [&] {
    Expr label = parseName();
    if (llvm::any_of(definition.parameters, [&](const Parameter &other) { return other.name == label.text; }))
      fail(label.loc, "there is already a parameter '" + label.text + "'");
    Parameter &parameter = definition.parameters.emplace_back(Parameter{label.text, label.loc});
    if (accept(":"))
      parameter.annotation = parseExpr();
    if (accept("="))
      parameter.fallback = parseExpr();
  });
  if (accept("->"))
    parseExpr();
  definition.body = parseBlock();
  return definition;
}

std::vector<Stmt> frontend::parseFile(StringAttr file, StringRef text) {
  return Parser(file, text).parseStatements(Token::End);
}

Expr frontend::parseExpression(StringAttr file, StringRef text) {
  return Parser(file, text.trim()).parseOnlyExpression();
}

//===- Ast.h - The syntax tree --------------------------------------------===//

#ifndef ATTNC_COMPILER_FRONTEND_AST_H
#define ATTNC_COMPILER_FRONTEND_AST_H

#include "compiler/Frontend/Source.h"

namespace attnc::frontend {

struct Expr {
  enum Kind : uint8_t {
    Name,      // text
    Integer,   // integer
    Real,      // real
    String,    // text
    Constant,  // text is "True", "False" or "None"
    Tuple,     // operands; lists too
    Unary,     // text operands[0]
    Binary,    // operands[0] text operands[1]
    Logical,   // as Binary, for "and" and "or"
    Compare,   // operands[0], then one Link for each comparison
    Link,      // text operands[0]
    Choice,    // operands[1] if operands[0] else operands[2]
    Attribute, // operands[0].text
    Call,      // operands[0](the others)
    Keyword,   // text=operands[0], in a call
    Subscript, // operands[0][the others]
    Slice,     // operands[0]:operands[1], where a bound that was left out is None
  };

  Kind kind;
  Span loc;
  std::string text;
  std::vector<Expr> operands;
  int64_t integer = 0;
  double real = 0;
};

struct Parameter {
  std::string name;
  Span loc;
  std::optional<Expr> annotation, fallback;
};

struct Stmt {
  enum Kind : uint8_t {
    Evaluate,   // exprs[0]
    Assign,     // exprs[0] = ... = exprs.back()
    If,         // exprs[0], body, orElse
    For,        // for exprs[0] in exprs[1]: body
    Return,     // exprs[0]
    Define,     // def name(parameters): body, under the decorators in exprs
    Import,     // import name as exprs[0], if there is one
    ImportFrom, // from name import exprs[0] as exprs[1], exprs[2] as exprs[3], ...
  };

  Kind kind;
  Span loc;
  std::vector<Expr> exprs;
  std::string name;
  std::vector<Stmt> body, orElse;
  std::vector<Parameter> parameters;
};

std::vector<Stmt> parseFile(StringAttr file, StringRef text);
Expr parseExpression(StringAttr file, StringRef text);

} // namespace attnc::frontend

#endif // ATTNC_COMPILER_FRONTEND_AST_H

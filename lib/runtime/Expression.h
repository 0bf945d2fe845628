//===- Expression.h - Integer expressions over a launch's sizes -----------===//

#ifndef ATTNC_LIB_RUNTIME_EXPRESSION_H
#define ATTNC_LIB_RUNTIME_EXPRESSION_H

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace attnc::runtime {

/// The values of run-time sizes and integer arguments.
using Integers = std::map<std::string, int64_t, std::less<>>;

/// In JSON: an integer, a name, or [operator, left, right].
class Expression {
public:
  Expression() = default;
  explicit Expression(const nlohmann::json &json, int depth = 0);

  int64_t evaluate(const Integers &integers) const;
  /// The name that this expression consists of, or nothing.
  const std::string *getName() const { return operands.empty() && !text.empty() ? &text : nullptr; }
  std::string str() const;

private:
  int64_t constant = 0;
  std::string text;
  int64_t (*apply)(int64_t, int64_t) = nullptr;
  std::vector<Expression> operands;
};

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_EXPRESSION_H

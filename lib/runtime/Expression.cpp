//===- Expression.cpp - Integer expressions over a launch's sizes ---------===//

#include "Expression.h"

#include "Error.h"

#include <nlohmann/json.hpp>

using namespace attnc::runtime;

namespace {
constexpr int kMaxDepth = 256;

int64_t narrow(__int128 value) {
  if (value != static_cast<int64_t>(value))
    fail(ATTNC_ERROR_ARGUMENT, "a size computed from the arguments does not fit 64 bits");
  return static_cast<int64_t>(value);
}

int64_t floorDivide(__int128 a, __int128 b) {
  return b == 0 ? 0 : narrow(a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0));
}

auto findOperator(const std::string &name) {
  using I = int64_t;
  static const std::map<std::string, I (*)(I, I)> kOperators = {
      {"+", [](I a, I b) { return narrow(__int128{a} + b); }},
      {"-", [](I a, I b) { return narrow(__int128{a} - b); }},
      {"*", [](I a, I b) { return narrow(__int128{a} * b); }},
      {"//", [](I a, I b) { return floorDivide(a, b); }},
      {"%", [](I a, I b) { return b == 0 ? 0 : narrow(a - __int128{floorDivide(a, b)} * b); }},
      {"min", [](I a, I b) { return std::min(a, b); }},
      {"max", [](I a, I b) { return std::max(a, b); }},
      {"&", [](I a, I b) { return a & b; }},
      {"|", [](I a, I b) { return a | b; }},
      {"^", [](I a, I b) { return a ^ b; }},
      {"==", [](I a, I b) -> I { return a == b; }},
      {"!=", [](I a, I b) -> I { return a != b; }},
      {"<", [](I a, I b) -> I { return a < b; }},
      {"<=", [](I a, I b) -> I { return a <= b; }},
      {">", [](I a, I b) -> I { return a > b; }},
      {">=", [](I a, I b) -> I { return a >= b; }}};
  auto found = kOperators.find(name);
  if (found == kOperators.end())
    fail(ATTNC_ERROR_ARTIFACT, "the manifest uses the unknown operator '", name, "'");
  return found->second;
}
} // namespace

Expression::Expression(const nlohmann::json &json, int depth) {
  if (json.is_number_integer()) {
    constant = json;
  } else if (json.is_string()) {
    text = json;
  } else if (json.is_array() && json.size() == 3 && depth < kMaxDepth) {
    text = json[0];
    apply = findOperator(text);
    operands.emplace_back(json[1], depth + 1);
    operands.emplace_back(json[2], depth + 1);
  } else {
    fail(ATTNC_ERROR_ARTIFACT, "the manifest holds a malformed expression");
  }
}

int64_t Expression::evaluate(const Integers &integers) const {
  if (apply)
    return apply(operands[0].evaluate(integers), operands[1].evaluate(integers));
  if (text.empty())
    return constant;
  auto found = integers.find(text);
  if (found == integers.end())
    fail(ATTNC_ERROR_ARGUMENT, "no argument determines the size ", text);
  return found->second;
}

std::string Expression::str() const {
  if (apply)
    return "(" + operands[0].str() + " " + text + " " + operands[1].str() + ")";
  return text.empty() ? std::to_string(constant) : text;
}

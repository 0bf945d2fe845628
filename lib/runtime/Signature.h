//===- Signature.h - A kernel's arguments, and a call checked against them -===//

#ifndef ATTNC_LIB_RUNTIME_SIGNATURE_H
#define ATTNC_LIB_RUNTIME_SIGNATURE_H

#include "Expression.h"
#include "attnc_runtime.h"

#include <optional>
#include <span>

namespace attnc::runtime {

struct ElementType {
  std::string_view name;
  uint8_t code; // of DLPack
  uint8_t bits;

  int64_t getBytes() const { return bits / 8; }
  bool isFloat() const { return code == kDLFloat || code == kDLBfloat; }
};

std::span<const ElementType> getElementTypes();

struct Dimension {
  Expression extent;
  /// A dimension of 1 is accepted too, and read as `extent` copies.
  bool broadcasts = false;
};

struct Parameter {
  std::string name;
  ElementType type;
  bool isTensor = false;
  bool written = false;
  std::vector<Dimension> shape;
  std::optional<AttncArgument> fallback;

  /// As in "[B, H|1, 128]".
  std::string describeShape() const;
};

struct BoundArgument {
  char *data = nullptr;
  /// As the kernel sees them. Strides count elements, and are 0 along an axis of copies.
  std::vector<int64_t> shape, strides;
  int64_t integer = 0;
  double real = 0;

  bool isEmpty() const;
};

struct Binding {
  /// In the order of the signature's parameters.
  std::vector<BoundArgument> arguments;
  Integers integers;
  /// Where all the tensors are.
  int device = 0;
};

struct Signature {
  Signature() = default;
  /// Reads "kernel", "arguments" and "requirements".
  explicit Signature(const nlohmann::json &json);

  std::optional<size_t> find(std::string_view name) const;

  /// Checks a call, and names the argument at fault.
  Binding bind(std::span<const AttncArgument> arguments, DLDeviceType deviceType) const;

  std::string kernel;
  std::vector<Parameter> parameters;
  std::vector<std::pair<Expression, std::string>> requirements;
};

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_SIGNATURE_H

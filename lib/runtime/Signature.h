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
  /// Every write to it is atomic.
  bool accumulated = false;
  /// For scratch: it starts as zeros.
  bool zero = false;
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

/// Fails unless a tensor's elements can start there.
void checkAddress(const Parameter &parameter, const BoundArgument &tensor, const char *address);

struct Binding {
  /// In the order of the signature's parameters, and then of its scratch.
  std::vector<BoundArgument> arguments;
  Integers integers;
  /// Where all the tensors are.
  int device = 0;
};

/// Where a call's scratch arrays lie in its workspace.
struct WorkspaceLayout {
  std::vector<size_t> offsets;
  /// All of it, and the part at its start that must be zero.
  size_t bytes = 0, cleared = 0;

  /// Points the binding's scratch arrays into a workspace.
  void place(Binding &binding, char *workspace) const;
};

constexpr size_t kWorkspaceAlignment = 256;

struct Signature {
  Signature() = default;
  /// Reads "kernel", "arguments", "scratch", "requirements" and "counts_sms".
  explicit Signature(const nlohmann::json &json);

  std::optional<size_t> find(std::string_view name) const;

  /// Checks a call, and names the argument at fault.
  Binding bind(std::span<const AttncArgument> arguments, DLDeviceType deviceType) const;

  /// The scratch arrays go after `reserved` bytes, which are cleared too.
  WorkspaceLayout layOut(const Binding &binding, size_t reserved) const;

  /// An index counts the parameters, and then the scratch arrays.
  const Parameter &at(size_t index) const {
    return index < parameters.size() ? parameters[index] : scratch[index - parameters.size()];
  }

  std::string kernel;
  std::vector<Parameter> parameters, scratch;
  std::vector<std::pair<Expression, std::string>> requirements;
  /// Expressions may use the device's number of multiprocessors.
  bool countsSms = false;
};

} // namespace attnc::runtime

#endif // ATTNC_LIB_RUNTIME_SIGNATURE_H

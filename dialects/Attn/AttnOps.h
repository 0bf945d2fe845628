//===- AttnOps.h - The attn dialect ---------------------------------------===//

#ifndef ATTNC_DIALECTS_ATTN_ATTNOPS_H
#define ATTNC_DIALECTS_ATTN_ATTNOPS_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "llvm/ADT/TypeSwitch.h"

namespace attnc {
using namespace mlir; // NOLINT(google-build-using-namespace)

/// Whether `root` is, or has within it, one of these ops.
template <typename... Ops> bool holds(Operation *root) {
  return root->walk([](Operation *op) { return isa<Ops...>(op) ? WalkResult::interrupt() : WalkResult::advance(); })
      .wasInterrupted();
}

} // namespace attnc

#include "dialects/Attn/AttnDialect.h.inc"
#include "dialects/Attn/AttnEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Attn/AttnTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Attn/AttnAttrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/Attn/AttnOps.h.inc"

namespace attnc::attn {

/// No dimension of an array is longer, so a difference of positions fits i32.
constexpr int64_t kMaxExtent = int64_t{1} << 30;

/// The size that is the device's number of multiprocessors. No size of a tensor can have this name.
constexpr StringLiteral kNumSms = "num_sms()";

/// The bits of an f32 that TF32 keeps, and half of the last of them.
constexpr uint32_t kTf32Bits = 0xFFFFE000;
constexpr uint32_t kHalfTf32Unit = 0x1000;

/// Whether there is a dot of f32 operands within `root`. With `exact`, only one that keeps their precision counts.
bool hasF32Dot(Operation *root, bool exact = false);

/// The shape of a tensor; that of a scalar is empty.
ArrayRef<int64_t> getShape(Type type);
inline ArrayRef<int64_t> getShape(Value value) { return getShape(value.getType()); }

/// A tensor type, or for an empty shape the element type itself.
Type getDataType(ArrayRef<int64_t> shape, Type element);

/// The shape and layout of `like`, with another element type.
Type withElement(Type like, Type element);

/// The type of an array's elements once loaded: integers lose their sign.
Type getLoadedType(ArrayType array);

/// An element type as the language and the manifest spell it.
std::string getTypeName(Type element);

/// The name of the parameter or scratch array that an array value is, or whose pages it has.
StringAttr getArrayName(Value array);

/// What a store or scatter does; any other op replaces.
Update getUpdate(Operation *op);

int64_t floorDivide(int64_t lhs, int64_t rhs);
int64_t floorModulo(int64_t lhs, int64_t rhs);

} // namespace attnc::attn

#endif // ATTNC_DIALECTS_ATTN_ATTNOPS_H

//===- Emitter.h - Types, broadcasting and operators of the language ------===//
//
// Run-time data is bool, i64, f16, bf16 or f32. Arithmetic on 16-bit floats is
// done in f32 and rounded. A Python number takes the type of the other operand.
//
//===----------------------------------------------------------------------===//

#ifndef ATTNC_COMPILER_FRONTEND_EMITTER_H
#define ATTNC_COMPILER_FRONTEND_EMITTER_H

#include "compiler/Frontend/Object.h"
#include "dialects/Attn/Scalar.h"

namespace attnc::frontend {

/// A builder that knows the language's rules, and fails at its current location.
class Emitter : public ImplicitLocOpBuilder {
public:
  Emitter(Location loc, MLIRContext *context) : ImplicitLocOpBuilder(loc, context) { setListener(&counter); }
  Emitter(const Emitter &) = delete;
  Emitter &operator=(const Emitter &) = delete;

  /// Counts steps of elaboration, and fails if they or the ops so far are too many.
  void spend(int64_t count);

  [[noreturn]] void fail(const Twine &message) const { frontend::fail(getLoc(), message); }

  template <typename T> const T &expect(const Object &object, const Twine &what) const {
    if (!object.is<T>())
      fail("expected " + what + ", but got " + object.describe());
    return object.get<T>();
  }
  /// Sizes known at compile time, of a tile that is not absurdly large.
  SmallVector<int64_t> toShape(const Object &object) const;
  void checkSize(ArrayRef<int64_t> shape) const;

  Int integer(Value value) { return {*this, getLoc(), value}; }
  Int integer(int64_t constant) { return {*this, getLoc(), constant}; }

  Value toValue(const Object &object);
  /// An i64 scalar.
  Int toIndex(const Object &object, const Twine &what);
  Value toBool(const Object &object);
  /// The truth of what is known at compile time.
  std::optional<bool> getTruth(const Object &object) const;

  /// Converts elements to a type of run-time data, or of an array's elements.
  Value convert(const Object &object, Type element);
  /// `x.to(type)`: an integer wraps to the type's range, and stays i64.
  Value convertTo(const Object &object, Type type);
  /// The run-time data for what was loaded from an array of `stored`.
  Value widen(Value loaded, Type stored);

  /// As NumPy broadcasts.
  SmallVector<int64_t> joinShapes(ArrayRef<int64_t> a, ArrayRef<int64_t> b) const;
  Value broadcast(Value value, ArrayRef<int64_t> shape);
  /// The type to which both operands of an operation are brought.
  Type joinTypes(const Object &a, const Object &b);
  Value coerce(const Object &object, Type type);

  Object unary(StringRef symbol, const Object &operand);
  /// Also the comparisons, "min" and "max".
  Object binary(StringRef symbol, const Object &lhs, const Object &rhs);
  Value select(const Object &condition, const Object &yes, const Object &no);

private:
  struct Counter : Listener {
    void notifyOperationInserted(Operation *, InsertPoint) override { ++ops; }
    int64_t ops = 0, steps = 0;
  } counter;

  /// Loads what is only referred to, and leaves numbers as they are.
  Object toOperand(const Object &object) { return object.isNumber() ? object : toValue(object); }
  Value emitInteger(StringRef symbol, Int lhs, Int rhs);
  Value emitFloat(StringRef symbol, Value lhs, Value rhs);
};

} // namespace attnc::frontend

#endif // ATTNC_COMPILER_FRONTEND_EMITTER_H

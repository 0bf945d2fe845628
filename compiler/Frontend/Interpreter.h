//===- Interpreter.h - Runs source, and leaves IR behind ------------------===//

#ifndef ATTNC_COMPILER_FRONTEND_INTERPRETER_H
#define ATTNC_COMPILER_FRONTEND_INTERPRETER_H

#include "compiler/Frontend/Emitter.h"

namespace attnc::frontend {

class Interpreter;
class KernelBuilder;

/// A call of a builtin, with one argument for each of its parameters.
struct Call {
  Interpreter &interpreter;
  Emitter &emit;
  StringRef name;
  Tuple arguments;

  const Object &operator[](size_t index) const { return arguments[index]; }
  /// The value of a flag.
  bool isSet(size_t index, bool byDefault = false) const {
    return arguments[index].is<None>() ? byDefault : emit.expect<bool>(arguments[index], "True or False");
  }
};

struct Arguments {
  Tuple positional;
  std::vector<std::string> names;
  std::vector<Location> locations;
  Tuple named;
};

/// The variables of one call.
struct Frame {
  const Module *module;
  Names locals;
  /// Where it was called.
  LocationAttr caller;
  /// The `q_len` and `kv_len` on offer, within a mask, bias or score function.
  Names lengths;
};

class Interpreter {
public:
  /// Without a `kernel`, only constants can be computed.
  Interpreter(Emitter &emit, Frame &frame, KernelBuilder *kernel) : emit(emit), frame(&frame), kernel(kernel) {}

  Object evaluate(const Expr &expr);
  /// The value of a `return`, if one ended the block.
  std::optional<Object> execute(ArrayRef<Stmt> block) { return execute(block, nullptr); }

  /// A variable or a name of the module, or null.
  const Object *find(StringRef name) const;
  void define(const std::string &name, Object value) { frame->locals.insert_or_assign(name, std::move(value)); }
  Location locate(Location loc) const { return frame->caller ? CallSiteLoc::get(loc, frame->caller) : loc; }
  KernelBuilder &getKernel() const;

  /// Calls a function on whole tiles: each tile among its arguments becomes one of `positions`, in order.
  Object callOnPositions(const Positional &call, ValueRange positions);

private:
  /// What runs when a block ends, up to the end of the function. A null `rest` ends the chain.
  struct Continuation {
    ArrayRef<Stmt> statements;
    const Continuation *rest;
  };
  /// Builds a loop around `body` with these carried values. `body` takes the
  /// loop's item and the carried values, and gives their next values.
  using Body = function_ref<SmallVector<Value>(const Object &, ValueRange)>;
  using LoopBuilder = function_ref<Operation *(ValueRange, Body)>;

  // Expressions.cpp
  Object evaluateWithinLimits(const Expr &expr);
  Object evaluateHere(const Expr &expr);
  Object lookUp(StringRef name) const;
  Object evaluateLogical(const Expr &expr);
  Object evaluateComparison(const Expr &expr);
  Object compare(StringRef symbol, const Object &lhs, const Object &rhs);
  Object getAttribute(const Object &object, StringRef name);
  /// Leaves an element of an array as a reference, if `load` is false.
  Object evaluateSubscript(const Expr &expr, bool load);
  Object addAxes(Value value, ArrayRef<Object> indices);

  // Calls.cpp
  Object evaluateCall(const Expr &expr);
  Object callBuiltin(const Builtin &builtin, Arguments arguments);
  Object callFunction(const Function &function, const Arguments &arguments, const Names &offered);
  Object specialize(Kernel kernel, const Arguments &arguments);

  // Statements.cpp
  std::optional<Object> execute(ArrayRef<Stmt> block, const Continuation *rest);
  void assign(const Expr &target, const Object &value);
  void executeRunTimeIf(const Stmt &branch, Value condition);
  /// The result of `yes` where the condition holds, else that of `no`.
  Object choose(Value condition, function_ref<Object()> yes, function_ref<Object()> no);
  static std::vector<std::string> findAssigned(const Stmt &statement);

  // Loops.cpp
  std::optional<Object> executeFor(const Stmt &loop);
  void carry(const Stmt &loop, LoopBuilder build);
  Operation *buildCounted(ArrayRef<Object> axes, Tuple items, bool single, ValueRange inits, Body body);
  Operation *buildScan(const Visible &visible, ValueRange inits, Body body);
  void executeGrid(const Stmt &loop, const Grid &grid);
  Int countItems(const Object &axis);
  Object getItem(const Object &axis, Value index);

  Emitter &emit;
  Frame *frame;
  KernelBuilder *kernel;
  unsigned depth = 0, blocks = 0;
  /// The loops that enclose the current statement within its function.
  unsigned loops = 0;
};

/// "; did you mean 'x'?", if one of the candidates is close to `name`.
std::string suggest(StringRef name, ArrayRef<StringRef> candidates);

} // namespace attnc::frontend

#endif // ATTNC_COMPILER_FRONTEND_INTERPRETER_H

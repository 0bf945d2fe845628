//===- Expressions.cpp - Evaluating expressions ---------------------------===//

#include "compiler/Frontend/Builtins.h"
#include "compiler/Frontend/References.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace attnc;
using namespace attnc::frontend;

std::string frontend::suggest(StringRef name, ArrayRef<StringRef> candidates) {
  for (unsigned distance = 0; distance <= 2 && distance <= name.size() / 2; ++distance)
    for (StringRef candidate : candidates)
      if (candidate != name && name.edit_distance_insensitive(candidate) <= distance)
        return ("; did you mean '" + candidate + "'?").str();
  return "";
}

KernelBuilder &Interpreter::getKernel() const {
  if (!kernel)
    emit.fail("this works only inside a kernel");
  return *kernel;
}

const Object *Interpreter::find(StringRef name) const {
  for (const Names *names : {&std::as_const(frame->locals), &frame->module->names})
    if (auto found = names->find(name); found != names->end())
      return &found->second;
  return nullptr;
}

Object Interpreter::lookUp(StringRef name) const {
  if (const Object *object = find(name)) {
    if (const auto *poison = object->as<Poison>())
      emit.fail("'" + name + "' cannot be used here: " + poison->reason);
    return *object;
  }
  if (std::optional<Builtin> builtin = findPythonBuiltin(name))
    return *builtin;
  SmallVector<StringRef> known(llvm::make_first_range(frame->locals));
  llvm::append_range(known, llvm::make_first_range(frame->module->names));
  emit.fail("'" + name + "' is not defined" +
            (name == "al" ? "; add `import attnc.language as al`" : suggest(name, known)));
}

Object Interpreter::evaluate(const Expr &expr) {
  // A name or a literal makes no op, so only an error needs its location.
  if (expr.operands.empty()) {
    try {
      return evaluateWithinLimits(expr);
    } catch (const SourceError &error) {
      fail(locate(expr.loc), error.message);
    }
  }
  Location outer = emit.getLoc();
  emit.setLoc(locate(expr.loc));
  Object result = evaluateWithinLimits(expr);
  emit.setLoc(outer);
  return result;
}

Object Interpreter::evaluateWithinLimits(const Expr &expr) {
  llvm::SaveAndRestore nesting(depth, depth + 1);
  if (depth > kMaxExpressionDepth)
    emit.fail("calls are nested too deeply; recursion must end on a condition that is known at compile time");
  emit.spend(1);
  Object result = evaluateHere(expr);
  if (const auto *poison = result.as<Poison>())
    emit.fail("this has no single value: " + poison->reason);
  if (result.countItems() > kMaxItems)
    emit.fail("this holds more than " + Twine(kMaxItems) + " items");
  if (result.getDepth() > kMaxNesting)
    emit.fail("the tuples in this are nested more than " + Twine(kMaxNesting) + " deep");
  // These copy what they are made of.
  if (constexpr int64_t kItemsPerStep = 32; expr.kind == Expr::Binary || result.is<Kernel>())
    emit.spend(result.countItems() / kItemsPerStep);
  return result;
}

Object Interpreter::evaluateHere(const Expr &expr) {
  auto evaluateAll = [&] {
    Tuple items;
    items.reserve(expr.operands.size());
    for (const Expr &operand : expr.operands)
      items.push_back(evaluate(operand));
    return items;
  };
  switch (expr.kind) {
  case Expr::Name:
    return lookUp(expr.text);
  case Expr::Integer:
    return expr.integer;
  case Expr::Real:
    return expr.real;
  case Expr::String:
    return expr.text;
  case Expr::Constant:
    return expr.text == "None" ? Object() : Object(expr.text == "True");
  case Expr::Tuple:
    return evaluateAll();
  case Expr::Slice:
    return Slice{evaluateAll()};
  case Expr::Unary:
    return emit.unary(expr.text, evaluate(expr.operands[0]));
  case Expr::Binary: {
    Tuple operands = evaluateAll();
    return emit.binary(expr.text, operands[0], operands[1]);
  }
  case Expr::Logical:
    return evaluateLogical(expr);
  case Expr::Compare:
    return evaluateComparison(expr);
  case Expr::Choice: {
    Object condition = evaluate(expr.operands[0]);
    if (std::optional<bool> truth = emit.getTruth(condition))
      return evaluate(expr.operands[*truth ? 1 : 2]);
    return choose(
        emit.toBool(condition), [&] { return evaluate(expr.operands[1]); }, [&] { return evaluate(expr.operands[2]); });
  }
  case Expr::Attribute:
    return getAttribute(evaluate(expr.operands[0]), expr.text);
  case Expr::Call:
    return evaluateCall(expr);
  case Expr::Subscript:
    return evaluateSubscript(expr, /*load=*/true);
  case Expr::Link:
  case Expr::Keyword:
    return evaluate(expr.operands[0]);
  }
  return {};
}

Object Interpreter::evaluateLogical(const Expr &expr) {
  bool isAnd = expr.text == "and";
  Object left = evaluate(expr.operands[0]);
  if (std::optional<bool> truth = emit.getTruth(left))
    return *truth == isAnd ? evaluate(expr.operands[1]) : left;
  auto right = [&] { return evaluate(expr.operands[1]); };
  Value test = emit.toBool(left);
  auto decided = [&] { return test == emit.toValue(left) ? Object(!isAnd) : left; };
  return isAnd ? choose(test, right, decided) : choose(test, decided, right);
}

Object Interpreter::compare(StringRef symbol, const Object &lhs, const Object &rhs) {
  if (symbol.starts_with("is")) {
    if (lhs.isRunTime() && rhs.isRunTime())
      emit.fail("'is' compares what is known at compile time; use '==' on values");
    return lhs.isSameAs(rhs) == (symbol == "is");
  }
  if (!symbol.ends_with("in"))
    return emit.binary(symbol, lhs, rhs);
  Object found = false;
  for (const Object &item : emit.expect<Tuple>(rhs, "a tuple or list after 'in'"))
    found = emit.binary("|", found, emit.binary("==", lhs, item));
  return symbol == "in" ? found : emit.unary("not", found);
}

Object Interpreter::evaluateComparison(const Expr &expr) {
  Object left = evaluate(expr.operands[0]);
  Object all = true;
  for (const Expr &link : llvm::drop_begin(expr.operands)) {
    if (all.isSameAs(false))
      break;
    Object right = evaluate(link);
    all = emit.binary("&", all, compare(link.text, left, right));
    left = right;
  }
  return all;
}

Object Interpreter::getAttribute(const Object &object, StringRef name) {
  if (const auto *module = object.as<const Module *>()) {
    const Names &names = (*module)->names;
    if (auto found = names.find(name); found != names.end())
      return found->second;
    emit.fail(object.describe() + " has no '" + name + "'" +
              suggest(name, SmallVector<StringRef>(llvm::make_first_range(names))));
  }
  if (const auto *tile = object.as<Tile>(); tile && (name == "start" || name == "stop"))
    return name == "start" ? emit.integer(tile->start) : (emit.integer(tile->start) + tile->size).min(tile->limit);
  if (const auto *reference = object.as<Reference>(); reference && (name == "shape" || name == "dtype"))
    return name == "shape" ? Object(getSizes(*reference)) : Object(reference->array.getType().getElementType());
  if (object.isData()) {
    if (std::optional<Builtin> method = findMethod(name)) {
      method->receiver = {object};
      return *method;
    }
    Value value = emit.toValue(object);
    ArrayRef<int64_t> shape = attn::getShape(value);
    if (name == "shape")
      return Tuple(shape.begin(), shape.end());
    if (name == "dtype")
      return getElementTypeOrSelf(value);
    if (name == "T")
      return emitTranspose(emit, value);
  }
  emit.fail(object.describe() + " has no attribute '" + name + "'");
}

Object Interpreter::addAxes(Value value, ArrayRef<Object> indices) {
  ArrayRef<int64_t> from = attn::getShape(value);
  SmallVector<int64_t> shape;
  SmallVector<int64_t> axes;
  auto keepAxis = [&] {
    axes.push_back(std::ssize(shape));
    shape.push_back(from[axes.size() - 1]);
  };
  for (const Object &index : indices) {
    const auto *slice = index.as<Slice>();
    if (index.is<None>())
      shape.push_back(1);
    else if (!slice || !Object(slice->bounds).isSameAs(Tuple(2)))
      emit.fail("a tile can be subscripted only by ':' and None, as in x[:, None]");
    else if (axes.size() == from.size())
      emit.fail("too many subscripts for " + Object(value).describe());
    else
      keepAxis();
  }
  while (axes.size() < from.size())
    keepAxis();
  emit.checkSize(shape);
  return createBroadcast(emit, emit.getLoc(), value, shape, axes);
}

Object Interpreter::evaluateSubscript(const Expr &expr, bool load) {
  Object base = evaluate(expr.operands[0]);
  Tuple indices;
  for (const Expr &index : llvm::drop_begin(expr.operands))
    indices.push_back(evaluate(index));

  if (const auto *reference = base.as<Reference>()) {
    Reference part = subscript(emit, *reference, indices);
    return load && isElement(part) ? Object(emitLoad(emit, part)) : Object(part);
  }
  if (const auto *tuple = base.as<Tuple>(); tuple && indices.size() == 1) {
    int64_t index = emit.expect<int64_t>(indices[0], "an index that is known at compile time");
    if (index < -std::ssize(*tuple) || index >= std::ssize(*tuple))
      emit.fail("index " + Twine(index) + " is outside " + base.describe());
    return (*tuple)[index < 0 ? index + std::ssize(*tuple) : index];
  }
  if (!base.isData())
    emit.fail(base.describe() + " cannot be subscripted" +
              (base.is<None>() ? "; test an optional tensor with `is not None` first" : ""));
  return addAxes(emit.toValue(base), indices);
}

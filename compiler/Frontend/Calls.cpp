//===- Calls.cpp - Calls of builtins, functions and kernels ---------------===//

#include "compiler/Frontend/KernelBuilder.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace attnc;
using namespace attnc::frontend;

/// One entry for each parameter, empty where the call gives none.
static SmallVector<std::optional<Object>> match(Emitter &emit, StringRef callee, ArrayRef<StringRef> parameters,
                                                const Arguments &arguments) {
  SmallVector<std::optional<Object>> matched(parameters.size());
  ArrayRef<Object> positional = arguments.positional;
  for (auto [parameter, slot] : llvm::zip(parameters, matched)) {
    if (parameter == "*")
      slot = std::exchange(positional, {}).vec();
    else if (!positional.empty())
      slot = positional.consume_front();
  }
  if (!positional.empty())
    emit.fail("'" + callee + "' takes " + Twine(parameters.size()) + " arguments, but got " +
              Twine(arguments.positional.size()));
  for (auto [name, loc, value] : llvm::zip(arguments.names, arguments.locations, arguments.named)) {
    const auto *parameter = llvm::find(parameters, name);
    if (parameter == parameters.end())
      fail(loc, "'" + callee + "' has no parameter '" + name + "'" + suggest(name, parameters));
    if (std::exchange(matched[parameter - parameters.begin()], value))
      fail(loc, "'" + name + "' is given twice");
  }
  return matched;
}

Object Interpreter::evaluateCall(const Expr &expr) {
  Object callee = evaluate(expr.operands[0]);
  const auto *builtin = callee.as<Builtin>();
  Arguments arguments;
  for (const Expr &argument : llvm::drop_begin(expr.operands)) {
    if (argument.kind == Expr::Keyword) {
      arguments.names.push_back(argument.text);
      arguments.locations.push_back(locate(argument.loc));
      arguments.named.push_back(evaluate(argument));
    } else if (!arguments.names.empty()) {
      fail(locate(argument.loc), "a positional argument cannot follow a keyword");
    } else if (builtin && builtin->parameters.starts_with("ref") && arguments.positional.empty() &&
               argument.kind == Expr::Subscript) {
      emit.setLoc(locate(argument.loc));
      arguments.positional.push_back(evaluateSubscript(argument, /*load=*/false));
      emit.setLoc(locate(expr.loc));
    } else {
      arguments.positional.push_back(evaluate(argument));
    }
  }
  if (builtin)
    return callBuiltin(*builtin, std::move(arguments));
  if (const auto *function = callee.as<Function>()) {
    Names lengths = frame->lengths;
    for (auto &[name, length] : lengths)
      if (auto own = frame->locals.find(name); own != frame->locals.end())
        length = own->second;
    return callFunction(*function, arguments, lengths);
  }
  if (const auto *generic = callee.as<Kernel>())
    return specialize(*generic, arguments);
  emit.fail(callee.describe() + " cannot be called");
}

Object Interpreter::callBuiltin(const Builtin &builtin, Arguments arguments) {
  arguments.positional.insert(arguments.positional.begin(), builtin.receiver.begin(), builtin.receiver.end());
  SmallVector<StringRef> declared;
  builtin.parameters.split(declared, ' ', -1, /*KeepEmpty=*/false);
  auto parameters = llvm::map_to_vector(declared, [](StringRef name) { return name.rtrim('?'); });
  Call call{*this, emit, builtin.name};
  for (auto [name, value] : llvm::zip(declared, match(emit, builtin.name, parameters, arguments))) {
    if (!value && !name.ends_with("?"))
      emit.fail("'" + builtin.name + "' needs the argument '" + name + "'");
    call.arguments.push_back(value.value_or(None()));
  }
  return builtin.run(call);
}

Object Interpreter::callFunction(const Function &function, const Arguments &arguments, const Names &offered) {
  const Stmt &definition = *function.definition;
  auto names = llvm::map_to_vector(definition.parameters, [](const Parameter &each) { return StringRef(each.name); });
  SmallVector<std::optional<Object>> given = match(emit, definition.name, names, arguments);

  Location site = emit.getLoc();
  Frame callee{function.module, {}, site, offered};
  llvm::SaveAndRestore enter(frame, &callee);
  llvm::SaveAndRestore outsideLoops(loops, 0U);
  for (auto [parameter, value] : llvm::zip(definition.parameters, given)) {
    if (auto found = offered.find(parameter.name); !value && found != offered.end())
      value = found->second;
    emit.setLoc(locate(parameter.loc));
    if (value)
      define(parameter.name, acceptArgument(*this, emit, parameter, *value));
    else if (parameter.annotation && kernel)
      define(parameter.name, kernel->bind(*this, parameter));
    else if (parameter.fallback)
      define(parameter.name, evaluate(*parameter.fallback));
    else
      emit.fail("this call gives no '" + parameter.name + "'; with a type, as in `" + parameter.name +
                ": al.i32`, it would become an argument of the kernel");
  }
  Object result = execute(definition.body).value_or(None());
  emit.setLoc(site);
  return result;
}

Object Interpreter::callOnPositions(const Positional &call, ValueRange positions) {
  Arguments arguments;
  Names lengths;
  size_t axis = 0;
  for (const Object &argument : call.arguments) {
    const Tile *tile = argument.is<Tiles>() ? &argument.get<Tiles>().first : argument.as<Tile>();
    tile = axis < positions.size() ? tile : nullptr;
    arguments.positional.push_back(tile ? Object(positions[axis++]) : argument);
    if (tile)
      lengths[axis < positions.size() ? "q_len" : "kv_len"] = tile->limit;
  }
  return callFunction(call.function, arguments, lengths);
}

Object Interpreter::specialize(Kernel generic, const Arguments &arguments) {
  if (!arguments.positional.empty() || Object(arguments.named).isRunTime())
    emit.fail("calling a kernel specialises it, so it takes only keywords that are known at compile time");
  llvm::append_range(generic.names, arguments.names);
  llvm::append_range(generic.locations, arguments.locations);
  llvm::append_range(generic.values, arguments.named);
  return generic;
}

//===- Builtins.h - attnc.language, and Python's own functions ------------===//

#ifndef ATTNC_COMPILER_FRONTEND_BUILTINS_H
#define ATTNC_COMPILER_FRONTEND_BUILTINS_H

#include "compiler/Frontend/Interpreter.h"

namespace attnc::frontend {

/// The contents of `attnc.language`.
Names getLanguageNames(MLIRContext *context);

std::optional<Builtin> findPythonBuiltin(StringRef name);
std::optional<Builtin> findMethod(StringRef name);

/// The parts of `attnc.language`.
ArrayRef<Builtin> getFunctionBuiltins();
ArrayRef<Builtin> getMathBuiltins();
ArrayRef<Builtin> getTileBuiltins();

Value emitTranspose(Emitter &emit, Value matrix);

} // namespace attnc::frontend

#endif // ATTNC_COMPILER_FRONTEND_BUILTINS_H

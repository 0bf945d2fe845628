//===- Parameters.h - The parameters of one PTX entry -----------*- C++ -*-===//

#ifndef ATTNC_COMPILER_CONVERSION_WARPTOLLVM_PARAMETERS_H
#define ATTNC_COMPILER_CONVERSION_WARPTOLLVM_PARAMETERS_H

#include "dialects/Warp/WarpOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace attnc::lowering {

/// Adds each parameter to a function when it is first asked for, and keeps the manifest's description of it.
class Parameters {
public:
  explicit Parameters(LLVM::LLVMFuncOp function) : function(function), builder(function.getContext()) {}

  Value getAddress(Value array);
  /// In elements, as an i64.
  Value getStride(Value array, size_t axis);
  /// A host expression, as an i64.
  Value getInteger(Attribute expression);
  Value getReal(StringAttr name);
  /// A map whose box is `rows` by one panel. A `limited` one has the extra axes that end a box at any row.
  Value getTensorMap(Value array, size_t rowAxis, int64_t rows, warp::BufferType buffer, bool limited);
  /// An i64 that is 1 if the array's tensor maps are valid, and 0 if TMA cannot describe it.
  Value getDescribable(Value array);
  Value getWorkspace(int64_t offset);

  /// Sets the function's type, and gives the manifest's list.
  ArrayAttr finish();

private:
  Value get(Type type, StringRef kind, NamedAttrList fields);

  LLVM::LLVMFuncOp function;
  Builder builder;
  llvm::MapVector<Attribute, Value> known;
};

} // namespace attnc::lowering

#endif // ATTNC_COMPILER_CONVERSION_WARPTOLLVM_PARAMETERS_H

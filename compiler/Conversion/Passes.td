#ifndef ATTNC_CONVERSION_PASSES
#define ATTNC_CONVERSION_PASSES

include "mlir/Pass/PassBase.td"

def AttnToWarpPass : Pass<"convert-attn-to-warp", "::mlir::ModuleOp"> {
  let summary = "Maps each scheduled grid to roles, with layouts, buffers and rings";
  let dependentDialects = ["::attnc::warp::WarpDialect"];
}

def WarpToLLVMPass : Pass<"convert-warp-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Turns each stage into a kernel in the llvm and nvvm dialects";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
                           "::mlir::cf::ControlFlowDialect"];
}

#endif // ATTNC_CONVERSION_PASSES

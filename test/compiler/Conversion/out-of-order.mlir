// A conversion that is run too early says what is missing.
// RUN: split-file %s %t

// RUN: not attnc-opt %t/grid.mlir --convert-attn-to-warp 2>&1 | FileCheck %s --check-prefix=UNPLANNED
// UNPLANNED: error: 'attn.grid' op has no schedule; run attn-plan first

// RUN: not attnc-opt %t/grid.mlir --convert-warp-to-llvm 2>&1 | FileCheck %s --check-prefix=UNMAPPED
// UNMAPPED: error: {{.*}} is not a stage whose shared memory has been allocated

// RUN: attnc compile %examples/forward.attn --emit attn | not attnc-opt --attn-plan 2>&1 | FileCheck %s --check-prefix=SCAN
// SCAN: error: 'attn.scan' op must be lowered before the grid is mapped to warps

// RUN: not attnc-opt %t/two.mlir --convert-warp-to-llvm 2>&1 | FileCheck %s --check-prefix=TWO
// TWO: error: an artifact holds exactly one kernel

//--- grid.mlir
attn.kernel @idle [] requires [] {
  %n = arith.constant 1 : i64
  attn.grid(%n) {
  ^bb0(%i: i64):
  }
}

//--- two.mlir
attn.kernel @first [] requires [] {}
attn.kernel @second [] requires [] {}

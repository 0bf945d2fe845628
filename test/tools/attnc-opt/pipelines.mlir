// The three pipelines, one after another, give what `attnc compile --emit` gives.
// RUN: attnc compile %examples/forward.attn --emit attn -o %t.attn.mlir
// RUN: attnc-opt %t.attn.mlir --attn-tile-pipeline -o %t.tiles.mlir
// RUN: FileCheck %s --check-prefix=TILES --implicit-check-not=attn.scan --implicit-check-not=warp. < %t.tiles.mlir
// TILES: attn.grid
// TILES: scf.for

// RUN: attnc-opt %t.tiles.mlir --attn-warp-pipeline -o %t.warp.mlir
// RUN: attnc compile %examples/forward.attn --emit warp | attnc-opt | diff - %t.warp.mlir

// RUN: attnc-opt %t.warp.mlir --attn-llvm-pipeline | FileCheck %s --check-prefix=LLVM
// RUN: attnc compile %examples/forward.attn --emit llvm | attnc-opt | FileCheck %s --check-prefix=LLVM
// LLVM: llvm.func @attnc_forward_0

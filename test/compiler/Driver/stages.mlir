// Every pass runs alone on the printed output of the one before it.
// DEFINE: %{source} =
// DEFINE: %{chain} = attnc compile %examples/%{source} --emit attn -o %t.mlir && \
// DEFINE:   attnc-opt %t.mlir --attn-inline-positional | attnc-opt --canonicalize --cse | attnc-opt --attn-fold-scales \
// DEFINE:   | attnc-opt --attn-lower-scans | attnc-opt --canonicalize --cse | attnc-opt --attn-plan \
// DEFINE:   | attnc-opt --convert-attn-to-warp | attnc-opt --warp-overlap | attnc-opt --warp-prefetch \
// DEFINE:   | attnc-opt --warp-prune-syncs | attnc-opt --warp-lower-rings \
// DEFINE:   | attnc-opt --warp-allocate-shared | attnc-opt --warp-check-barriers | attnc-opt --warp-narrow-integers \
// DEFINE:   | attnc-opt --convert-warp-to-llvm | attnc-opt | FileCheck %s

// REDEFINE: %{source} = gemm.attn
// RUN: %{chain}
// REDEFINE: %{source} = linear.attn
// RUN: %{chain}
// REDEFINE: %{source} = variants.attn --kernel local_alibi
// RUN: %{chain}
// REDEFINE: %{source} = variants.attn --kernel local_alibi --arch sm_80 -D BN=32
// RUN: %{chain}

// CHECK: llvm.func @attnc_{{.*}}nvvm.kernel
// CHECK: {{wgmma.mma_async|mma.sync}}

// Programs that keep every count and order, and still hang or compute from stale registers.
// RUN: split-file %s %t
// RUN: cat %t/aliases.mlir %t/baton.mlir | not attnc-opt --warp-check-barriers 2>&1 | FileCheck %s --check-prefix=BATON
// RUN: cat %t/aliases.mlir %t/early.mlir | not attnc-opt --warp-check-barriers 2>&1 | FileCheck %s --check-prefix=EARLY

//--- aliases.mlir
#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false>
#accumulator = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (8, 1, 8)], [(4, 1, 2), (8, 0, 1)], [(4, 0, 16)]>
!buffer = !warp.buffer<[64, 64], f16, swizzle 128>
!operand = tensor<64x64xf16, #accumulator>
!sum = tensor<64x64xf32, #accumulator>

//--- baton.mlir
// A baton's barrier counts two whole warpgroups.
// BATON: error: {{.*}}warpgroup
warp.stage 1 #schedule {
  warp.role "half" first 0 warps 2 {
    warp.pass_baton initial
    warp.take_baton
    warp.pass_baton
  }
}

//--- early.mlir
// EARLY: error: {{.*}}retire
func.func @result_used_in_flight(%x: !operand) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    warp.role "consumer" first 0 warps 4 {
      warp.write %x, %buffer : !operand, !buffer
      warp.sync
      %sum = warp.mma async %x, %buffer depth 64 : !operand, !buffer -> !sum
      %weights = math.exp %sum : !sum
      warp.retire 0
    }
  }
  return
}

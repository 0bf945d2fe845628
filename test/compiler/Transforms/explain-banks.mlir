// RUN: attnc-opt %s --warp-explain-banks --verify-diagnostics

#schedule = #attn.schedule<warpgroups = 1, stages = 1, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false, warp_mma = true>
#accumulator = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (8, 1, 8)], [(4, 1, 2), (8, 0, 1)], [(4, 0, 16)]>
!array = !attn.array<["M", 64], f16>
!buffer = !warp.buffer<[64, 64], f16, swizzle 128>
!flat = !warp.buffer<[64, 64], f16, swizzle 0>
!paired = !warp.buffer<[64, 64], f32, swizzle 128, paired true>
!unpaired = !warp.buffer<[64, 64], f32, swizzle 128>
!sum = tensor<64x64xf32, #accumulator>
!operand = tensor<64x64xf16, #accumulator>

func.func @swizzled(%array: !array, %b: !buffer, %f: !paired, %n: i64) {
  warp.stage 1 #schedule {
    warp.role "worker" first 0 warps 4 {
      // expected-remark @below {{this loop has no bank conflicts}}
      scf.for %i = %n to %n step %n : i64 {
        warp.fetch %array[%i, %i] rows 0 to %b : !array, !buffer
        %x = warp.read %b : !buffer -> !operand
        %0 = warp.mma %b, %b depth 64 {by_warp} : !buffer, !buffer -> !sum
        %1 = warp.mma %f, %f depth 64 {by_warp} : !paired, !paired -> !sum
      }
    }
  }
  return
}

// The 8 rows that a warp reads together are 128 bytes apart, and so on the same banks.
func.func @unswizzled(%b: !flat) {
  // expected-remark-re @below {{8-way bank conflict{{$}}}}
  %x = warp.read %b : !flat -> !operand
  return
}

// The swizzle of TMA does not serve the operands of f32.
func.func @unpaired(%f: !unpaired, %n: i64) {
  scf.for %i = %n to %n step %n : i64 {
    // expected-remark @below {{has a 2-way bank conflict, in a loop}}
    %0 = warp.mma %f, %f depth 64 {by_warp} : !unpaired, !unpaired -> !sum
  }
  return
}

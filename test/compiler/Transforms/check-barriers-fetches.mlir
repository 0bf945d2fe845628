// A fetch writes its buffer from its start until it has landed.
// RUN: attnc-opt %s --warp-check-barriers --verify-diagnostics

#schedule = #attn.schedule<warpgroups = 1, stages = 1, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false, warp_mma = true>
#accumulator = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (8, 1, 8)], [(4, 1, 2), (8, 0, 1)], [(4, 0, 16)]>
!array = !attn.array<["M", 64], f16>
!buffer = !warp.buffer<[64, 64], f16, swizzle 128>
!operand = tensor<64x64xf16, #accumulator>

func.func @older_fetch_has_landed(%array: !array, %i: i64) {
  warp.stage 1 #schedule {
    %older = warp.alloc 1 : !buffer
    %newer = warp.alloc 1 : !buffer
    warp.role "worker" first 0 warps 4 {
      warp.fetch %array[%i, %i] rows 0 to %older : !array, !buffer
      warp.fetch %array[%i, %i] rows 0 to %newer : !array, !buffer
      warp.land 1
      warp.sync
      %x = warp.read %older : !buffer -> !operand
      warp.land 0
    }
  }
  return
}

func.func @newer_fetch_has_not(%array: !array, %i: i64) {
  warp.stage 1 #schedule {
    %older = warp.alloc 1 : !buffer
    %newer = warp.alloc 1 : !buffer
    warp.role "worker" first 0 warps 4 {
      warp.fetch %array[%i, %i] rows 0 to %older : !array, !buffer
      warp.fetch %array[%i, %i] rows 0 to %newer : !array, !buffer
      warp.land 1
      warp.sync
      // expected-error @below {{reads a buffer before it is known to be full}}
      %x = warp.read %newer : !buffer -> !operand
      warp.land 0
    }
  }
  return
}

func.func @no_wait(%array: !array, %i: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    warp.role "worker" first 0 warps 4 {
      // expected-error @below {{never lands}}
      warp.fetch %array[%i, %i] rows 0 to %buffer : !array, !buffer
    }
  }
  return
}

// RUN: attnc-opt %s --warp-prune-syncs --warp-check-barriers | FileCheck %s

// A dot of wgmma may outlast its place in the program, so there every barrier stays.
// RUN: sed 's/, warp_mma = true>/>/' %s | attnc-opt -o %t.mlir
// RUN: attnc-opt %t.mlir --warp-prune-syncs | diff - %t.mlir

#schedule = #attn.schedule<warpgroups = 1, stages = 1, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false, warp_mma = true>
#accumulator = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (8, 1, 8)], [(4, 1, 2), (8, 0, 1)], [(4, 0, 16)]>
!array = !attn.array<["M", 64], f16>
!buffer = !warp.buffer<[64, 64], f16, swizzle 128>
!operand = tensor<64x64xf16, #accumulator>

// CHECK-LABEL: func @two_writes_share_a_barrier
// CHECK: warp.role
// CHECK-NEXT: warp.write
// CHECK-NEXT: warp.write
// CHECK-NEXT: warp.sync
// CHECK-NEXT: warp.read
func.func @two_writes_share_a_barrier(%x: !operand) {
  warp.stage 1 #schedule {
    %a = warp.alloc 1 : !buffer
    %b = warp.alloc 1 : !buffer
    warp.role "worker" first 0 warps 4 {
      warp.sync
      warp.write %x, %a : !operand, !buffer
      warp.sync
      warp.write %x, %b : !operand, !buffer
      warp.sync
      %y = warp.read %a : !buffer -> !operand
    }
  }
  return
}

// CHECK-LABEL: func @scratch_is_one_memory
// CHECK: warp.read
// CHECK-NEXT: warp.sync
// CHECK-NEXT: warp.write
func.func @scratch_is_one_memory(%x: !operand) {
  warp.stage 1 #schedule {
    %a = warp.alloc 1 {scratch} : !buffer
    %b = warp.alloc 1 {scratch} : !buffer
    warp.role "worker" first 0 warps 4 {
      warp.write %x, %a : !operand, !buffer
      warp.sync
      %y = warp.read %a : !buffer -> !operand
      warp.sync
      warp.write %x, %b : !operand, !buffer
    }
  }
  return
}

// The first barrier keeps this iteration's write from the last one's read.
// CHECK-LABEL: func @loop
// CHECK: scf.for
// CHECK-NEXT: warp.sync
// CHECK-NEXT: warp.write
// CHECK-NEXT: warp.sync
func.func @loop(%x: !operand) {
  warp.stage 1 #schedule {
    %a = warp.alloc 1 : !buffer
    warp.role "worker" first 0 warps 4 {
      %0 = arith.constant 0 : i64
      %1 = arith.constant 1 : i64
      %3 = arith.constant 3 : i64
      scf.for %n = %0 to %3 step %1 : i64 {
        warp.sync
        warp.write %x, %a : !operand, !buffer
        warp.sync
        %y = warp.read %a : !buffer -> !operand
      }
    }
  }
  return
}

// Only the barrier after the wait shows the other threads' parts.
// CHECK-LABEL: func @fetch
// CHECK: warp.fetch
// CHECK-NEXT: warp.land 0
// CHECK-NEXT: warp.sync
// CHECK-NEXT: warp.read
func.func @fetch(%array: !array, %i: i64) {
  warp.stage 1 #schedule {
    %a = warp.alloc 1 : !buffer
    warp.role "worker" first 0 warps 4 {
      warp.fetch %array[%i, %i] rows 0 to %a : !array, !buffer
      warp.sync
      warp.land 0
      warp.sync
      %y = warp.read %a : !buffer -> !operand
    }
  }
  return
}

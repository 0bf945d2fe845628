// RUN: attnc-opt %s --warp-allocate-shared --split-input-file --verify-diagnostics | FileCheck %s

#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false>

// CHECK-LABEL: func @widest_alignment_first
func.func @widest_alignment_first() {
  // CHECK: shared_bytes = 2616
  warp.stage 1 #schedule {
    // CHECK-NEXT: warp.barriers 3 arrivals 1 {offset = 2592 : i64}
    %full = warp.barriers 3 arrivals 1
    // CHECK-NEXT: warp.alloc 2 {offset = 2560 : i64}
    %words = warp.alloc 2 : <[3], i32, swizzle 0>
    // CHECK-NEXT: warp.alloc 1 {offset = 2048 : i64}
    %narrow = warp.alloc 1 : <[8, 32], f16, swizzle 64>
    // CHECK-NEXT: warp.alloc 2 {offset = 0 : i64}
    %wide = warp.alloc 2 : <[8, 64], f16, swizzle 128>
  }
  return
}

// CHECK-LABEL: func @scratch_is_shared
func.func @scratch_is_shared() {
  // CHECK: shared_bytes = 384
  warp.stage 1 #schedule {
    // CHECK-NEXT: warp.alloc 1 {offset = 128 : i64, scratch}
    %large = warp.alloc 1 {scratch} : <[64], f32, swizzle 0>
    // CHECK-NEXT: warp.alloc 1 {offset = 128 : i64, scratch}
    %small = warp.alloc 1 {scratch} : <[32], f32, swizzle 0>
    // CHECK-NEXT: warp.alloc 1 {offset = 0 : i64}
    %own = warp.alloc 1 : <[16], f32, swizzle 0>
  }
  return
}

// CHECK-LABEL: func @staging_is_shared
func.func @staging_is_shared() {
  // CHECK: shared_bytes = 9216
  warp.stage 1 #schedule {
    // CHECK-NEXT: warp.alloc 4 {offset = 0 : i64, staging}
    %stores = warp.alloc 4 {staging} : <[16, 64], f16, swizzle 128>
    // CHECK-NEXT: warp.alloc 1 {offset = 8192 : i64}
    %own = warp.alloc 1 : <[8, 64], f16, swizzle 128>
    // CHECK-NEXT: warp.alloc 4 {offset = 0 : i64, staging}
    %additions = warp.alloc 4 {staging} : <[16, 32], f32, swizzle 128>
  }
  return
}

// CHECK-LABEL: func @exactly_full
func.func @exactly_full() {
  // CHECK: shared_bytes = 232448
  warp.stage 1 #schedule {
    %all = warp.alloc 227 : <[1024], i8, swizzle 0>
  }
  return
}

// -----

#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false>

// expected-error @below {{this stage needs 232456 bytes of shared memory, but a block has 232448}}
warp.stage 1 #schedule {
  %all = warp.alloc 227 : <[1024], i8, swizzle 0>
  %full = warp.barriers 1 arrivals 1
}

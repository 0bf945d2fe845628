// The barrier checker judges the indices and parities, for a depth that is a power of two and one that is not.
// RUN: attnc-opt %s --warp-lower-rings --warp-check-barriers | FileCheck %s --implicit-check-not=warp.ring
// RUN: sed 's/ring<3 of/ring<4 of/' %s | attnc-opt --warp-lower-rings --warp-check-barriers
// RUN: sed 's/ring<3 of/ring<1 of/' %s | attnc-opt --warp-lower-rings --warp-check-barriers

#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false>
#accumulator = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (8, 1, 8)], [(4, 1, 2), (8, 0, 1)], [(4, 0, 16)]>
!array = !attn.array<["M", 64], f16>
!buffer = !warp.buffer<[64, 64], f16, swizzle 128>
!ring = !warp.ring<3 of !buffer>

// CHECK-LABEL: func @copies
func.func @copies(%a: !array, %n: i64) {
  warp.stage 1 #schedule {
    // CHECK: %[[BUFFERS:.*]] = warp.alloc 3 : <[64, 64], f16, swizzle 128>
    // CHECK: %[[FULL:.*]] = warp.barriers 3 arrivals 1
    // CHECK: %[[EMPTY:.*]] = warp.barriers 3 arrivals 4
    // CHECK: %[[CURSOR:.*]] = warp.cursor 6
    %ring = warp.ring : !ring
    // CHECK: warp.role "consumer"
    warp.role "consumer" first 0 warps 4 {
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %i = %first to %count step %step : i64 {
        // CHECK: warp.advance %[[CURSOR]]
        %at = warp.turn %ring : !ring
        // CHECK: warp.wait %[[FULL]]
        warp.await %ring[%at] : !ring
        // CHECK: %[[READ:.*]] = warp.nth %[[BUFFERS]]
        // CHECK: warp.read %[[READ]]
        %slot = warp.slot %ring[%at] : !ring
        %x = warp.read %slot : !buffer -> tensor<64x64xf16, #accumulator>
        // CHECK: warp.arrive each_warp %[[EMPTY]][%{{.*}}]{{$}}
        warp.release %ring[%at] : !ring
      }
    }
    // CHECK: warp.role "producer"
    warp.role "producer" first 4 warps 1 attributes {elected} {
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %i = %first to %count step %step : i64 {
        %at = warp.turn %ring : !ring
        // CHECK: warp.wait %[[EMPTY]]
        warp.acquire %ring[%at] : !ring
        %slot = warp.slot %ring[%at] : !ring
        // The commit moves above the copy, whose bytes it announces.
        // CHECK: warp.arrive each_warp %[[FULL]][%[[INDEX:.*]]] {bytes = 6144 : i64}
        // CHECK: warp.copy_in {{.*}} on %[[FULL]][%[[INDEX]]]
        warp.copy_in %a[%i, %first] box [48, 64] rows 0 to %slot : !array, !buffer
        warp.commit %ring[%at] : !ring
      }
    }
  }
  return
}

!words = !warp.buffer<[1], i32, swizzle 0>
!messages = !warp.ring<2 of !words>

// CHECK-LABEL: func @message_to_two_roles
func.func @message_to_two_roles(%word: i32) {
  warp.stage 1 #schedule {
    // CHECK: %[[FULL:.*]] = warp.barriers 2 arrivals 1
    // CHECK: warp.barriers 2 arrivals 7
    %ring = warp.ring : !messages
    warp.role "warpgroup" first 0 warps 4 {
      %at = warp.turn %ring : !messages
      warp.await %ring[%at] : !messages
      warp.release %ring[%at] : !messages
    }
    warp.role "part" first 4 warps 3 {
      %at = warp.turn %ring : !messages
      warp.await %ring[%at] : !messages
      warp.release %ring[%at] : !messages
    }
    warp.role "sender" first 8 warps 1 attributes {elected} {
      %at = warp.turn %ring : !messages
      warp.acquire %ring[%at] : !messages
      %slot = warp.slot %ring[%at] : !messages
      // With no copy, the commit stays after the write.
      // CHECK: warp.send
      // CHECK: warp.arrive each_warp %[[FULL]][%{{.*}}]{{$}}
      warp.send %slot, %word : !words
      warp.commit %ring[%at] : !messages
    }
  }
  return
}

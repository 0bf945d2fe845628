// Each op, type and attribute prints as it was written, also after a trip through the generic form.
// RUN: attnc-opt %s | attnc-opt | FileCheck %s
// RUN: attnc-opt %s --mlir-print-op-generic | attnc-opt | FileCheck %s

#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false>
#by_warp = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false,
                          staging = 1, balance = false, warp_mma = true>
// CHECK-DAG: #[[$ACC:.*]] = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (8, 1, 8)], [(4, 1, 2), (8, 0, 1)], [(4, 0, 16)]>
#accumulator = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (8, 1, 8)], [(4, 1, 2), (8, 0, 1)], [(4, 0, 16)]>
// CHECK-DAG: #[[$LANES:.*]] = #warp.layout<2, [(2, 0, 8)], [(4, 1, 1), (8, 0, 1)], [(4, 0, 16)]>
#lanes = #warp.layout<2, [(2, 0, 8)], [(4, 1, 1), (8, 0, 1)], [(4, 0, 16)]>
// CHECK-DAG: #[[$ROWS:.*]] = #warp.layout<2, [(2, 0, 8)], [(4), (8, 0, 1)], [(4, 0, 16)]>
#rows = #warp.layout<2, [(2, 0, 8)], [(4), (8, 0, 1)], [(4, 0, 16)]>
// CHECK-DAG: #[[$STRIPED:.*]] = #warp.layout<1, [(2, 0, 32)], [(32, 0, 1)], [(4)]>
#striped = #warp.layout<1, [(2, 0, 32)], [(32, 0, 1)], [(4)]>
// CHECK-DAG: #[[$COLUMNS:.*]] = #warp.layout<1, [(2, 0, 1), (8, 0, 8)], [(4, 0, 2), (8)], [(4)]>
#columns = #warp.layout<1, [(2, 0, 1), (8, 0, 8)], [(4, 0, 2), (8)], [(4)]>
// CHECK-DAG: #[[$FRAGMENTS:.*]] = #warp.layout<2, {{.*}}, [(2, 0, 16), (2, 1, 16)]>
#fragments = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (2, 1, 8), (2, 1, 32)], [(4, 1, 2), (8, 0, 1)], [(2, 0, 16), (2, 1, 16)]>
// Modes of size 1 go, and neighbours merge.
// CHECK-DAG: #[[$MERGED:.*]] = #warp.layout<1, [], [(32, 0, 1)], []>
#split = #warp.layout<1, [(1, 0, 32)], [(4, 0, 1), (8, 0, 4)], []>
!array = !attn.array<["M", 64], f16>
!buffer = !warp.buffer<[64, 64], f16, swizzle 128>
!paired = !warp.buffer<[64, 64], f32, swizzle 128, paired true>
!words = !warp.buffer<[2], i32, swizzle 0>
!ring = !warp.ring<3 of <[2], i32, swizzle 0>>
!sum = tensor<64x64xf32, #accumulator>
!fragments = tensor<32x64xf32, #fragments>
!operand = tensor<64x64xf16, #accumulator>

// CHECK-LABEL: func private @types
// CHECK-SAME: (tensor<32xf32, #[[$MERGED]]>, !warp.buffer<[176, 48], bf16, swizzle 32>,
// CHECK-SAME: !warp.ring<3 of <[2], i32, swizzle 0>>, !warp.barriers, !warp.cursor)
func.func private @types(tensor<32xf32, #split>, !warp.buffer<[176, 48], bf16, swizzle 32>, !ring, !warp.barriers, !warp.cursor)

// CHECK-LABEL: func @structure
func.func @structure() {
  // CHECK: warp.stage ["*", "B", "H"] <warpgroups = 1, stages = 2, {{.*}}> attributes {shared_bytes = 1024 : i64} {
  warp.stage ["*", "B", "H"] #schedule attributes {shared_bytes = 1024} {
    // CHECK: warp.alloc 2 {offset = 16 : i64, scratch} : <[2], i32, swizzle 0>
    %buffers = warp.alloc 2 {offset = 16, scratch} : !words
    // CHECK: warp.ring : <3 of <[2], i32, swizzle 0>>
    %ring = warp.ring : !ring
    // CHECK: warp.barriers 2 arrivals 128 {offset = 64 : i64}
    %barriers = warp.barriers 2 arrivals 128 {offset = 64}
    // CHECK: %[[CURSOR:.*]] = warp.cursor 6
    %cursor = warp.cursor 6
    // CHECK: warp.role "consumer" first 0 warps 8 {
    warp.role "consumer" first 0 warps 8 {
      // CHECK-NEXT: warp.advance %[[CURSOR]]
      // CHECK-NEXT: warp.pass_baton initial
      // CHECK-NEXT: warp.take_baton
      // CHECK-NEXT: warp.pass_baton{{ *$}}
      // CHECK-NEXT: warp.sync
      %position = warp.advance %cursor
      warp.pass_baton initial
      warp.take_baton
      warp.pass_baton
      warp.sync
    }
    // CHECK: warp.role "producer" first 8 warps 1 attributes {elected, registers = 24 : i64} {
    warp.role "producer" first 8 warps 1 attributes {elected, registers = 24} {
      // CHECK-NEXT: %[[FIRST:.*]] = warp.next_item{{ *$}}
      // CHECK-NEXT: %[[SECOND:.*]] = warp.next_item after %[[FIRST]]
      // CHECK-NEXT: warp.agreed 3, %[[SECOND]] : i64
      %first = warp.next_item
      %second = warp.next_item after %first
      %count = warp.agreed 3, %second : i64
    }
  }
  return
}

// CHECK-LABEL: func @buffers
// CHECK-SAME: (%[[FIRST:.*]]: !warp.buffer<[64, 64]{{.*}}>, %[[WORDS:.*]]: !warp.buffer<[2]{{.*}}>, %[[N:.*]]: i32)
func.func @buffers(%first: !buffer, %words: !words, %n: i32) {
  // CHECK: %[[NTH:.*]] = warp.nth %[[FIRST]][%[[N]]] : <[64, 64], f16, swizzle 128>
  %nth = warp.nth %first[%n] : !buffer
  // CHECK: %[[X:.*]] = warp.read %[[NTH]] : <[64, 64], f16, swizzle 128> -> tensor<64x64xf16, #[[$ACC]]>
  %x = warp.read %nth : !buffer -> !operand
  // CHECK: warp.write %[[X]], %[[FIRST]] : tensor<64x64xf16, #[[$ACC]]>, <[64, 64], f16, swizzle 128>
  warp.write %x, %first : !operand, !buffer
  // CHECK: warp.send %[[WORDS]], %[[N]], %[[N]] : <[2], i32, swizzle 0>
  warp.send %words, %n, %n : !words
  // CHECK: warp.receive %[[WORDS]] : <[2], i32, swizzle 0> -> i32, i32
  %received:2 = warp.receive %words : !words -> i32, i32
  return
}

// CHECK-LABEL: func @rings
// CHECK-SAME: (%[[RING:.*]]: !warp.ring
// CHECK-NEXT: %[[AT:.*]] = warp.turn %[[RING]] : <3 of <[2], i32, swizzle 0>>
// CHECK-NEXT: warp.slot %[[RING]][%[[AT]]] : <3 of
// CHECK-NEXT: warp.acquire %[[RING]][%[[AT]]] : <3 of
// CHECK-NEXT: warp.commit %[[RING]][%[[AT]]] : <3 of
// CHECK-NEXT: warp.await %[[RING]][%[[AT]]] : <3 of
// CHECK-NEXT: warp.release %[[RING]][%[[AT]]] : <3 of
func.func @rings(%ring: !ring) -> !words {
  %at = warp.turn %ring : !ring
  %slot = warp.slot %ring[%at] : !ring
  warp.acquire %ring[%at] : !ring
  warp.commit %ring[%at] : !ring
  warp.await %ring[%at] : !ring
  warp.release %ring[%at] : !ring
  return %slot : !words
}

// CHECK-LABEL: func @barriers
// CHECK-SAME: (%[[ROW:.*]]: !warp.barriers, %[[N:.*]]: i32, %[[PARITY:.*]]: i32)
// CHECK-NEXT: warp.arrive each_thread %[[ROW]][%[[N]]]{{$}}
// CHECK-NEXT: warp.arrive each_warp %[[ROW]][%[[N]]] {bytes = 8192 : i64}
// CHECK-NEXT: warp.wait %[[ROW]][%[[N]]] parity %[[PARITY]]
func.func @barriers(%row: !warp.barriers, %n: i32, %parity: i32) {
  warp.arrive each_thread %row[%n]
  warp.arrive each_warp %row[%n] {bytes = 8192}
  warp.wait %row[%n] parity %parity
  return
}

// CHECK-LABEL: func @copies
// CHECK-SAME: (%[[A:.*]]: !attn.array<{{.*}}>, %[[I:.*]]: i64, %[[END:.*]]: i64, %[[BUFFER:.*]]: !warp.buffer<{{.*}}>,
// CHECK-SAME: %[[FULL:.*]]: !warp.barriers, %[[N:.*]]: i32, %[[X:.*]]: tensor
func.func @copies(%a: !array, %i: i64, %end: i64, %buffer: !buffer, %full: !warp.barriers, %n: i32, %x: !operand) {
  // CHECK: warp.copy_in %[[A]][%[[I]], %[[I]]] box [32, 64] rows 0 to %[[BUFFER]] : <["M", 64], f16>, <[64, 64], f16, swizzle 128>
  warp.copy_in %a[%i, %i] box [32, 64] rows 0 to %buffer : !array, !buffer
  // CHECK: warp.copy_in {{.*}} rows 0 below %[[END]] to %[[BUFFER]] on %[[FULL]][%[[N]]] :
  warp.copy_in %a[%i, %i] box [64, 64] rows 0 below %end to %buffer on %full[%n] : !array, !buffer
  // CHECK: warp.copy_out %[[X]], %[[A]][%[[I]], %[[I]]] rows 0 through %[[BUFFER]] : tensor<64x64xf16, #[[$ACC]]>, <["M", 64], f16>,
  warp.copy_out %x, %a[%i, %i] rows 0 through %buffer : !operand, !array, !buffer
  // CHECK: warp.copy_out {{.*}} rows 0 below %[[END]] through %[[BUFFER]] :
  warp.copy_out %x, %a[%i, %i] rows 0 below %end through %buffer : !operand, !array, !buffer
  return
}

// CHECK-LABEL: func @computation
// CHECK-SAME: (%[[P:.*]]: tensor<{{.*}}>, %[[B:.*]]: !warp.buffer
func.func @computation(%p: !operand, %b: !buffer) {
  // CHECK: %[[S:.*]] = warp.mma %[[B]], %[[B]] depth 32 {transpose_lhs, transpose_rhs} : !warp.buffer<{{.*}} -> tensor<64x64xf32, #[[$ACC]]>
  %s = warp.mma %b, %b depth 32 {transpose_lhs, transpose_rhs} : !buffer, !buffer -> !sum
  // CHECK: %[[FLYING:.*]] = warp.mma async %[[P]], %[[B]] plus %[[S]] : tensor<64x64xf32, #[[$ACC]]> depth 64 : tensor<64x64xf16,
  %flying = warp.mma async %p, %b plus %s : !sum depth 64 : !operand, !buffer -> !sum
  // CHECK: warp.retire 1{{$}}
  warp.retire 1
  // CHECK: %[[DONE:.*]] = warp.retire 0, %[[FLYING]] : tensor<64x64xf32, #[[$ACC]]>
  %done = warp.retire 0, %flying : !sum
  // CHECK: warp.fold sum %[[DONE]] along 1 within thread : {{.*}} -> tensor<64x4xf32, #[[$LANES]]>
  %partial = warp.fold sum %done along 1 within thread : !sum -> tensor<64x4xf32, #lanes>
  // CHECK: warp.fold max %[[DONE]] along 1 within warp : {{.*}} -> tensor<64x1xf32, #[[$ROWS]]>
  %peak = warp.fold max %done along 1 within warp : !sum -> tensor<64x1xf32, #rows>
  return
}

// CHECK-LABEL: func @vectors
// CHECK-SAME: (%[[A:.*]]: !attn.array<{{.*}}>, %[[I:.*]]: i64, %[[ROW:.*]]: !warp.buffer<{{.*}}>, %[[X:.*]]: tensor
func.func @vectors(%a: !attn.array<["M", 64], f32>, %i: i64, %row: !warp.buffer<[1, 64], f32, swizzle 0>,
                   %x: tensor<64xf32, #striped>) {
  // CHECK: warp.copy_in %[[A]][%[[I]], %[[I]]] box [1, 64] rows 0 to %[[ROW]] : <["M", 64], f32>, <[1, 64], f32, swizzle 0>
  warp.copy_in %a[%i, %i] box [1, 64] rows 0 to %row : <["M", 64], f32>, <[1, 64], f32, swizzle 0>
  // CHECK: warp.shuffle %[[X]] : tensor<64xf32, #[[$STRIPED]]> -> tensor<64xf32, #[[$COLUMNS]]>
  %y = warp.shuffle %x : tensor<64xf32, #striped> -> tensor<64xf32, #columns>
  return
}

// CHECK-LABEL: func @optional_copies
// CHECK-SAME: (%[[A:.*]]: !attn.array<{{.*}}>, %[[I:.*]]: i64, %[[END:.*]]: i64, %[[BUFFER:.*]]: !warp.buffer
func.func @optional_copies(%a: !array, %i: i64, %end: i64, %buffer: !buffer) {
  // CHECK: warp.copy_in {{.*}} to %[[BUFFER]] {optional} :
  warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer {optional} : !array, !buffer
  // CHECK: warp.fill %[[A]][%[[I]], %[[I]]] rows 0 to %[[BUFFER]] : <["M", 64], f16>, <[64, 64], f16, swizzle 128>
  warp.fill %a[%i, %i] rows 0 to %buffer : !array, !buffer
  // CHECK: warp.fill {{.*}} rows 0 below %[[END]] to %[[BUFFER]] {transposed} :
  warp.fill %a[%i, %i] rows 0 below %end to %buffer {transposed} : !array, !buffer
  // CHECK: warp.read %[[BUFFER]] {transposed} :
  %x = warp.read %buffer {transposed} : !buffer -> !operand
  return
}

// CHECK-LABEL: func @addition
func.func @addition(%x: !sum, %a: !attn.array<["M", 64], f32>, %i: i64, %staging: !warp.buffer<[16, 32], f32, swizzle 128>) {
  // CHECK: warp.copy_out {{.*}} {add} : tensor<64x64xf32, #[[$ACC]]>, <["M", 64], f32>, <[16, 32], f32, swizzle 128>
  warp.copy_out %x, %a[%i, %i] rows 0 through %staging {add} : !sum, <["M", 64], f32>, <[16, 32], f32, swizzle 128>
  return
}

// CHECK-LABEL: func @fetches
// CHECK-SAME: (%[[A:.*]]: !attn.array<{{.*}}>, %[[I:.*]]: i64, %[[END:.*]]: i64, %[[MORE:.*]]: i1, %[[BUFFER:.*]]: !warp.buffer
// CHECK-NEXT: warp.stage {{.*}}, warp_mma = true>
func.func @fetches(%a: !array, %i: i64, %end: i64, %more: i1, %buffer: !buffer) {
  warp.stage 1 #by_warp {
    warp.role "worker" first 0 warps 4 {
      // CHECK: warp.fetch %[[A]][%[[I]], %[[I]]] rows 0 to %[[BUFFER]] : <["M", 64], f16>, <[64, 64], f16, swizzle 128>
      warp.fetch %a[%i, %i] rows 0 to %buffer : !array, !buffer
      // CHECK: warp.fetch {{.*}} rows 0 below %[[END]] to %[[BUFFER]] if %[[MORE]] :
      warp.fetch %a[%i, %i] rows 0 below %end to %buffer if %more : !array, !buffer
      // CHECK: warp.land 1{{$}}
      warp.land 1
    }
  }
  return
}

// CHECK-LABEL: func @warp_mma
// CHECK-SAME: (%[[B:.*]]: !warp.buffer<[64, 64], f32, swizzle 128, paired true>, %[[A:.*]]: !attn.array<{{.*}}>, %[[I:.*]]: i64)
func.func @warp_mma(%b: !paired, %a: !attn.array<["M", 64], f32>, %i: i64) {
  // CHECK: %[[S:.*]] = warp.mma %[[B]], %[[B]] depth 64 {by_warp, tf32} : {{.*}} -> tensor<32x64xf32, #[[$FRAGMENTS]]>
  %s = warp.mma %b, %b depth 64 {by_warp, tf32} : !paired, !paired -> !fragments
  // CHECK: warp.put %[[S]], %[[A]][%[[I]], %[[I]]] rows 0 : tensor<32x64xf32, #[[$FRAGMENTS]]>, <["M", 64], f32>
  warp.put %s, %a[%i, %i] rows 0 : !fragments, <["M", 64], f32>
  // CHECK: warp.put {{.*}} rows 0 below %[[I]] {add, transposed} :
  warp.put %s, %a[%i, %i] rows 0 below %i {add, transposed} : !fragments, <["M", 64], f32>
  return
}

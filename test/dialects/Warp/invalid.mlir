// One fault in each function.
// RUN: attnc-opt %s --verify-diagnostics

#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false>
#accumulator = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (8, 1, 8)], [(4, 1, 2), (8, 0, 1)], [(4, 0, 16)]>
#fragments = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (2, 1, 8), (2, 1, 32)], [(4, 1, 2), (8, 0, 1)], [(2, 0, 16), (2, 1, 16)]>
#blocked = #warp.layout<2, [(2, 1, 32), (16, 0, 4)], [(32, 1, 1)], [(4, 0, 1)]>
#striped = #warp.layout<1, [(2, 0, 32)], [(32, 0, 1)], [(4)]>
#pairs = #warp.layout<1, [(2, 0, 1)], [(32, 0, 2)], [(4)]>
!array = !attn.array<["M", 64], f16>
!buffer = !warp.buffer<[64, 64], f16, swizzle 128>
!flat = !warp.buffer<[64, 64], f16, swizzle 0>
!short = !warp.buffer<[32, 64], f16, swizzle 128>
!bf16 = !warp.buffer<[64, 64], bf16, swizzle 128>
!paired = !warp.buffer<[64, 64], f32, swizzle 128, paired true>
!sum = tensor<64x64xf32, #accumulator>
!operand = tensor<64x64xf16, #accumulator>
!blocked = tensor<64x64xf16, #blocked>

func.func @roles_overlap() {
  warp.stage 1 #schedule {
    warp.role "a" first 0 warps 4 {
      warp.sync
    }
    // expected-error @below {{starts at warp 3, but earlier roles reach warp 3}}
    warp.role "b" first 3 warps 1 {
      warp.sync
    }
  }
  return
}

func.func @too_many_warps() {
  // expected-error @below {{has 33 warps, but a block holds 32}}
  warp.stage 1 #schedule {
    warp.role "a" first 32 warps 1 {
      warp.sync
    }
  }
  return
}

func.func @no_warps() {
  warp.stage 1 #schedule {
    // expected-error @below {{needs at least one warp}}
    warp.role "a" first 0 warps 0 {
      warp.sync
    }
  }
  return
}

func.func @two_elected() {
  warp.stage 1 #schedule {
    // expected-error @below {{exactly one if it is elected}}
    warp.role "a" first 0 warps 2 attributes {elected} {
      warp.sync
    }
  }
  return
}

func.func @odd_registers() {
  warp.stage 1 #schedule {
    // expected-error @below {{asks for 100 registers}}
    warp.role "a" first 0 warps 4 attributes {registers = 100} {
      warp.sync
    }
  }
  return
}

func.func @few_registers() {
  warp.stage 1 #schedule {
    // expected-error @below {{setmaxnreg takes multiples of 8 from 24 to 256}}
    warp.role "a" first 0 warps 4 attributes {registers = 16} {
      warp.sync
    }
  }
  return
}

func.func @many_registers() {
  warp.stage 1 #schedule {
    // expected-error @below {{asks for 264 registers}}
    warp.role "a" first 0 warps 4 attributes {registers = 264} {
      warp.sync
    }
  }
  return
}

func.func @registers_within_warpgroup() {
  warp.stage 1 #schedule {
    // expected-error @below {{sets its registers, so it must start a warpgroup}}
    warp.role "a" first 1 warps 1 attributes {registers = 24} {
      warp.sync
    }
  }
  return
}

func.func @alloc_outside_stage() {
  // expected-error @below {{expects parent op 'warp.stage'}}
  %buffer = warp.alloc 1 : !buffer
  return
}

func.func @no_layout(%buffer: !buffer) {
  // expected-error @below {{must be tensor with a layout that covers it}}
  %x = warp.read %buffer : !buffer -> tensor<64x64xf16>
  return
}

func.func @small_layout(%buffer: !buffer) {
  // expected-error @below {{must be tensor with a layout that covers it}}
  %x = warp.read %buffer : !buffer -> tensor<128x64xf16, #accumulator>
  return
}

func.func @write_too_much(%x: !operand, %buffer: !short) {
  // expected-error @below {{cannot fit}}
  warp.write %x, %buffer : !operand, !short
  return
}

func.func @read_too_much(%buffer: !warp.buffer<[4095], f16, swizzle 0>) {
  // expected-error @below {{cannot fit}}
  %x = warp.read %buffer : <[4095], f16, swizzle 0> -> !operand
  return
}

func.func @read_another_element(%buffer: !buffer) {
  // expected-error @below {{cannot fit}}
  %x = warp.read %buffer : !buffer -> !sum
  return
}

func.func @read_transposed_unswizzled(%buffer: !flat) {
  // expected-error @below {{transposes only from a swizzled buffer}}
  %x = warp.read %buffer {transposed} : !flat -> !operand
  return
}

func.func @read_transposed_layout(%buffer: !buffer) {
  // expected-error @below {{to accumulator layout}}
  %x = warp.read %buffer {transposed} : !buffer -> !blocked
  return
}

func.func @send_too_much(%n: i32, %buffer: !warp.buffer<[1], i32, swizzle 0>) {
  // expected-error @below {{cannot fit}}
  warp.send %buffer, %n, %n : <[1], i32, swizzle 0>
  return
}

func.func @receive_too_much(%buffer: !warp.buffer<[1], i32, swizzle 0>) {
  // expected-error @below {{cannot fit}}
  %words:2 = warp.receive %buffer : <[1], i32, swizzle 0> -> i32, i32
  return
}

func.func @cursor_outside_stage() {
  // expected-error @below {{expects parent op 'warp.stage'}}
  %cursor = warp.cursor 2
  return
}

func.func @cursor_period() {
  warp.stage 1 #schedule {
    // expected-error @below {{attribute 'period' failed to satisfy constraint}}
    %cursor = warp.cursor 0
  }
  return
}

func.func @advance_barriers(%barriers: !warp.barriers) {
  // expected-error @below {{operand #0 must be}}
  %position = "warp.advance"(%barriers) : (!warp.barriers) -> i32
  return
}

func.func @nth_of_another_type(%first: !buffer, %n: i32) {
  // expected-error @below {{all of {first, result} have same type}}
  %nth = "warp.nth"(%first, %n) : (!buffer, i32) -> !short
  return
}

func.func @copy_coordinates(%a: !array, %i: i64, %buffer: !buffer) {
  // expected-error @below {{expects one coordinate for each axis}}
  warp.copy_in %a[%i] box [64, 64] rows 0 to %buffer : !array, !buffer
  return
}

func.func @copy_to_no_pair(%a: !array, %i: i64, %buffer: !buffer) {
  // expected-error @below {{is multicast, so it needs a paired stage}}
  warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer {multicast} : !array, !buffer
  return
}

func.func @arrive_in_no_pair(%barriers: !warp.barriers, %n: i32) {
  // expected-error @below {{is multicast, so it needs a paired stage}}
  warp.arrive each_warp %barriers[%n] {multicast}
  return
}

func.func @copy_row_axis(%a: !array, %i: i64, %buffer: !buffer) {
  // expected-error @below {{and a row axis before the last}}
  warp.copy_in %a[%i, %i] box [64, 64] rows 1 to %buffer : !array, !buffer
  return
}

func.func @copy_rank(%a: !attn.array<[2, 2, 2, 2, "M", 64], f16>, %i: i64, %buffer: !buffer) {
  // expected-error @below {{needs a tensor map of more than 5 axes}}
  warp.copy_in %a[%i, %i, %i, %i, %i, %i] box [64, 64] rows 4 to %buffer : !attn.array<[2, 2, 2, 2, "M", 64], f16>, !buffer
  return
}

func.func @copy_unswizzled(%a: !array, %i: i64, %buffer: !flat) {
  // expected-error @below {{expects a swizzled buffer of 'f16', but got}}
  warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer : !array, !flat
  return
}

func.func @copy_another_element(%a: !array, %i: i64, %buffer: !bf16) {
  // expected-error @below {{expects a swizzled buffer of 'f16', but got}}
  warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer : !array, !bf16
  return
}

func.func @copy_past_buffer(%a: !array, %i: i64, %buffer: !short) {
  // expected-error @below {{expects a box of whole panels within}}
  warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer : !array, !short
  return
}

func.func @copy_half_panel(%a: !array, %i: i64, %buffer: !buffer) {
  // expected-error @below {{expects a box of whole panels within}}
  warp.copy_in %a[%i, %i] box [64, 32] rows 0 to %buffer : !array, !buffer
  return
}

func.func @copy_tall_box(%a: !array, %i: i64, %buffer: !warp.buffer<[264, 64], f16, swizzle 128>) {
  // expected-error @below {{has a box of 264 rows, but TMA copies at most 256}}
  warp.copy_in %a[%i, %i] box [264, 64] rows 0 to %buffer : !array, !warp.buffer<[264, 64], f16, swizzle 128>
  return
}

func.func @copy_short_vector(%a: !array, %i: i64, %row: !warp.buffer<[1, 32], f16, swizzle 0>) {
  // expected-error @below {{expects a swizzled buffer of 'f16', but got}}
  warp.copy_in %a[%i, %i] box [1, 32] rows 0 to %row : !array, <[1, 32], f16, swizzle 0>
  return
}

func.func @fill_vector(%a: !array, %i: i64, %row: !warp.buffer<[1, 64], f16, swizzle 0>) {
  // expected-error @below {{expects a swizzled buffer of 'f16', but got}}
  warp.fill %a[%i, %i] rows 0 to %row : !array, <[1, 64], f16, swizzle 0>
  return
}

func.func @drain_of_short_floats(%a: !array, %i: i64, %buffer: !buffer) {
  // expected-error @below {{adds only f32}}
  warp.drain %buffer, %a[%i, %i] box [64, 64] rows 0 : !buffer, !array
  return
}

func.func @warm_of_a_larger_box(%a: !array, %i: i64, %buffer: !short) {
  // expected-error @below {{expects a box of whole panels}}
  warp.warm %a[%i, %i] box [64, 64] rows 0 for %buffer : !array, !short
  return
}

func.func @any_of_floats(%x: !operand) {
  // expected-error @below {{expects booleans}}
  %any = warp.any %x : !operand
  return
}

func.func @copy_out_adds_short_floats(%x: !operand, %a: !array, %i: i64, %staging: !buffer) {
  // expected-error @below {{either adds f32 or stores 16-bit floats}}
  warp.copy_out %x, %a[%i, %i] rows 0 through %staging {add} : !operand, !array, !buffer
  return
}

func.func @copy_out_stores_f32(%x: !sum, %a: !attn.array<["M", 64], f32>, %i: i64,
                               %staging: !warp.buffer<[16, 32], f32, swizzle 128>) {
  // expected-error @below {{either adds f32 or stores 16-bit floats}}
  warp.copy_out %x, %a[%i, %i] rows 0 through %staging : !sum, <["M", 64], f32>, <[16, 32], f32, swizzle 128>
  return
}

func.func @copy_out_transposes_a_store(%x: !operand, %a: !array, %i: i64, %staging: !buffer) {
  // expected-error @below {{transposes only what it adds}}
  warp.copy_out %x, %a[%i, %i] rows 0 through %staging {transposed} : !operand, !array, !buffer
  return
}

func.func @copy_out_layout(%x: !blocked, %a: !array, %i: i64, %staging: !buffer) {
  // expected-error @below {{expects a value in accumulator layout}}
  warp.copy_out %x, %a[%i, %i] rows 0 through %staging : !blocked, !array, !buffer
  return
}

func.func @copy_out_unswizzled(%x: !operand, %a: !array, %i: i64, %staging: !flat) {
  // expected-error @below {{expects a swizzled buffer of 'f16'}}
  warp.copy_out %x, %a[%i, %i] rows 0 through %staging : !operand, !array, !flat
  return
}

func.func @mma_result_element(%a: !buffer, %b: !buffer) {
  // expected-error @below {{expects an f32 result in accumulator layout}}
  %c = warp.mma %a, %b depth 64 : !buffer, !buffer -> !operand
  return
}

func.func @mma_result_layout(%a: !buffer, %b: !buffer) {
  // expected-error @below {{expects an f32 result in accumulator layout}}
  %c = warp.mma %a, %b depth 64 : !buffer, !buffer -> tensor<64x64xf32, #blocked>
  return
}

func.func @mma_accumulator(%a: !buffer, %b: !buffer, %x: !operand) {
  // expected-error @below {{expects the accumulator to have the result's type}}
  %c = warp.mma %a, %b plus %x : !operand depth 64 : !buffer, !buffer -> !sum
  return
}

func.func @mma_depth(%a: !buffer, %b: !buffer) {
  // expected-error @below {{expects a depth that is a multiple of 16, but got 24}}
  %c = warp.mma %a, %b depth 24 : !buffer, !buffer -> !sum
  return
}

func.func @mma_short_rhs(%a: !buffer, %b: !short) {
  // expected-error @below {{reads 64 x 64 swizzled 16-bit floats from}}
  %c = warp.mma %a, %b depth 64 : !buffer, !short -> !sum
  return
}

func.func @mma_transposed_rhs(%a: !buffer, %b: !short) {
  // expected-error @below {{reads 64 x 32 swizzled 16-bit floats from}}
  %c = warp.mma %a, %b depth 32 {transpose_rhs} : !buffer, !short -> !sum
  return
}

func.func @mma_unswizzled_lhs(%a: !flat, %b: !buffer) {
  // expected-error @below {{reads 64 x 64 swizzled 16-bit floats from}}
  %c = warp.mma %a, %b depth 64 : !flat, !buffer -> !sum
  return
}

func.func @mma_mixed_elements(%a: !bf16, %b: !buffer) {
  // expected-error @below {{reads 64 x 64 swizzled 16-bit floats from}}
  %c = warp.mma %a, %b depth 64 : !bf16, !buffer -> !sum
  return
}

func.func @mma_lhs_layout(%a: !blocked, %b: !buffer) {
  // expected-error @below {{expects a left operand of 64 x 64 'f16' in accumulator layout}}
  %c = warp.mma %a, %b depth 64 : !blocked, !buffer -> !sum
  return
}

func.func @mma_lhs_depth(%a: !operand, %b: !buffer) {
  // expected-error @below {{expects a left operand of 64 x 32 'f16'}}
  %c = warp.mma %a, %b depth 32 : !operand, !buffer -> !sum
  return
}

func.func @mma_transposed_registers(%a: !operand, %b: !buffer) {
  // expected-error @below {{not transposed}}
  %c = warp.mma %a, %b depth 64 {transpose_lhs} : !operand, !buffer -> !sum
  return
}

func.func @shuffle_source(%x: tensor<64xf32, #pairs>) {
  // expected-error @below {{expects a vector that is striped over the lanes of each warp}}
  %y = warp.shuffle %x : tensor<64xf32, #pairs> -> tensor<64xf32, #striped>
  return
}

func.func @shuffle_result(%x: tensor<64xf32, #striped>) {
  // expected-error @below {{expects a result in which each register comes from one register of the source}}
  %y = warp.shuffle %x : tensor<64xf32, #striped> -> tensor<64xf32, #pairs>
  return
}

func.func @fold_axis(%x: !sum) {
  // expected-error @below {{axis 2 is not an axis of the source}}
  %y = warp.fold sum %x along 2 within thread : !sum -> !sum
  return
}

func.func @fold_result(%x: !sum) {
  // expected-error @below {{expects a result of type 'tensor<64x4xf32,}}
  %y = warp.fold sum %x along 1 within thread : !sum -> !sum
  return
}

func.func @copy_paired(%a: !attn.array<["M", 64], f32>, %i: i64, %buffer: !paired) {
  // expected-error @below {{cannot use a paired buffer, whose swizzle TMA lacks}}
  warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer : <["M", 64], f32>, !paired
  return
}

func.func @fetch_rows(%a: !array, %i: i64, %buffer: !warp.buffer<[24, 64], f16, swizzle 128>) {
  // expected-error @below {{expects a multiple of 16 rows, but got}}
  warp.fetch %a[%i, %i] rows 0 to %buffer : !array, <[24, 64], f16, swizzle 128>
  return
}

func.func @fetch_unswizzled(%a: !array, %i: i64, %buffer: !flat) {
  // expected-error @below {{expects a swizzled buffer of 'f16', but got}}
  warp.fetch %a[%i, %i] rows 0 to %buffer : !array, !flat
  return
}

func.func @land_negative() {
  // expected-error @below {{attribute 'pending' failed to satisfy constraint}}
  warp.land -1
  return
}

func.func @put_layout(%x: !blocked, %a: !array, %i: i64) {
  // expected-error @below {{in the accumulator layout of mma.sync}}
  warp.put %x, %a[%i, %i] rows 0 : !blocked, !array
  return
}

func.func @put_another_element(%x: !sum, %a: !array, %i: i64) {
  // expected-error @below {{expects a value of the array's type}}
  warp.put %x, %a[%i, %i] rows 0 : !sum, !array
  return
}

func.func @put_adds_short_floats(%x: !operand, %a: !array, %i: i64) {
  // expected-error @below {{stores floats, and adds only f32}}
  warp.put %x, %a[%i, %i] rows 0 {add} : !operand, !array
  return
}

func.func @put_coordinates(%x: !operand, %a: !array, %i: i64) {
  // expected-error @below {{expects one coordinate for each axis}}
  warp.put %x, %a[%i] rows 0 : !operand, !array
  return
}

func.func @wgmma_of_f32(%a: !warp.buffer<[64, 64], f32, swizzle 128>) {
  // expected-error @below {{reads 64 x 64 swizzled 16-bit floats from}}
  %c = warp.mma %a, %a depth 64 : !warp.buffer<[64, 64], f32, swizzle 128>, <[64, 64], f32, swizzle 128> -> !sum
  return
}

func.func @wgmma_to_fragments(%a: !buffer) {
  // expected-error @below {{expects an f32 result in accumulator layout}}
  %c = warp.mma %a, %a depth 64 : !buffer, !buffer -> tensor<32x64xf32, #fragments>
  return
}

func.func @warp_mma_async(%a: !buffer) {
  // expected-error @below {{cannot be async, as mma.sync is not}}
  %c = warp.mma async %a, %a depth 64 {by_warp} : !buffer, !buffer -> !sum
  return
}

func.func @warp_mma_of_integers(%a: !warp.buffer<[64, 64], i16, swizzle 128>) {
  // expected-error @below {{reads 64 x 64 swizzled floats from}}
  %c = warp.mma %a, %a depth 64 {by_warp} : !warp.buffer<[64, 64], i16, swizzle 128>, <[64, 64], i16, swizzle 128> -> !sum
  return
}

func.func @warp_mma_lhs_across_warps(%a: tensor<32x64xf16, #fragments>, %b: !buffer) {
  // expected-error @below {{expects a left operand of 32 x 64 'f16'}}
  %c = warp.mma %a, %b depth 64 {by_warp} : tensor<32x64xf16, #fragments>, !buffer -> tensor<32x64xf32, #fragments>
  return
}

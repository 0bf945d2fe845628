// Arrival counts follow from the threads that take part, and transaction bytes from the copies.
// RUN: attnc-opt %s --warp-check-barriers --verify-diagnostics

#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false>
!array = !attn.array<["M", 64], f16>
!buffer = !warp.buffer<[64, 64], f16, swizzle 128>

func.func @threads_of_two_warpgroups() {
  warp.stage 1 #schedule {
    %done = warp.barriers 1 arrivals 256
    warp.role "a" first 0 warps 8 {
      %0 = arith.constant 0 : i32
      warp.arrive each_thread %done[%0]
    }
  }
  return
}

func.func @one_warpgroup_forgotten() {
  warp.stage 1 #schedule {
    // expected-error @below {{expects 128 arrivals in a phase, but its roles make 256}}
    %done = warp.barriers 1 arrivals 128
    warp.role "a" first 0 warps 8 {
      %0 = arith.constant 0 : i32
      warp.arrive each_thread %done[%0]
    }
  }
  return
}

func.func @warps_of_two_warpgroups() {
  warp.stage 1 #schedule {
    %done = warp.barriers 1 arrivals 8
    warp.role "a" first 0 warps 8 {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %done[%0]
    }
  }
  return
}

func.func @warps_counted_as_threads() {
  warp.stage 1 #schedule {
    // expected-error @below {{expects 256 arrivals in a phase, but its roles make 8}}
    %done = warp.barriers 1 arrivals 256
    warp.role "a" first 0 warps 8 {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %done[%0]
    }
  }
  return
}

func.func @threads_of_three_warps() {
  warp.stage 1 #schedule {
    %done = warp.barriers 1 arrivals 96
    warp.role "a" first 1 warps 3 {
      %0 = arith.constant 0 : i32
      warp.arrive each_thread %done[%0]
    }
  }
  return
}

func.func @threads_rounded_up_to_a_warpgroup() {
  warp.stage 1 #schedule {
    // expected-error @below {{expects 128 arrivals in a phase, but its roles make 96}}
    %done = warp.barriers 1 arrivals 128
    warp.role "a" first 1 warps 3 {
      %0 = arith.constant 0 : i32
      warp.arrive each_thread %done[%0]
    }
  }
  return
}

func.func @three_warps() {
  warp.stage 1 #schedule {
    %done = warp.barriers 1 arrivals 3
    warp.role "a" first 1 warps 3 {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %done[%0]
    }
  }
  return
}

func.func @warps_rounded_up_to_a_warpgroup() {
  warp.stage 1 #schedule {
    // expected-error @below {{expects 4 arrivals in a phase, but its roles make 3}}
    %done = warp.barriers 1 arrivals 4
    warp.role "a" first 1 warps 3 {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %done[%0]
    }
  }
  return
}

func.func @elected_thread() {
  warp.stage 1 #schedule {
    %done = warp.barriers 1 arrivals 1
    warp.role "a" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      warp.arrive each_thread %done[%0]
    }
  }
  return
}

func.func @elected_thread_counted_as_a_warp() {
  warp.stage 1 #schedule {
    // expected-error @below {{expects 32 arrivals in a phase, but its roles make 1}}
    %done = warp.barriers 1 arrivals 32
    warp.role "a" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      warp.arrive each_thread %done[%0]
    }
  }
  return
}

func.func @roles_add_up() {
  warp.stage 1 #schedule {
    %done = warp.barriers 1 arrivals 130
    warp.role "a" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      warp.arrive each_thread %done[%0]
    }
    warp.role "b" first 4 warps 2 {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %done[%0]
    }
  }
  return
}

func.func @one_role_forgotten() {
  warp.stage 1 #schedule {
    // expected-error @below {{expects 128 arrivals in a phase, but its roles make 130}}
    %done = warp.barriers 1 arrivals 128
    warp.role "a" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      warp.arrive each_thread %done[%0]
    }
    warp.role "b" first 4 warps 2 {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %done[%0]
    }
  }
  return
}

func.func @role_arrives_in_two_ways() {
  warp.stage 1 #schedule {
    %done = warp.barriers 2 arrivals 4
    warp.role "a" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      // expected-error @below {{makes another number of arrivals than the same role makes elsewhere}}
      warp.arrive each_thread %done[%0]
      warp.arrive each_warp %done[%1]
    }
  }
  return
}

func.func @bytes_of_one_copy(%a: !array, %i: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    warp.role "producer" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %full[%0] {bytes = 8192}
      warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      warp.wait %full[%0] parity %0
    }
  }
  return
}

// It is the box that counts, not the buffer.
func.func @bytes_of_the_box(%a: !array, %i: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    warp.role "producer" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %full[%0] {bytes = 4096}
      warp.copy_in %a[%i, %i] box [32, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      warp.wait %full[%0] parity %0
    }
  }
  return
}

func.func @too_few_bytes(%a: !array, %i: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    warp.role "producer" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      // expected-error @below {{expects 4096 bytes, but the copies after it bring 8192}}
      warp.arrive each_warp %full[%0] {bytes = 4096}
      warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      warp.wait %full[%0] parity %0
    }
  }
  return
}

func.func @too_many_bytes(%a: !array, %i: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    warp.role "producer" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      // expected-error @below {{expects 16384 bytes, but the copies after it bring 8192}}
      warp.arrive each_warp %full[%0] {bytes = 16384}
      warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      warp.wait %full[%0] parity %0
    }
  }
  return
}

func.func @bytes_of_two_copies(%a: !array, %i: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %other = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    warp.role "producer" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %full[%0] {bytes = 16384}
      warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %other on %full[%0] : !array, !buffer
      warp.wait %full[%0] parity %0
    }
  }
  return
}

func.func @bytes_without_a_copy() {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    warp.role "producer" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      // expected-error @below {{expects 8192 bytes, but the copies after it bring 0}}
      warp.arrive each_warp %full[%0] {bytes = 8192}
      warp.wait %full[%0] parity %0
    }
  }
  return
}

func.func @copy_without_an_arrival(%a: !array, %i: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    warp.role "producer" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      // expected-error @below {{brings bytes that no arrival expects}}
      warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      warp.wait %full[%0] parity %0
    }
  }
  return
}

func.func @other_block_forgotten() {
  warp.stage 1 #schedule attributes {paired = 1} {
    // expected-error @below {{expects 4 arrivals in a phase, but its roles make 8}}
    %done = warp.barriers 1 arrivals 4
    warp.role "a" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %done[%0] {multicast}
    }
  }
  return
}

// Races, deadlocks, batons, and what the checker cannot follow.
// RUN: attnc-opt %s --warp-check-barriers --verify-diagnostics

#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false>
#accumulator = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (8, 1, 8)], [(4, 1, 2), (8, 0, 1)], [(4, 0, 16)]>
!array = !attn.array<["M", 64], f16>
!buffer = !warp.buffer<[64, 64], f16, swizzle 128>
!sum = tensor<64x64xf32, #accumulator>
!words = !warp.buffer<[1], i32, swizzle 0>
!operand = tensor<64x64xf16, #accumulator>

func.func @message(%word: i32) {
  warp.stage 1 #schedule {
    %message = warp.alloc 1 : !words
    %full = warp.barriers 1 arrivals 1
    warp.role "sender" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      warp.send %message, %word : !words
      warp.arrive each_warp %full[%0]
    }
    warp.role "receiver" first 4 warps 4 {
      %0 = arith.constant 0 : i32
      warp.wait %full[%0] parity %0
      %got = warp.receive %message : !words -> i32
    }
  }
  return
}

// The race is found although the sender happens to run first.
func.func @message_not_awaited(%word: i32) {
  warp.stage 1 #schedule {
    %message = warp.alloc 1 : !words
    %full = warp.barriers 1 arrivals 1
    warp.role "sender" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      warp.send %message, %word : !words
      warp.arrive each_warp %full[%0]
    }
    warp.role "receiver" first 4 warps 4 {
      // expected-error @below {{reads a buffer before it is known to be full}}
      %got = warp.receive %message : !words -> i32
    }
  }
  return
}

func.func @write_sync_read(%x: !operand) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    warp.role "a" first 0 warps 4 {
      warp.write %x, %buffer : !operand, !buffer
      warp.sync
      %y = warp.read %buffer : !buffer -> !operand
      warp.sync
      warp.write %x, %buffer : !operand, !buffer
    }
  }
  return
}

// Of two accesses that race, the one that the checker happens to run second is reported.
func.func @read_without_sync(%x: !operand) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    warp.role "a" first 0 warps 4 {
      // expected-error @below {{reuses a buffer before all of its readers have released it}}
      warp.write %x, %buffer : !operand, !buffer
      %y = warp.read %buffer : !buffer -> !operand
    }
  }
  return
}

func.func @rewrite_without_sync(%x: !operand) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    warp.role "a" first 0 warps 4 {
      warp.write %x, %buffer : !operand, !buffer
      warp.sync
      // expected-error @below {{reads a buffer before it is known to be full}}
      %y = warp.read %buffer : !buffer -> !operand
      warp.write %x, %buffer : !operand, !buffer
    }
  }
  return
}

func.func @never_written() {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    warp.role "a" first 0 warps 4 {
      // expected-error @below {{reads a buffer before it is known to be full}}
      %y = warp.read %buffer : !buffer -> !operand
    }
  }
  return
}

func.func @another_buffer_needs_no_sync(%x: !operand) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %other = warp.alloc 1 : !buffer
    warp.role "a" first 0 warps 4 {
      warp.write %x, %buffer : !operand, !buffer
      warp.sync
      %y = warp.read %buffer : !buffer -> !operand
      warp.write %x, %other : !operand, !buffer
    }
  }
  return
}

func.func @scratch_is_one_buffer(%x: !operand) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 {scratch} : !buffer
    %alias = warp.alloc 1 {scratch} : !buffer
    warp.role "a" first 0 warps 4 {
      warp.write %x, %buffer : !operand, !buffer
      warp.sync
      // expected-error @below {{reads a buffer before it is known to be full}}
      %y = warp.read %buffer : !buffer -> !operand
      warp.write %x, %alias : !operand, !buffer
    }
  }
  return
}

func.func @copy_never_awaited(%a: !array, %i: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    warp.role "producer" first 0 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %full[%0] {bytes = 8192}
      // expected-error @below {{may still be running when the block ends, since nothing waits for it}}
      warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
    }
  }
  return
}

func.func @dot_never_retired(%x: !operand) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    warp.role "a" first 0 warps 4 {
      warp.write %x, %buffer : !operand, !buffer
      warp.sync
      // expected-error @below {{is never retired}}
      %sum = warp.mma async %buffer, %buffer depth 64 : !buffer, !buffer -> !sum
    }
  }
  return
}

func.func @phase_overrun() {
  warp.stage 1 #schedule {
    %done = warp.barriers 1 arrivals 1
    warp.role "a" first 0 warps 1 {
      %0 = arith.constant 0 : i32
      warp.arrive each_warp %done[%0]
      // expected-error @below {{may arrive again before the barrier's last phase has ended}}
      warp.arrive each_warp %done[%0]
    }
  }
  return
}

func.func @circular_wait() {
  warp.stage 1 #schedule {
    %ping = warp.barriers 1 arrivals 1
    %pong = warp.barriers 1 arrivals 1
    warp.role "a" first 0 warps 1 {
      %0 = arith.constant 0 : i32
      // expected-error @below {{waits for ever: the roles deadlock}}
      warp.wait %ping[%0] parity %0
      warp.arrive each_warp %pong[%0]
    }
    warp.role "b" first 4 warps 1 {
      %0 = arith.constant 0 : i32
      warp.wait %pong[%0] parity %0
      warp.arrive each_warp %ping[%0]
    }
  }
  return
}

func.func @baton_of_two(%n: i64) {
  warp.stage 1 #schedule {
    warp.role "consumer" first 0 warps 8 {
      warp.pass_baton initial
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        warp.take_baton
        warp.pass_baton
      }
    }
  }
  return
}

func.func @baton_of_three(%n: i64) {
  warp.stage 1 #schedule {
    warp.role "consumer" first 0 warps 12 {
      warp.pass_baton initial
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        warp.take_baton
        warp.pass_baton
      }
    }
  }
  return
}

func.func @baton_never_started() {
  warp.stage 1 #schedule {
    warp.role "consumer" first 0 warps 8 {
      // expected-error @below {{waits for ever: the roles deadlock}}
      warp.take_baton
      warp.pass_baton
    }
  }
  return
}

func.func @baton_kept() {
  warp.stage 1 #schedule {
    warp.role "consumer" first 0 warps 8 {
      warp.pass_baton initial
      // expected-error @below {{waits for ever: the roles deadlock}}
      warp.take_baton
    }
  }
  return
}

func.func @baton_passed_twice() {
  warp.stage 1 #schedule {
    warp.role "consumer" first 0 warps 8 {
      warp.pass_baton initial
      warp.take_baton
      warp.pass_baton
      // expected-error @below {{passes a baton before the last one was taken}}
      warp.pass_baton
    }
  }
  return
}

func.func @condition_agreed(%flag: i1) {
  warp.stage 1 #schedule {
    warp.role "consumer" first 0 warps 8 {
      %agreed = warp.agreed 1, %flag : i1
      scf.if %agreed {
        warp.sync
      }
    }
  }
  return
}

func.func @condition_not_agreed(%flag: i1) {
  warp.stage 1 #schedule {
    warp.role "consumer" first 0 warps 8 {
      // expected-error @below {{takes part in synchronisation, but depends on a value that the roles have not agreed on}}
      scf.if %flag {
        warp.sync
      }
    }
  }
  return
}

func.func @index_outside_row() {
  warp.stage 1 #schedule {
    %row = warp.barriers 1 arrivals 1
    warp.role "a" first 0 warps 1 {
      %1 = arith.constant 1 : i32
      // expected-error @below {{has an index outside its row}}
      warp.arrive each_warp %row[%1]
    }
  }
  return
}

func.func @sync_in_patch(%x: !operand, %needed: tensor<64xi1>) {
  warp.stage 1 #schedule {
    warp.role "consumer" first 0 warps 8 {
      // expected-error @below {{holds synchronisation, but not all warps may enter it}}
      %y = attn.patch %x where %needed : !operand, tensor<64xi1> {
        warp.sync
        attn.yield %x : !operand
      }
    }
  }
  return
}

func.func @long_loop() {
  warp.stage 1 #schedule {
    // expected-error @below {{runs too long to be checked}}
    warp.role "a" first 0 warps 1 {
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = arith.constant 1000000000 : i64
      scf.for %tile = %first to %count step %step : i64 {
        warp.retire 0
      }
    }
  }
  return
}

func.func @ring_not_lowered() {
  warp.stage 1 #schedule {
    // expected-error @below {{must be lowered before barriers are checked}}
    %ring = warp.ring : <2 of !words>
  }
  return
}

// A correct ring of one buffer, then one break of it in each function.
// RUN: attnc-opt %s --warp-check-barriers --verify-diagnostics

#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false,
                           staging = 1, balance = false>
#accumulator = #warp.layout<2, [(2, 1, 1), (2, 0, 8), (8, 1, 8)], [(4, 1, 2), (8, 0, 1)], [(4, 0, 16)]>
!array = !attn.array<["M", 64], f16>
!buffer = !warp.buffer<[64, 64], f16, swizzle 128>
!sum = tensor<64x64xf32, #accumulator>

func.func @correct(%a: !array, %i: i64, %n: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    %empty = warp.barriers 1 arrivals 4
    %laps = warp.cursor 2
    warp.role "consumer" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        warp.wait %full[%0] parity %lap
        %sum = warp.mma async %buffer, %buffer depth 64 : !buffer, !buffer -> !sum
        %done = warp.retire 0, %sum : !sum
        warp.arrive each_warp %empty[%0]
      }
    }
    warp.role "producer" first 4 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        %free = arith.xori %lap, %1 : i32
        warp.wait %empty[%0] parity %free
        warp.arrive each_warp %full[%0] {bytes = 8192}
        warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      }
    }
  }
  return
}

// The first wait passes at once.
func.func @consumer_parity_flipped(%a: !array, %i: i64, %n: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    %empty = warp.barriers 1 arrivals 4
    %laps = warp.cursor 2
    warp.role "consumer" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        %flipped = arith.xori %lap, %1 : i32
        warp.wait %full[%0] parity %flipped
        // expected-error @below {{reads a buffer before it is known to be full}}
        %sum = warp.mma async %buffer, %buffer depth 64 : !buffer, !buffer -> !sum
        %done = warp.retire 0, %sum : !sum
        warp.arrive each_warp %empty[%0]
      }
    }
    warp.role "producer" first 4 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        %free = arith.xori %lap, %1 : i32
        warp.wait %empty[%0] parity %free
        warp.arrive each_warp %full[%0] {bytes = 8192}
        warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      }
    }
  }
  return
}

// Right on the first lap only.
func.func @consumer_parity_stuck(%a: !array, %i: i64, %n: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    %empty = warp.barriers 1 arrivals 4
    %laps = warp.cursor 2
    warp.role "consumer" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        warp.wait %full[%0] parity %0
        %sum = warp.mma async %buffer, %buffer depth 64 : !buffer, !buffer -> !sum
        %done = warp.retire 0, %sum : !sum
        // expected-error @below {{may arrive again before the barrier's last phase has ended}}
        warp.arrive each_warp %empty[%0]
      }
    }
    warp.role "producer" first 4 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        %free = arith.xori %lap, %1 : i32
        warp.wait %empty[%0] parity %free
        warp.arrive each_warp %full[%0] {bytes = 8192}
        warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      }
    }
  }
  return
}

// Each role waits for the other to start.
func.func @producer_parity_flipped(%a: !array, %i: i64, %n: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    %empty = warp.barriers 1 arrivals 4
    %laps = warp.cursor 2
    warp.role "consumer" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        // expected-error @below {{waits for ever: the roles deadlock}}
        warp.wait %full[%0] parity %lap
        %sum = warp.mma async %buffer, %buffer depth 64 : !buffer, !buffer -> !sum
        %done = warp.retire 0, %sum : !sum
        warp.arrive each_warp %empty[%0]
      }
    }
    warp.role "producer" first 4 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        warp.wait %empty[%0] parity %lap
        warp.arrive each_warp %full[%0] {bytes = 8192}
        warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      }
    }
  }
  return
}

func.func @read_before_full(%a: !array, %i: i64, %n: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    %empty = warp.barriers 1 arrivals 4
    %laps = warp.cursor 2
    warp.role "consumer" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        // expected-error @below {{reads a buffer before it is known to be full}}
        %sum = warp.mma async %buffer, %buffer depth 64 : !buffer, !buffer -> !sum
        warp.wait %full[%0] parity %lap
        %done = warp.retire 0, %sum : !sum
        warp.arrive each_warp %empty[%0]
      }
    }
    warp.role "producer" first 4 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        %free = arith.xori %lap, %1 : i32
        warp.wait %empty[%0] parity %free
        warp.arrive each_warp %full[%0] {bytes = 8192}
        warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      }
    }
  }
  return
}

func.func @release_before_read(%a: !array, %i: i64, %n: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    %empty = warp.barriers 1 arrivals 4
    %laps = warp.cursor 2
    warp.role "consumer" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        warp.wait %full[%0] parity %lap
        warp.arrive each_warp %empty[%0]
        %sum = warp.mma async %buffer, %buffer depth 64 : !buffer, !buffer -> !sum
        %done = warp.retire 0, %sum : !sum
      }
    }
    warp.role "producer" first 4 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        %free = arith.xori %lap, %1 : i32
        warp.wait %empty[%0] parity %free
        warp.arrive each_warp %full[%0] {bytes = 8192}
        // expected-error @below {{reuses a buffer before all of its readers have released it}}
        warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      }
    }
  }
  return
}

// The dot is still reading when the buffer is released.
func.func @release_before_retire(%a: !array, %i: i64, %n: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    %empty = warp.barriers 1 arrivals 4
    %laps = warp.cursor 2
    warp.role "consumer" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        warp.wait %full[%0] parity %lap
        %sum = warp.mma async %buffer, %buffer depth 64 : !buffer, !buffer -> !sum
        warp.arrive each_warp %empty[%0]
        %done = warp.retire 0, %sum : !sum
      }
    }
    warp.role "producer" first 4 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        %free = arith.xori %lap, %1 : i32
        warp.wait %empty[%0] parity %free
        warp.arrive each_warp %full[%0] {bytes = 8192}
        // expected-error @below {{reuses a buffer before all of its readers have released it}}
        warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      }
    }
  }
  return
}

// A retire that leaves one dot pending does not cover this one.
func.func @release_after_lax_retire(%a: !array, %i: i64, %n: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    %empty = warp.barriers 1 arrivals 4
    %laps = warp.cursor 2
    warp.role "consumer" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        warp.wait %full[%0] parity %lap
        %sum = warp.mma async %buffer, %buffer depth 64 : !buffer, !buffer -> !sum
        warp.retire 1
        warp.arrive each_warp %empty[%0]
        %done = warp.retire 0, %sum : !sum
      }
    }
    warp.role "producer" first 4 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        %free = arith.xori %lap, %1 : i32
        warp.wait %empty[%0] parity %free
        warp.arrive each_warp %full[%0] {bytes = 8192}
        // expected-error @below {{reuses a buffer before all of its readers have released it}}
        warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      }
    }
  }
  return
}

func.func @never_released(%a: !array, %i: i64, %n: i64) {
  warp.stage 1 #schedule {
    %buffer = warp.alloc 1 : !buffer
    %full = warp.barriers 1 arrivals 1
    %empty = warp.barriers 1 arrivals 4
    %laps = warp.cursor 2
    warp.role "consumer" first 0 warps 4 {
      %0 = arith.constant 0 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        // expected-error @below {{waits for ever: the roles deadlock}}
        warp.wait %full[%0] parity %lap
        %sum = warp.mma async %buffer, %buffer depth 64 : !buffer, !buffer -> !sum
        %done = warp.retire 0, %sum : !sum
      }
    }
    warp.role "producer" first 4 warps 1 attributes {elected} {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %first = arith.constant 0 : i64
      %step = arith.constant 1 : i64
      %count = warp.agreed 1, %n : i64
      scf.for %tile = %first to %count step %step : i64 {
        %lap = warp.advance %laps
        %free = arith.xori %lap, %1 : i32
        warp.wait %empty[%0] parity %free
        warp.arrive each_warp %full[%0] {bytes = 8192}
        warp.copy_in %a[%i, %i] box [64, 64] rows 0 to %buffer on %full[%0] : !array, !buffer
      }
    }
  }
  return
}

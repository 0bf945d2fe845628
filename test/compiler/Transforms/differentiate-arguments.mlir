// How gradients reach the arrays of scalars and tensors. Scratch stands in for a kernel's arguments.
// RUN: attnc-opt %s --attn-differentiate | FileCheck %s --implicit-check-not=attn.pullback --implicit-check-not=attn.scatter

!one = !attn.array<[1], f32>
!table = !attn.array<["N"], f32>

// CHECK-LABEL: func @scalar(
// CHECK-SAME: %[[DY:.*]]: f32, %{{.*}}: f32)
// CHECK: %[[SUM:.*]] = attn.scratch "d_c"
// CHECK: attn.scatter add %[[DY]], %[[SUM]][%c0_i64] if %true
func.func @scalar(%dy: f32, %c: f32) {
  %d_c = attn.scratch "d_c" : !one
  %dx = attn.pullback %dy : f32 and(%c : f32) into(%d_c : !one) {
    attn.yield %c : f32
  }
  return
}

// CHECK-LABEL: func @deterministic(
// CHECK: attn.scatter add_deterministic
func.func @deterministic(%dy: f32, %c: f32) {
  %d_c = attn.scratch "d_c" : !one
  %dx = attn.pullback %dy : f32 and(%c : f32) into(%d_c : !one) attributes {deterministic} {
    attn.yield %c : f32
  }
  return
}

// CHECK-LABEL: func @gather(
// CHECK-SAME: %[[DY:.*]]: tensor<8xf32>, %[[J:.*]]: tensor<8xi64>, %[[KEEP:.*]]: tensor<8xi1>)
// CHECK: %[[SUMS:.*]] = attn.scratch "d_table"
// CHECK: attn.scatter add %[[DY]], %[[SUMS]][%[[J]]] if %[[KEEP]]
func.func @gather(%dy: tensor<8xf32>, %j: tensor<8xi64>, %keep: tensor<8xi1>) {
  %table = attn.scratch "table" : !table
  %d_table = attn.scratch "d_table" : !table
  %dx = attn.pullback %dy : tensor<8xf32> and(%table : !table) into(%d_table : !table) {
    %y = attn.gather %table[%j] if %keep : !table[tensor<8xi64>], tensor<8xi1> -> tensor<8xf32>
    attn.yield %y : tensor<8xf32>
  }
  return
}

// CHECK-LABEL: func @broadcast_sums_the_other_axes(
// CHECK-SAME: %[[DY:.*]]: tensor<4x8xf32>,
// CHECK: %[[COLUMNS:.*]] = attn.reduce sum %[[DY]] along 0 : tensor<4x8xf32> -> tensor<8xf32>
// CHECK-NEXT: attn.scatter add %[[COLUMNS]],
func.func @broadcast_sums_the_other_axes(%dy: tensor<4x8xf32>, %j: tensor<8xi64>, %keep: tensor<8xi1>) {
  %table = attn.scratch "table" : !table
  %d_table = attn.scratch "d_table" : !table
  %dx = attn.pullback %dy : tensor<4x8xf32> and(%table : !table) into(%d_table : !table) {
    %row = attn.gather %table[%j] if %keep : !table[tensor<8xi64>], tensor<8xi1> -> tensor<8xf32>
    %y = attn.broadcast %row [1] : tensor<8xf32> -> tensor<4x8xf32>
    attn.yield %y : tensor<4x8xf32>
  }
  return
}

// CHECK-LABEL: func @broadcast_sums_a_stretched_axis(
// CHECK-SAME: %[[DY:.*]]: tensor<4x8xf32>,
// CHECK: %[[ROWS:.*]] = attn.reduce sum %[[DY]] along 1
// CHECK-NEXT: %[[COLUMN:.*]] = attn.broadcast %[[ROWS]] [0] : tensor<4xf32> -> tensor<4x1xf32>
// CHECK-NEXT: attn.scatter add %[[COLUMN]],
func.func @broadcast_sums_a_stretched_axis(%dy: tensor<4x8xf32>, %i: tensor<4x1xi64>, %keep: tensor<4x1xi1>) {
  %table = attn.scratch "table" : !table
  %d_table = attn.scratch "d_table" : !table
  %dx = attn.pullback %dy : tensor<4x8xf32> and(%table : !table) into(%d_table : !table) {
    %column = attn.gather %table[%i] if %keep : !table[tensor<4x1xi64>], tensor<4x1xi1> -> tensor<4x1xf32>
    %y = attn.broadcast %column [0, 1] : tensor<4x1xf32> -> tensor<4x8xf32>
    attn.yield %y : tensor<4x8xf32>
  }
  return
}

// A masked element has a gradient of 0, and its %x need not be finite.
// CHECK-LABEL: func @zero_stays_zero_in_a_sum(
// CHECK-SAME: %[[DY:.*]]: tensor<8xf32>, %[[X:.*]]: tensor<8xf32>,
// CHECK: %[[TERMS:.*]] = arith.mulf %[[DY]], %[[X]]
// CHECK: %[[NONZERO:.*]] = arith.cmpf une, %[[DY]],
// CHECK: %[[CLEAN:.*]] = arith.select %[[NONZERO]], %[[TERMS]],
// CHECK: %[[TOTAL:.*]] = attn.reduce sum %[[CLEAN]]
// CHECK: attn.scatter add %[[TOTAL]],
func.func @zero_stays_zero_in_a_sum(%dy: tensor<8xf32>, %x: tensor<8xf32>, %c: f32) {
  %d_c = attn.scratch "d_c" : !one
  %dx = attn.pullback %dy : tensor<8xf32> and(%c : f32) into(%d_c : !one) {
    %spread = attn.broadcast %c [] : f32 -> tensor<8xf32>
    %y = arith.mulf %x, %spread : tensor<8xf32>
    attn.yield %y : tensor<8xf32>
  }
  return
}

// CHECK-LABEL: func @table_that_is_no_primal(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32,
// CHECK: %[[GAIN:.*]] = attn.gather
// CHECK-NEXT: arith.mulf %[[X]], %[[GAIN]]
// CHECK-NEXT: %[[DX:.*]] = arith.mulf %[[DY]], %[[GAIN]]
// CHECK-NEXT: return %[[DX]]
func.func @table_that_is_no_primal(%dy: f32, %x: f32, %h: i64, %keep: i1) -> f32 {
  %table = attn.scratch "table" : !table
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %gain = attn.gather %table[%h] if %keep : !table[i64], i1 -> f32
    %y = arith.mulf %x, %gain : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

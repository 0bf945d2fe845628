// RUN: attnc-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: func @division_floors
// CHECK-DAG: %[[MINUS_4:.*]] = arith.constant -4 : i64
// CHECK-DAG: %[[ONE:.*]] = arith.constant 1 : i64
// CHECK-DAG: %[[MINUS_1:.*]] = arith.constant -1 : i64
// CHECK: return %[[MINUS_4]], %[[ONE]], %[[MINUS_4]], %[[MINUS_1]]
func.func @division_floors() -> (i64, i64, i64, i64) {
  %7 = arith.constant 7 : i64
  %2 = arith.constant 2 : i64
  %minus_7 = arith.constant -7 : i64
  %minus_2 = arith.constant -2 : i64
  %a = attn.floordiv %minus_7, %2 : i64
  %b = attn.mod %minus_7, %2 : i64
  %c = attn.floordiv %7, %minus_2 : i64
  %d = attn.mod %7, %minus_2 : i64
  return %a, %b, %c, %d : i64, i64, i64, i64
}

// CHECK-LABEL: func @division_by_zero
// CHECK: %[[ZERO:.*]] = arith.constant dense<0>
// CHECK: return %[[ZERO]], %[[ZERO]]
func.func @division_by_zero() -> (tensor<2xi64>, tensor<2xi64>) {
  %x = arith.constant dense<[7, -7]> : tensor<2xi64>
  %zero = arith.constant dense<0> : tensor<2xi64>
  %a = attn.floordiv %x, %zero : tensor<2xi64>
  %b = attn.mod %x, %zero : tensor<2xi64>
  return %a, %b : tensor<2xi64>, tensor<2xi64>
}

// CHECK-LABEL: func @division_wraps
// CHECK-DAG: %[[LEAST:.*]] = arith.constant -9223372036854775808
// CHECK-DAG: %[[ZERO:.*]] = arith.constant 0
// CHECK: return %[[LEAST]], %[[ZERO]]
func.func @division_wraps() -> (i64, i64) {
  %least = arith.constant -9223372036854775808 : i64
  %minus_1 = arith.constant -1 : i64
  %a = attn.floordiv %least, %minus_1 : i64
  %b = attn.mod %least, %minus_1 : i64
  return %a, %b : i64, i64
}

// x // x is not 1 when x is 0.
// CHECK-LABEL: func @division_by_one
// CHECK-SAME: (%[[X:.*]]: i64)
// CHECK: %[[SELF:.*]] = attn.floordiv %[[X]], %[[X]]
// CHECK: return %[[X]], %[[SELF]]
func.func @division_by_one(%x: i64) -> (i64, i64) {
  %one = arith.constant 1 : i64
  %a = attn.floordiv %x, %one : i64
  %b = attn.floordiv %x, %x : i64
  return %a, %b : i64, i64
}

// CHECK-LABEL: func @sizes
// CHECK-DAG: %[[FIXED:.*]] = arith.constant 128 : i64
// CHECK-DAG: %[[N:.*]] = attn.size "N"
// CHECK: return %[[FIXED]], %[[N]]
func.func @sizes() -> (i64, i64) {
  %a = attn.size 128
  %b = attn.size "N"
  return %a, %b : i64, i64
}

// CHECK-LABEL: func @identities
// CHECK-SAME: (%[[X:.*]]: tensor<4x8xf32>)
// CHECK-NEXT: return %[[X]] :
func.func @identities(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %a = attn.broadcast %x [0, 1] : tensor<4x8xf32> -> tensor<4x8xf32>
  %b = attn.reshape %a : tensor<4x8xf32> -> tensor<4x8xf32>
  %c = attn.transpose %b : tensor<4x8xf32> -> tensor<8x4xf32>
  %d = attn.transpose %c : tensor<8x4xf32> -> tensor<4x8xf32>
  return %d : tensor<4x8xf32>
}

// CHECK-LABEL: func @square_transpose_stays
// CHECK-NEXT: attn.transpose
func.func @square_transpose_stays(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %y = attn.transpose %x : tensor<4x4xf32> -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// CHECK-LABEL: func @broadcasts_compose
// CHECK-SAME: (%[[X:.*]]: tensor<4xf32>)
// CHECK-NEXT: %[[Y:.*]] = attn.broadcast %[[X]] [2] : tensor<4xf32> -> tensor<2x8x4xf32>
// CHECK-NEXT: return %[[Y]]
func.func @broadcasts_compose(%x: tensor<4xf32>) -> tensor<2x8x4xf32> {
  %a = attn.broadcast %x [1] : tensor<4xf32> -> tensor<1x4xf32>
  %b = attn.broadcast %a [1, 2] : tensor<1x4xf32> -> tensor<2x8x4xf32>
  return %b : tensor<2x8x4xf32>
}

// CHECK-LABEL: func @splats
// CHECK-NEXT: %[[TWOS:.*]] = arith.constant dense<2.000000e+00> : tensor<32xf32>
// CHECK-NEXT: return %[[TWOS]]
func.func @splats() -> tensor<32xf32> {
  %two = arith.constant 2.0 : f32
  %a = attn.broadcast %two [] : f32 -> tensor<4x8xf32>
  %b = attn.transpose %a : tensor<4x8xf32> -> tensor<8x4xf32>
  %c = attn.reshape %b : tensor<8x4xf32> -> tensor<32xf32>
  return %c : tensor<32xf32>
}

// CHECK-LABEL: kernel @rows_stay_a_vector
// CHECK: %[[ROWS:.*]] = attn.iota
// CHECK: %[[SUM:.*]] = arith.addi %[[ROWS]], %{{.*}} : tensor<4xi64>
// CHECK: %[[PRODUCT:.*]] = arith.muli %[[SUM]], %{{.*}} : tensor<4xi64>
// CHECK: attn.broadcast %[[PRODUCT]] [0] : tensor<4xi64> -> tensor<4x8xi64>
attn.kernel @rows_stay_a_vector [] requires [] {
  %rows = attn.iota : tensor<4xi64>
  %n = attn.size "N"
  %three = arith.constant dense<3> : tensor<4x8xi64>
  %i = attn.broadcast %rows [0] : tensor<4xi64> -> tensor<4x8xi64>
  %offset = attn.broadcast %n [] : i64 -> tensor<4x8xi64>
  %sum = arith.addi %i, %offset : tensor<4x8xi64>
  %product = arith.muli %sum, %three : tensor<4x8xi64>
  attn.print ["", ""], %product : tensor<4x8xi64>
}

// CHECK-LABEL: kernel @rows_and_columns_make_a_matrix
// CHECK: arith.subi {{.*}} : tensor<4x4xi64>
attn.kernel @rows_and_columns_make_a_matrix [] requires [] {
  %iota = attn.iota : tensor<4xi64>
  %i = attn.broadcast %iota [0] : tensor<4xi64> -> tensor<4x4xi64>
  %j = attn.broadcast %iota [1] : tensor<4xi64> -> tensor<4x4xi64>
  %distance = arith.subi %i, %j : tensor<4x4xi64>
  attn.print ["", ""], %distance : tensor<4x4xi64>
}

// CHECK-LABEL: kernel @gather_reads_each_column_once
// CHECK: %[[X:.*]] = attn.gather {{.*}} -> tensor<8xf32>
// CHECK: attn.broadcast %[[X]] [1] : tensor<8xf32> -> tensor<4x8xf32>
attn.kernel @gather_reads_each_column_once [#attn.parameter<"a", !attn.array<["N"], f32>>] requires [] {
  %a = attn.argument "a" : !attn.array<["N"], f32>
  %all = arith.constant dense<true> : tensor<4x8xi1>
  %columns = attn.iota : tensor<8xi64>
  %j = attn.broadcast %columns [1] : tensor<8xi64> -> tensor<4x8xi64>
  %x = attn.gather %a[%j] if %all : <["N"], f32>[tensor<4x8xi64>], tensor<4x8xi1> -> tensor<4x8xf32>
  attn.print ["", ""], %x : tensor<4x8xf32>
}

// CHECK-LABEL: func @additions_to_one_place_are_summed
// CHECK-SAME: (%[[X:.*]]: tensor<4x8xf32>, %[[COLUMNS:.*]]: tensor<8xi64>)
// CHECK: %[[SUMS:.*]] = attn.reduce sum %[[X]] along 0
// CHECK: attn.scatter add %[[SUMS]], %{{.*}}[%[[COLUMNS]]]
func.func @additions_to_one_place_are_summed(%x: tensor<4x8xf32>, %columns: tensor<8xi64>) {
  %a = attn.scratch "a" : <["N"], f32>
  %all = arith.constant dense<true> : tensor<4x8xi1>
  %j = attn.broadcast %columns [1] : tensor<8xi64> -> tensor<4x8xi64>
  attn.scatter add %x, %a[%j] if %all : tensor<4x8xf32>, <["N"], f32>[tensor<4x8xi64>], tensor<4x8xi1>
  return
}

// CHECK-LABEL: func @stores_and_masked_additions_stay
// CHECK-SAME: (%[[X:.*]]: tensor<4x8xf32>,
// CHECK: attn.scatter %[[X]],
// CHECK: attn.scatter add %[[X]],
func.func @stores_and_masked_additions_stay(%x: tensor<4x8xf32>, %columns: tensor<8xi64>, %keep: tensor<4x8xi1>) {
  %a = attn.scratch "a" : <["N"], f32>
  %all = arith.constant dense<true> : tensor<4x8xi1>
  %j = attn.broadcast %columns [1] : tensor<8xi64> -> tensor<4x8xi64>
  attn.scatter %x, %a[%j] if %all : tensor<4x8xf32>, <["N"], f32>[tensor<4x8xi64>], tensor<4x8xi1>
  attn.scatter add %x, %a[%j] if %keep : tensor<4x8xf32>, <["N"], f32>[tensor<4x8xi64>], tensor<4x8xi1>
  return
}

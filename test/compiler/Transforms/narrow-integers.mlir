// A size lies between 0 and 2^30.
// RUN: attnc-opt %s --warp-narrow-integers --canonicalize | FileCheck %s

// CHECK-LABEL: func @sum_fits
// CHECK: arith.addi {{.*}} : i32
func.func @sum_fits() -> i64 {
  %n = attn.size "N"
  %127 = arith.constant 127 : i64
  %sum = arith.addi %n, %127 : i64
  return %sum : i64
}

// 2^30 + 2^30 is one more than fits.
// CHECK-LABEL: func @sum_may_overflow
// CHECK: arith.addi {{.*}} : i64
func.func @sum_may_overflow() -> i64 {
  %m = attn.size "M"
  %n = attn.size "N"
  %sum = arith.addi %m, %n : i64
  return %sum : i64
}

// CHECK-LABEL: func @comparisons
// CHECK: arith.cmpi slt, {{.*}} : i32
// CHECK: arith.cmpi slt, {{.*}} : i64
func.func @comparisons(%any: i64) -> (i1, i1) {
  %m = attn.size "M"
  %n = attn.size "N"
  %narrow = arith.cmpi slt, %m, %n : i64
  %wide = arith.cmpi slt, %m, %any : i64
  return %narrow, %wide : i1, i1
}

// CHECK-LABEL: func @clamps
// CHECK: %[[N:.*]] = attn.size "N"
// CHECK: arith.maxsi {{.*}} : i32
// CHECK: return %[[N]], %
func.func @clamps() -> (i64, i64) {
  %n = attn.size "N"
  %0 = arith.constant 0 : i64
  %1 = arith.constant 1 : i64
  %idle = arith.maxsi %n, %0 : i64
  %acts = arith.maxsi %n, %1 : i64
  return %idle, %acts : i64, i64
}

// An arithmetic shift floors, whatever the sign.
// CHECK-LABEL: func @power_of_two
// CHECK-DAG: arith.shrsi %{{.*}}, %c6_i64
// CHECK-DAG: arith.andi %{{.*}}, %c63_i64
func.func @power_of_two(%any: i64) -> (i64, i64) {
  %64 = arith.constant 64 : i64
  %quotient = attn.floordiv %any, %64 : i64
  %remainder = attn.mod %any, %64 : i64
  return %quotient, %remainder : i64, i64
}

// CHECK-LABEL: func @unsigned_division
// CHECK: arith.divui {{.*}} : i32
// CHECK: attn.floordiv {{.*}} : i64
func.func @unsigned_division(%any: i64) -> (i64, i64) {
  %n = attn.size "N"
  %176 = arith.constant 176 : i64
  %natural = attn.floordiv %n, %176 : i64
  %signed = attn.floordiv %any, %176 : i64
  return %natural, %signed : i64, i64
}

// CHECK-LABEL: func @counters
// CHECK-NOT: warp.agreed
// CHECK: scf.for {{.*}} : i32 {
// CHECK: scf.for {{.*}} : i64 {
func.func @counters(%any: i64) {
  %0 = arith.constant 0 : i64
  %1 = arith.constant 1 : i64
  %n = attn.size "N"
  %count = warp.agreed 1, %n : i64
  scf.for %i = %0 to %count step %1 : i64 {
    attn.print ["", ""], %i : i64
  }
  scf.for %i = %0 to %any step %1 : i64 {
    attn.print ["", ""], %i : i64
  }
  return
}

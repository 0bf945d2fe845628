// RUN: attnc-opt %s --attn-narrow-halves --canonicalize | FileCheck %s

!words = tensor<16x16xi16>
!wide = tensor<16x16xi64>
!halves = tensor<16x16xf16>
!singles = tensor<16x16xf32>

// CHECK-LABEL: func @nibble
// CHECK-NOT: i64
// CHECK: arith.shrui {{.*}} : tensor<16x16xi16>
// CHECK-NEXT: arith.andi {{.*}} : tensor<16x16xi16>
// CHECK-NEXT: return
func.func @nibble(%w: !words) -> !words {
  %4 = arith.constant dense<4> : !wide
  %15 = arith.constant dense<15> : !wide
  %long = arith.extsi %w : !words to !wide
  %moved = arith.shrsi %long, %4 : !wide
  %low = arith.andi %moved, %15 : !wide
  %short = arith.trunci %low : !wide to !words
  return %short : !words
}

// CHECK-LABEL: func @sign_reaches_the_result
// CHECK: arith.shrsi
func.func @sign_reaches_the_result(%w: !words) -> !words {
  %4 = arith.constant dense<4> : !wide
  %long = arith.extsi %w : !words to !wide
  %moved = arith.shrsi %long, %4 : !wide
  %short = arith.trunci %moved : !wide to !words
  return %short : !words
}

// 0.1 is no f16.
// CHECK-LABEL: func @constants
// CHECK-DAG: arith.subf {{.*}} : tensor<16x16xf16>
// CHECK-DAG: arith.mulf {{.*}} : tensor<16x16xf32>
func.func @constants(%x: !halves) -> (!halves, !halves) {
  %exact = arith.constant dense<1032.0> : !singles
  %inexact = arith.constant dense<0.1> : !singles
  %long = arith.extf %x : !halves to !singles
  %difference = arith.subf %long, %exact : !singles
  %product = arith.mulf %long, %inexact : !singles
  %first = arith.truncf %difference : !singles to !halves
  %second = arith.truncf %product : !singles to !halves
  return %first, %second : !halves, !halves
}

// RUN: attnc-opt %s --attn-inline-positional | FileCheck %s --implicit-check-not=attn.bias --implicit-check-not=attn.score

!scores = tensor<16x32xf32>
!positions = tensor<16x32xi64>

// CHECK-LABEL: func @bias_is_added
// CHECK-SAME: (%[[S:.*]]: tensor<16x32xf32>, %[[ROW:.*]]: i64, %[[KEY:.*]]: i64, %{{.*}}: i64)
// CHECK: attn.broadcast %[[ROW]] [] : i64 -> tensor<16xi64>
// CHECK: %[[I:.*]] = attn.broadcast %{{.*}} [0] : tensor<16xi64> -> tensor<16x32xi64>
// CHECK: attn.broadcast %[[KEY]] [] : i64 -> tensor<32xi64>
// CHECK: %[[J:.*]] = attn.broadcast %{{.*}} [1] : tensor<32xi64> -> tensor<16x32xi64>
// CHECK: %[[DISTANCE:.*]] = arith.subi %[[J]], %[[I]]
// CHECK: %[[BIAS:.*]] = arith.sitofp %[[DISTANCE]]
// CHECK: %[[SUM:.*]] = arith.addf %[[S]], %[[BIAS]]
// CHECK: return %[[SUM]]
func.func @bias_is_added(%s: !scores, %row: i64, %key: i64, %n: i64) -> !scores {
  %rows = attn.tile %row, %n : <16>
  %keys = attn.tile %key, %n : <32>
  %biased = attn.bias %s[%rows, %keys] : !scores[<16>, <32>] {
  ^bb0(%i: !positions, %j: !positions):
    %distance = arith.subi %j, %i : !positions
    %bias = arith.sitofp %distance : !positions to !scores
    attn.yield %bias : !scores
  }
  return %biased : !scores
}

// CHECK-LABEL: func @score_replaces
// CHECK-SAME: (%[[S:.*]]: tensor<16x32xf32>,
// CHECK: %[[CAPPED:.*]] = math.tanh %[[S]]
// CHECK-NEXT: return %[[CAPPED]]
func.func @score_replaces(%s: !scores, %n: i64) -> !scores {
  %rows = attn.tile %n, %n : <16>
  %keys = attn.tile %n, %n : <32>
  %scored = attn.score %s[%rows, %keys] : !scores[<16>, <32>] {
  ^bb0(%x: !scores, %i: !positions, %j: !positions):
    %capped = math.tanh %x : !scores
    attn.yield %capped : !scores
  }
  return %scored : !scores
}

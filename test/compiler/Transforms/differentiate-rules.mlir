// One function for each rule. %dy is the gradient of %y, and %c does not depend on %x.
// RUN: attnc-opt %s --attn-differentiate | FileCheck %s --implicit-check-not=attn.pullback

// CHECK-LABEL: func @add(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: return %[[DY]]
func.func @add(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.addf %c, %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @uses_add_up(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.addf %[[DY]], %[[DY]]
// CHECK-NEXT: return %[[DX]]
func.func @uses_add_up(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.addf %x, %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @minuend(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: return %[[DY]]
func.func @minuend(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.subf %x, %c : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @subtrahend(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.negf %[[DY]]
// CHECK-NEXT: return %[[DX]]
func.func @subtrahend(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.subf %c, %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @negate(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.negf %[[DY]]
// CHECK-NEXT: return %[[DX]]
func.func @negate(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.negf %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @left_factor(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.mulf %[[DY]], %[[C]]
// CHECK-NEXT: return %[[DX]]
func.func @left_factor(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.mulf %x, %c : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @right_factor(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.mulf %[[DY]], %[[C]]
// CHECK-NEXT: return %[[DX]]
func.func @right_factor(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.mulf %c, %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @dividend(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.divf %[[DY]], %[[C]]
// CHECK-NEXT: return %[[DX]]
func.func @dividend(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.divf %x, %c : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @divisor(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: %[[Y:.*]] = arith.divf %[[C]], %[[X]]
// CHECK: %[[QUOTIENT:.*]] = arith.divf %[[DY]], %[[X]]
// CHECK: %[[PRODUCT:.*]] = arith.mulf %[[QUOTIENT]], %[[Y]]
// CHECK: %[[DX:.*]] = arith.negf %[[PRODUCT]]
// CHECK-NEXT: return %[[DX]]
func.func @divisor(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.divf %c, %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// The gradient stays in f32.
// CHECK-LABEL: func @conversions(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: bf16)
// CHECK: %[[WIDE:.*]] = arith.extf %[[C]]
// CHECK: %[[DX:.*]] = arith.mulf %[[DY]], %[[WIDE]] : f32
// CHECK-NEXT: return %[[DX]]
func.func @conversions(%dy: f32, %x: f32, %c: bf16) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %narrow = arith.truncf %x : f32 to bf16
    %product = arith.mulf %narrow, %c : bf16
    %y = arith.extf %product : bf16 to f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// Equal operands share the gradient.
// CHECK-LABEL: func @maximum(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: %[[Y:.*]] = arith.maxnumf
// CHECK: %[[TIED:.*]] = arith.cmpf oeq, %[[X]], %[[C]]
// CHECK: %[[HALF:.*]] = arith.constant 5.000000e-01
// CHECK: %[[HALVED:.*]] = arith.mulf %[[DY]], %[[HALF]]
// CHECK: %[[SHARE:.*]] = arith.select %[[TIED]], %[[HALVED]], %[[DY]]
// CHECK: %[[WON:.*]] = arith.cmpf oeq, %[[X]], %[[Y]]
// CHECK: %[[ZERO:.*]] = arith.constant 0.0
// CHECK: %[[DX:.*]] = arith.select %[[WON]], %[[SHARE]], %[[ZERO]]
// CHECK-NEXT: return %[[DX]]
func.func @maximum(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.maxnumf %x, %c : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @minimum(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: %[[Y:.*]] = arith.minnumf
// CHECK: %[[TIED:.*]] = arith.cmpf oeq, %[[X]], %[[C]]
// CHECK: %[[HALF:.*]] = arith.constant 5.000000e-01
// CHECK: %[[HALVED:.*]] = arith.mulf %[[DY]], %[[HALF]]
// CHECK: %[[SHARE:.*]] = arith.select %[[TIED]], %[[HALVED]], %[[DY]]
// CHECK: %[[WON:.*]] = arith.cmpf oeq, %[[X]], %[[Y]]
// CHECK: %[[ZERO:.*]] = arith.constant 0.0
// CHECK: %[[DX:.*]] = arith.select %[[WON]], %[[SHARE]], %[[ZERO]]
// CHECK-NEXT: return %[[DX]]
func.func @minimum(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.minnumf %c, %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @first_arm(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32, %[[P:.*]]: i1)
// CHECK: %[[ZERO:.*]] = arith.constant 0.0
// CHECK: %[[DX:.*]] = arith.select %[[P]], %[[DY]], %[[ZERO]]
// CHECK-NEXT: return %[[DX]]
func.func @first_arm(%dy: f32, %x: f32, %c: f32, %p: i1) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.select %p, %x, %c : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @second_arm(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32, %[[P:.*]]: i1)
// CHECK: %[[NOT:.*]] = arith.xori %[[P]], %true
// CHECK: %[[ZERO:.*]] = arith.constant 0.0
// CHECK: %[[DX:.*]] = arith.select %[[NOT]], %[[DY]], %[[ZERO]]
// CHECK-NEXT: return %[[DX]]
func.func @second_arm(%dy: f32, %x: f32, %c: f32, %p: i1) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = arith.select %p, %c, %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @abs(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[NEGATIVE:.*]] = arith.cmpf olt, %[[X]],
// CHECK: %[[FLIPPED:.*]] = arith.negf %[[DY]]
// CHECK: %[[SIGNED:.*]] = arith.select %[[NEGATIVE]], %[[FLIPPED]], %[[DY]]
// CHECK: %[[NONZERO:.*]] = arith.cmpf une, %[[X]],
// CHECK: %[[DX:.*]] = arith.select %[[NONZERO]], %[[SIGNED]],
// CHECK-NEXT: return %[[DX]]
func.func @abs(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.absf %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @exp(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[Y:.*]] = math.exp %[[X]]
// CHECK: %[[DX:.*]] = arith.mulf %[[DY]], %[[Y]]
// CHECK-NEXT: return %[[DX]]
func.func @exp(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.exp %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @exp2(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[Y:.*]] = math.exp2 %[[X]]
// CHECK: %[[PRODUCT:.*]] = arith.mulf %[[DY]], %[[Y]]
// CHECK: %[[FACTOR:.*]] = arith.constant 0.693147
// CHECK: %[[DX:.*]] = arith.mulf %[[PRODUCT]], %[[FACTOR]]
// CHECK-NEXT: return %[[DX]]
func.func @exp2(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.exp2 %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @log(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.divf %[[DY]], %[[X]]
// CHECK-NEXT: return %[[DX]]
func.func @log(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.log %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @log2(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[QUOTIENT:.*]] = arith.divf %[[DY]], %[[X]]
// CHECK: %[[FACTOR:.*]] = arith.constant 1.442695
// CHECK: %[[DX:.*]] = arith.mulf %[[QUOTIENT]], %[[FACTOR]]
// CHECK-NEXT: return %[[DX]]
func.func @log2(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.log2 %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @sqrt(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[Y:.*]] = math.sqrt %[[X]]
// CHECK: %[[QUOTIENT:.*]] = arith.divf %[[DY]], %[[Y]]
// CHECK: %[[HALF:.*]] = arith.constant 5.000000e-01
// CHECK: %[[DX:.*]] = arith.mulf %[[QUOTIENT]], %[[HALF]]
// CHECK-NEXT: return %[[DX]]
func.func @sqrt(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.sqrt %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @rsqrt(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[Y:.*]] = math.rsqrt %[[X]]
// CHECK: %[[QUOTIENT:.*]] = arith.divf %[[Y]], %[[X]]
// CHECK: %[[PRODUCT:.*]] = arith.mulf %[[DY]], %[[QUOTIENT]]
// CHECK: %[[FACTOR:.*]] = arith.constant -5.000000e-01
// CHECK: %[[DX:.*]] = arith.mulf %[[PRODUCT]], %[[FACTOR]]
// CHECK-NEXT: return %[[DX]]
func.func @rsqrt(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.rsqrt %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @tanh(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[Y:.*]] = math.tanh %[[X]]
// CHECK: %[[NEGATED:.*]] = arith.negf %[[Y]]
// CHECK: %[[ONE:.*]] = arith.constant 1.0
// CHECK: %[[SLOPE:.*]] = math.fma %[[NEGATED]], %[[Y]], %[[ONE]]
// CHECK: %[[DX:.*]] = arith.mulf %[[DY]], %[[SLOPE]]
// CHECK-NEXT: return %[[DX]]
func.func @tanh(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.tanh %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @erf(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK: %[[NEGATED:.*]] = arith.negf %[[SQUARE]]
// CHECK: %[[BELL:.*]] = math.exp %[[NEGATED]]
// CHECK: %[[PRODUCT:.*]] = arith.mulf %[[DY]], %[[BELL]]
// CHECK: %[[FACTOR:.*]] = arith.constant 1.128379
// CHECK: %[[DX:.*]] = arith.mulf %[[PRODUCT]], %[[FACTOR]]
// CHECK-NEXT: return %[[DX]]
func.func @erf(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.erf %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @floor(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.constant 0.0
// CHECK-NEXT: return %[[DX]]
func.func @floor(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.floor %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @ceil(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.constant 0.0
// CHECK-NEXT: return %[[DX]]
func.func @ceil(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.ceil %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @round(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.constant 0.0
// CHECK-NEXT: return %[[DX]]
func.func @round(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %y = math.roundeven %x : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @bitcast(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.constant 0.0
// CHECK-NEXT: return %[[DX]]
func.func @bitcast(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %narrow = arith.truncf %x : f32 to f16
    %bits = arith.bitcast %narrow : f16 to bf16
    %y = arith.extf %bits : bf16 to f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @through_an_integer(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32)
// CHECK: %[[DX:.*]] = arith.constant 0.0
// CHECK-NEXT: return %[[DX]]
func.func @through_an_integer(%dy: f32, %x: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %n = arith.fptosi %x : f32 to i64
    %y = arith.sitofp %n : i64 to f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// With no select, nothing is guarded.
// CHECK-LABEL: func @chain(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: %[[OUTER:.*]] = arith.mulf %[[DY]], %[[C]]
// CHECK: %[[DX:.*]] = arith.divf %[[OUTER]], %[[X]]
// CHECK-NEXT: return %[[DX]]
func.func @chain(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %inner = math.log %x : f32
    %y = arith.mulf %inner, %c : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// 0 / 0 must not come out of an arm that was not taken.
// CHECK-LABEL: func @arm_that_is_not_finite(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32, %[[P:.*]]: i1)
// CHECK: %[[CHOSEN:.*]] = arith.select %[[P]], %[[DY]],
// CHECK: %[[QUOTIENT:.*]] = arith.divf %[[CHOSEN]], %[[X]]
// CHECK: %[[TAKEN:.*]] = arith.cmpf une, %[[CHOSEN]],
// CHECK: %[[DX:.*]] = arith.select %[[TAKEN]], %[[QUOTIENT]],
// CHECK-NEXT: return %[[DX]]
func.func @arm_that_is_not_finite(%dy: f32, %x: f32, %c: f32, %p: i1) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %inner = math.log %x : f32
    %y = arith.select %p, %inner, %c : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// Nor 0 * inf out of a sigmoid.
// CHECK-LABEL: func @divisor_that_is_not_finite(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: %[[INNER:.*]] = math.exp %[[X]]
// CHECK: %[[OUTER:.*]] = arith.negf
// CHECK: %[[PRODUCT:.*]] = arith.mulf %[[OUTER]], %[[INNER]]
// CHECK: %[[NONZERO:.*]] = arith.cmpf une, %[[OUTER]],
// CHECK: %[[DX:.*]] = arith.select %[[NONZERO]], %[[PRODUCT]],
// CHECK-NEXT: return %[[DX]]
func.func @divisor_that_is_not_finite(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %inner = math.exp %x : f32
    %y = arith.divf %c, %inner : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @constant_needs_no_rule(
// CHECK-SAME: %[[DY:.*]]: f32, %[[X:.*]]: f32, %[[C:.*]]: f32)
// CHECK: %[[WAVE:.*]] = math.sin %[[C]]
// CHECK: %[[DX:.*]] = arith.mulf %[[DY]], %[[WAVE]]
// CHECK-NEXT: return %[[DX]]
func.func @constant_needs_no_rule(%dy: f32, %x: f32, %c: f32) -> f32 {
  %dx = attn.pullback %dy : f32 to %x : f32 {
    %wave = math.sin %c : f32
    %y = arith.mulf %x, %wave : f32
    attn.yield %y : f32
  }
  return %dx : f32
}

// CHECK-LABEL: func @masked_source(
// CHECK-SAME: %[[DY:.*]]: tensor<8xf32>, %{{.*}}: tensor<8xf32>, %{{.*}}: tensor<8xf32>, %[[KEEP:.*]]: tensor<8xi1>)
// CHECK: %[[ZERO:.*]] = arith.constant dense<0.0
// CHECK: %[[DX:.*]] = arith.select %[[KEEP]], %[[DY]], %[[ZERO]]
// CHECK-NEXT: return %[[DX]]
func.func @masked_source(%dy: tensor<8xf32>, %x: tensor<8xf32>, %c: tensor<8xf32>, %keep: tensor<8xi1>) -> tensor<8xf32> {
  %dx = attn.pullback %dy : tensor<8xf32> to %x : tensor<8xf32> {
    %y = attn.mask %x, %keep, %c : tensor<8xf32>, tensor<8xi1>
    attn.yield %y : tensor<8xf32>
  }
  return %dx : tensor<8xf32>
}

// CHECK-LABEL: func @masked_other(
// CHECK-SAME: %[[DY:.*]]: tensor<8xf32>, %{{.*}}: tensor<8xf32>, %{{.*}}: tensor<8xf32>, %[[KEEP:.*]]: tensor<8xi1>)
// CHECK: %[[NOT:.*]] = arith.xori %[[KEEP]],
// CHECK: %[[ZERO:.*]] = arith.constant dense<0.0
// CHECK: %[[DX:.*]] = arith.select %[[NOT]], %[[DY]], %[[ZERO]]
// CHECK-NEXT: return %[[DX]]
func.func @masked_other(%dy: tensor<8xf32>, %x: tensor<8xf32>, %c: tensor<8xf32>, %keep: tensor<8xi1>) -> tensor<8xf32> {
  %dx = attn.pullback %dy : tensor<8xf32> to %x : tensor<8xf32> {
    %y = attn.mask %c, %keep, %x : tensor<8xf32>, tensor<8xi1>
    attn.yield %y : tensor<8xf32>
  }
  return %dx : tensor<8xf32>
}

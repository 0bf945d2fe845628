// Each op, type and attribute prints as it was written, also after a trip through the generic form.
// RUN: attnc-opt %s | attnc-opt | FileCheck %s
// RUN: attnc-opt %s --mlir-print-op-generic | attnc-opt | FileCheck %s

// CHECK-LABEL: func private @types
// CHECK-SAME: (!attn.array<["B", ["|1", "H"], ["+", "M", 1], 128], bf16>, !attn.array<[], ui8>, !attn.tile<176>)
func.func private @types(!attn.array<["B", ["|1", "H"], ["+", "M", 1], 128], bf16>, !attn.array<[], ui8>, !attn.tile<176>)

// CHECK-LABEL: attn.kernel @structure
// CHECK-SAME: [#attn.parameter<"x", !attn.array<["N"], f32>>, #attn.parameter<"scale", f32 = 5.000000e-01 : f32>]
// CHECK-SAME: requires [#attn.requirement<[">", "N", 0], "x is not empty">] {
attn.kernel @structure [#attn.parameter<"x", !attn.array<["N"], f32>>, #attn.parameter<"scale", f32 = 0.5 : f32>]
    requires [#attn.requirement<[">", "N", 0], "x is not empty">] {
  // CHECK: attn.argument "x" : !attn.array<["N"], f32>
  %x = attn.argument "x" : !attn.array<["N"], f32>
  // CHECK: %[[SCALE:.*]] = attn.argument "scale" : f32
  %scale = attn.argument "scale" : f32
  // CHECK: %[[N:.*]] = attn.size "N"
  %n = attn.size "N"
  // CHECK: %[[HALF:.*]] = attn.size ["//", "N", 2]
  %half = attn.size ["//", "N", 2]
  // CHECK: attn.grid(%[[N]], %[[HALF]]) {
  // CHECK-NEXT: ^bb0(%[[I:.*]]: i64, %{{.*}}: i64):
  attn.grid(%n, %half) {
  ^bb0(%i: i64, %j: i64):
    // CHECK: attn.print ["at ", ": ", ""], %[[I]], %[[SCALE]] : i64, f32
    attn.print ["at ", ": ", ""], %i, %scale : i64, f32
    // CHECK: attn.print ["done"]{{$}}
    attn.print ["done"]
  }
  // CHECK: attn.grid(%[[N]]) attributes {schedule = #attn.schedule<warpgroups = 2, stages = 3, outer = 1,
  // CHECK-SAME: resident = true, overlap = true, pingpong = false, staging = 4, balance = false
  attn.grid(%n) attributes {schedule = #attn.schedule<warpgroups = 2, stages = 3, outer = 1, resident = true,
      overlap = true, pingpong = false, staging = 4, balance = false>} {
  ^bb0(%i: i64):
  }
}

// CHECK-LABEL: attn.kernel @memory
attn.kernel @memory [#attn.parameter<"a", !attn.array<["B", "M"], f32>>] requires [] {
  // CHECK: %[[A:.*]] = attn.argument "a"
  // CHECK: %[[B:.*]] = attn.size "B"
  // CHECK: %[[M:.*]] = attn.size "M"
  // CHECK: %[[KEEP:.*]] = arith.constant
  %a = attn.argument "a" : !attn.array<["B", "M"], f32>
  %b = attn.size "B"
  %m = attn.size "M"
  %keep = arith.constant dense<true> : tensor<16xi1>
  // CHECK: %[[ROWS:.*]] = attn.tile %[[B]], %[[M]] : <16>
  %rows = attn.tile %b, %m : <16>
  // CHECK: %[[X:.*]] = attn.load %[[A]][%[[B]], %[[ROWS]]] : <["B", "M"], f32>[i64, !attn.tile<16>] -> tensor<16xf32>
  %x = attn.load %a[%b, %rows] : <["B", "M"], f32>[i64, !attn.tile<16>] -> tensor<16xf32>
  // CHECK: attn.store %[[X]], %[[A]][%[[B]], %[[ROWS]]] : tensor<16xf32>, <["B", "M"], f32>[i64, !attn.tile<16>]
  attn.store %x, %a[%b, %rows] : tensor<16xf32>, <["B", "M"], f32>[i64, !attn.tile<16>]
  // CHECK: %[[J:.*]] = attn.iota : tensor<16xi64>
  %j = attn.iota : tensor<16xi64>
  // CHECK: %[[Y:.*]] = attn.gather %[[A]][%[[B]], %[[J]]] if %[[KEEP]]
  // CHECK-SAME: : <["B", "M"], f32>[i64, tensor<16xi64>], tensor<16xi1> -> tensor<16xf32>
  %y = attn.gather %a[%b, %j] if %keep : <["B", "M"], f32>[i64, tensor<16xi64>], tensor<16xi1> -> tensor<16xf32>
  // CHECK: attn.scatter %[[Y]], %[[A]][%[[B]], %[[J]]] if %[[KEEP]]
  // CHECK-SAME: : tensor<16xf32>, <["B", "M"], f32>[i64, tensor<16xi64>], tensor<16xi1>
  attn.scatter %y, %a[%b, %j] if %keep : tensor<16xf32>, <["B", "M"], f32>[i64, tensor<16xi64>], tensor<16xi1>
}

// CHECK-LABEL: func @shapes
// CHECK-SAME: (%[[S:.*]]: f32, %[[V:.*]]: tensor<16xf32>, %[[X:.*]]: tensor<16x32xf32>)
func.func @shapes(%s: f32, %v: tensor<16xf32>, %x: tensor<16x32xf32>) {
  // CHECK: attn.broadcast %[[S]] [] : f32 -> tensor<16x32xf32>
  %0 = attn.broadcast %s [] : f32 -> tensor<16x32xf32>
  // CHECK: attn.broadcast %[[V]] [0] : tensor<16xf32> -> tensor<16x32xf32>
  %1 = attn.broadcast %v [0] : tensor<16xf32> -> tensor<16x32xf32>
  // CHECK: attn.transpose %[[X]] : tensor<16x32xf32> -> tensor<32x16xf32>
  %2 = attn.transpose %x : tensor<16x32xf32> -> tensor<32x16xf32>
  // CHECK: attn.reshape %[[X]] : tensor<16x32xf32> -> tensor<16x16x2xf32>
  %3 = attn.reshape %x : tensor<16x32xf32> -> tensor<16x16x2xf32>
  // CHECK: attn.reduce max %[[X]] along 1 : tensor<16x32xf32> -> tensor<16xf32>
  %4 = attn.reduce max %x along 1 : tensor<16x32xf32> -> tensor<16xf32>
  // CHECK: attn.reduce min %[[X]] along 0 : tensor<16x32xf32> -> tensor<32xf32>
  %5 = attn.reduce min %x along 0 : tensor<16x32xf32> -> tensor<32xf32>
  // CHECK: attn.reduce sum %[[V]] along 0 : tensor<16xf32> -> f32
  %6 = attn.reduce sum %v along 0 : tensor<16xf32> -> f32
  // CHECK: attn.cumsum %[[X]] along 1 : tensor<16x32xf32>
  %7 = attn.cumsum %x along 1 : tensor<16x32xf32>
  return
}

// CHECK-LABEL: func @dot
// CHECK-SAME: (%[[A:.*]]: tensor<16x64xbf16>, %[[B:.*]]: tensor<64x32xbf16>, %[[C:.*]]: tensor<16x32xf32>)
func.func @dot(%a: tensor<16x64xbf16>, %b: tensor<64x32xbf16>, %c: tensor<16x32xf32>) {
  // CHECK: attn.dot %[[A]], %[[B]], %[[C]] : tensor<16x64xbf16>, tensor<64x32xbf16> -> tensor<16x32xf32>
  %0 = attn.dot %a, %b, %c : tensor<16x64xbf16>, tensor<64x32xbf16> -> tensor<16x32xf32>
  return
}

// CHECK-LABEL: func @division
// CHECK-SAME: (%[[A:.*]]: i64, %[[B:.*]]: i64, %[[V:.*]]: tensor<16xi64>)
func.func @division(%a: i64, %b: i64, %v: tensor<16xi64>) {
  // CHECK: attn.floordiv %[[A]], %[[B]] : i64
  %0 = attn.floordiv %a, %b : i64
  // CHECK: attn.mod %[[V]], %[[V]] : tensor<16xi64>
  %1 = attn.mod %v, %v : tensor<16xi64>
  return
}

// CHECK-LABEL: func @scans
// CHECK-SAME: (%[[START:.*]]: i64, %[[STOP:.*]]: i64, %[[X:.*]]: f32)
func.func @scans(%start: i64, %stop: i64, %x: f32) {
  // CHECK: %[[ROWS:.*]] = attn.tile
  %rows = attn.tile %start, %stop : <16>
  // CHECK: attn.scan any %[[START]] to %[[STOP]] along 1 fixed %[[ROWS]] : !attn.tile<16> carry(%[[X]]) : f32 where {
  // CHECK: } do {
  // CHECK-NEXT: ^bb0(%{{.*}}: i64, %{{.*}}: tensor<16x32xi1>, %[[Y:.*]]: f32):
  // CHECK-NEXT: attn.yield %[[Y]] : f32
  %r = attn.scan any %start to %stop along 1 fixed %rows : !attn.tile<16> carry(%x) : f32 where {
  ^bb0(%i: tensor<16x32xi64>, %j: tensor<16x32xi64>):
    %kept = arith.cmpi sle, %j, %i : tensor<16x32xi64>
    attn.yield %kept : tensor<16x32xi1>
  } do {
  ^bb0(%first: i64, %keep: tensor<16x32xi1>, %y: f32):
    attn.yield %y : f32
  }
  %all = arith.constant dense<true> : tensor<32xi1>
  // CHECK: attn.scan descending %[[START]] to %[[STOP]] along 0 where {
  attn.scan descending %start to %stop along 0 where {
  ^bb0(%j: tensor<32xi64>):
    attn.yield %all : tensor<32xi1>
  } do {
  ^bb0(%first: i64, %keep: tensor<32xi1>):
    attn.yield
  }
  return
}

// CHECK-LABEL: func @scores
// CHECK-SAME: (%[[S:.*]]: tensor<16x32xf32>, %{{.*}}: i64, %[[LIMITS:.*]]: tensor<16xi64>, %[[MOVED:.*]]: tensor<16xi1>)
func.func @scores(%s: tensor<16x32xf32>, %n: i64, %limits: tensor<16xi64>, %moved: tensor<16xi1>) {
  // CHECK: %[[ROWS:.*]] = attn.tile {{.*}} <16>
  // CHECK: %[[KEYS:.*]] = attn.tile {{.*}} <32>
  %rows = attn.tile %n, %n : <16>
  %keys = attn.tile %n, %n : <32>
  // CHECK: %[[BIASED:.*]] = attn.bias %[[S]][%[[ROWS]], %[[KEYS]]] : tensor<16x32xf32>[<16>, <32>] {
  %biased = attn.bias %s[%rows, %keys] : tensor<16x32xf32>[<16>, <32>] {
  ^bb0(%i: tensor<16x32xi64>, %j: tensor<16x32xi64>):
    attn.yield %s : tensor<16x32xf32>
  }
  // CHECK: attn.score %[[S]][%[[ROWS]], %[[KEYS]]] : tensor<16x32xf32>[<16>, <32>] {
  %scored = attn.score %s[%rows, %keys] : tensor<16x32xf32>[<16>, <32>] {
  ^bb0(%x: tensor<16x32xf32>, %i: tensor<16x32xi64>, %j: tensor<16x32xi64>):
    attn.yield %x : tensor<16x32xf32>
  }
  // CHECK: %[[KEEP:.*]] = attn.before %[[LIMITS]] : tensor<16xi64> -> tensor<16x32xi1>
  %keep = attn.before %limits : tensor<16xi64> -> tensor<16x32xi1>
  // CHECK: attn.mask %[[S]], %[[KEEP]], %[[BIASED]] : tensor<16x32xf32>, tensor<16x32xi1>
  %masked = attn.mask %s, %keep, %biased : tensor<16x32xf32>, tensor<16x32xi1>
  // CHECK: attn.patch %[[S]] where %[[MOVED]] : tensor<16x32xf32>, tensor<16xi1> {
  %patched = attn.patch %s where %moved : tensor<16x32xf32>, tensor<16xi1> {
    attn.yield %masked : tensor<16x32xf32>
  }
  return
}

// CHECK-LABEL: func @generated
// CHECK-SAME: (%[[FIRST:.*]]: tensor<16xf32>, %[[SEED:.*]]: i64, %[[STREAM:.*]]: i64, %[[ROW:.*]]: i64, %[[COLUMN:.*]]: i64)
func.func @generated(%first: tensor<16xf32>, %seed: i64, %stream: i64, %row: i64, %column: i64) {
  // CHECK: attn.ramp %[[FIRST]] by -2 : tensor<16xf32> -> tensor<16x32xf32>
  %ramp = attn.ramp %first by -2 : tensor<16xf32> -> tensor<16x32xf32>
  // CHECK: attn.random %[[SEED]], %[[STREAM]] at %[[ROW]], %[[COLUMN]] : tensor<16x32xi64>
  %bits = attn.random %seed, %stream at %row, %column : tensor<16x32xi64>
  return
}

// CHECK-LABEL: func @updates
// CHECK-SAME: (%[[X:.*]]: tensor<16xf32>, %[[N:.*]]: i64, %[[KEEP:.*]]: i1)
func.func @updates(%x: tensor<16xf32>, %n: i64, %keep: i1) {
  // CHECK: %[[SUMS:.*]] = attn.scratch "sums" zero : <["N"], f32>
  %sums = attn.scratch "sums" zero : <["N"], f32>
  // CHECK: %[[PEAKS:.*]] = attn.scratch "peaks" : <["N"], i64>
  %peaks = attn.scratch "peaks" : <["N"], i64>
  %rows = attn.tile %n, %n : <16>
  // CHECK: attn.store add %[[X]], %[[SUMS]][
  attn.store add %x, %sums[%rows] : tensor<16xf32>, <["N"], f32>[!attn.tile<16>]
  // CHECK: attn.store add_deterministic %[[X]], %[[SUMS]][
  attn.store add_deterministic %x, %sums[%rows] : tensor<16xf32>, <["N"], f32>[!attn.tile<16>]
  // CHECK: attn.scatter max %[[N]], %[[PEAKS]][%[[N]]] if %[[KEEP]]
  attn.scatter max %n, %peaks[%n] if %keep : i64, <["N"], i64>[i64], i1
  // CHECK: attn.scatter %[[N]], %[[PEAKS]][%[[N]]] if %[[KEEP]]
  attn.scatter replace %n, %peaks[%n] if %keep : i64, <["N"], i64>[i64], i1
  return
}

// CHECK-LABEL: func @pullbacks
// CHECK-SAME: (%[[DY:.*]]: f32, %[[X:.*]]: f32, %[[CAP:.*]]: f32, %[[SUM:.*]]: !attn.array
func.func @pullbacks(%dy: f32, %x: f32, %cap: f32, %sum: !attn.array<[1], f32>) {
  // CHECK: attn.pullback %[[DY]] : f32 to %[[X]] : f32 {
  // CHECK-NEXT: attn.yield %[[X]] : f32
  %0 = attn.pullback %dy : f32 to %x : f32 {
    attn.yield %x : f32
  }
  // CHECK: attn.pullback %[[DY]] : f32 and(%[[CAP]] : f32) into(%[[SUM]] : !attn.array<[1], f32>) attributes {deterministic} {
  %1 = attn.pullback %dy : f32 and(%cap : f32) into(%sum : !attn.array<[1], f32>) attributes {deterministic} {
    attn.yield %cap : f32
  }
  return
}

// CHECK-LABEL: module @targeted attributes {attn.target = "sm_86"}
module @targeted attributes {attn.target = "sm_86"} {
  func.func @tf32(%a: tensor<16x16xf32>) {
    // CHECK: attn.dot {{.*}} {tf32} : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    %0 = attn.dot %a, %a, %a {tf32} : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32>
    return
  }
}

// One fault in each function or kernel.
// RUN: attnc-opt %s --verify-diagnostics

!array = !attn.array<["N"], f32>

func.func @argument_outside_kernel() {
  // expected-error @below {{must be inside attn.kernel}}
  %x = attn.argument "x" : f32
  return
}

attn.kernel @unknown_argument [#attn.parameter<"a", !array>] requires [] {
  // expected-error @below {{names no parameter 'b' of type 'f32'}}
  %b = attn.argument "b" : f32
}

attn.kernel @argument_of_another_shape [#attn.parameter<"a", !array>] requires [] {
  // expected-error @below {{names no parameter 'a' of type '!attn.array<["M"], f32>'}}
  %a = attn.argument "a" : !attn.array<["M"], f32>
}

attn.kernel @grid_indices [#attn.parameter<"a", !array>] requires [] {
  %n = attn.size "N"
  // expected-error @below {{expects one i64 block argument for each extent}}
  attn.grid(%n, %n) {
  ^bb0(%i: i64):
  }
}

func.func @grid_outside_kernel(%n: i64) {
  // expected-error @below {{expects parent op 'attn.kernel'}}
  attn.grid(%n) {
  ^bb0(%i: i64):
  }
  return
}

func.func @print_pieces(%x: f32) {
  // expected-error @below {{expects one more piece of text than values}}
  attn.print ["x"], %x : f32
  return
}

func.func @array_origin(%a: !array, %tile: !attn.tile<16>) {
  // expected-error @below {{expects its array to come from attn.argument}}
  %x = attn.load %a[%tile] : !array[!attn.tile<16>] -> tensor<16xf32>
  return
}

attn.kernel @load_rank [#attn.parameter<"a", !array>] requires [] {
  %a = attn.argument "a" : !array
  %n = attn.size "N"
  %tile = attn.tile %n, %n : <16>
  // expected-error @below {{has 2 subscripts for an array of rank 1}}
  %x = attn.load %a[%n, %tile] : !array[i64, !attn.tile<16>] -> tensor<16xf32>
}

attn.kernel @load_element [#attn.parameter<"a", !array>] requires [] {
  %a = attn.argument "a" : !array
  %n = attn.size "N"
  %tile = attn.tile %n, %n : <16>
  // expected-error @below {{moves 'tensor<16xf16>', but the array holds 'f32'}}
  %x = attn.load %a[%tile] : !array[!attn.tile<16>] -> tensor<16xf16>
}

attn.kernel @load_shape [#attn.parameter<"a", !array>] requires [] {
  %a = attn.argument "a" : !array
  %n = attn.size "N"
  %tile = attn.tile %n, %n : <16>
  // expected-error @below {{expects data of shape [16], but got 'tensor<32xf32>'}}
  %x = attn.load %a[%tile] : !array[!attn.tile<16>] -> tensor<32xf32>
}

attn.kernel @store_shape [#attn.parameter<"a", !array>] requires [] {
  %a = attn.argument "a" : !array
  %n = attn.size "N"
  %tile = attn.tile %n, %n : <16>
  %x = arith.constant dense<0.0> : tensor<8xf32>
  // expected-error @below {{expects data of shape [16], but got 'tensor<8xf32>'}}
  attn.store %x, %a[%tile] : tensor<8xf32>, !array[!attn.tile<16>]
}

attn.kernel @gather_indices [#attn.parameter<"a", !array>] requires [] {
  %a = attn.argument "a" : !array
  %j = attn.iota : tensor<8xi64>
  %keep = arith.constant dense<true> : tensor<16xi1>
  // expected-error @below {{expects indices of shape [16], but got 'tensor<8xi64>'}}
  %x = attn.gather %a[%j] if %keep : !array[tensor<8xi64>], tensor<16xi1> -> tensor<16xf32>
}

attn.kernel @scatter_mask [#attn.parameter<"a", !array>] requires [] {
  %a = attn.argument "a" : !array
  %j = attn.iota : tensor<8xi64>
  %keep = arith.constant dense<true> : tensor<16xi1>
  %x = arith.constant dense<0.0> : tensor<8xf32>
  // expected-error @below {{expects a mask of shape [8], but got 'tensor<16xi1>'}}
  attn.scatter %x, %a[%j] if %keep : tensor<8xf32>, !array[tensor<8xi64>], tensor<16xi1>
}

func.func @broadcast_count(%x: tensor<4xf32>) {
  // expected-error @below {{expects one entry in `axes` for each axis of the source}}
  %y = attn.broadcast %x [0, 1] : tensor<4xf32> -> tensor<4x4xf32>
  return
}

func.func @broadcast_order(%x: tensor<4x4xf32>) {
  // expected-error @below {{expects ascending axes of the result}}
  %y = attn.broadcast %x [1, 0] : tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

func.func @broadcast_axis(%x: tensor<4xf32>) {
  // expected-error @below {{expects ascending axes of the result}}
  %y = attn.broadcast %x [2] : tensor<4xf32> -> tensor<4x4xf32>
  return
}

func.func @broadcast_size(%x: tensor<4xf32>) {
  // expected-error @below {{cannot stretch an axis of 4 to 8}}
  %y = attn.broadcast %x [1] : tensor<4xf32> -> tensor<4x8xf32>
  return
}

func.func @transpose_shape(%x: tensor<4x8xf32>) {
  // expected-error @below {{expects a result of shape [8, 4], but got 'tensor<4x8xf32>'}}
  %y = attn.transpose %x : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

func.func @reshape_count(%x: tensor<4x8xf32>) {
  // expected-error @below {{cannot turn 32 elements into 16}}
  %y = attn.reshape %x : tensor<4x8xf32> -> tensor<16xf32>
  return
}

func.func @reduce_axis(%x: tensor<4xf32>) {
  // expected-error @below {{axis 1 is not an axis of 'tensor<4xf32>'}}
  %y = attn.reduce sum %x along 1 : tensor<4xf32> -> f32
  return
}

func.func @reduce_shape(%x: tensor<4x8xf32>) {
  // expected-error @below {{expects a result of shape [4], but got 'tensor<8xf32>'}}
  %y = attn.reduce max %x along 1 : tensor<4x8xf32> -> tensor<8xf32>
  return
}

func.func @cumsum_axis(%x: tensor<4xf32>) {
  // expected-error @below {{axis -1 is not an axis of 'tensor<4xf32>'}}
  %y = attn.cumsum %x along -1 : tensor<4xf32>
  return
}

func.func @dot_depth(%a: tensor<4x8xf16>, %c: tensor<4x8xf32>) {
  // expected-error @below {{expects a right operand of shape [8, 8], but got 'tensor<4x8xf16>'}}
  %d = attn.dot %a, %a, %c : tensor<4x8xf16>, tensor<4x8xf16> -> tensor<4x8xf32>
  return
}

func.func @dot_result(%a: tensor<4x4xf16>, %c: tensor<4x8xf32>) {
  // expected-error @below {{expects a result of shape [4, 4], but got 'tensor<4x8xf32>'}}
  %d = attn.dot %a, %a, %c : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x8xf32>
  return
}

func.func @dot_elements(%a: tensor<4x4xf16>, %b: tensor<4x4xbf16>, %c: tensor<4x4xf32>) {
  // expected-error @below {{have same element type}}
  %d = attn.dot %a, %b, %c : tensor<4x4xf16>, tensor<4x4xbf16> -> tensor<4x4xf32>
  return
}

func.func @scan_without_keep(%n: i64, %all: tensor<16xi1>) {
  // expected-error @below {{expects its body to take the tile's start and `keep`}}
  attn.scan any %n to %n along 0 where {
  ^bb0(%j: tensor<16xi64>):
    attn.yield %all : tensor<16xi1>
  } do {
  ^bb0(%start: i64):
    attn.yield
  }
  return
}

func.func @scan_rank(%n: i64, %all: tensor<16xi1>) {
  // expected-error @below {{expects `keep` of rank 1, but got 'tensor<16x16xi1>'}}
  attn.scan any %n to %n along 0 where {
  ^bb0(%j: tensor<16xi64>):
    attn.yield %all : tensor<16xi1>
  } do {
  ^bb0(%start: i64, %keep: tensor<16x16xi1>):
    attn.yield
  }
  return
}

func.func @scan_axis(%n: i64, %all: tensor<16xi1>) {
  // expected-error @below {{axis 1 is not an axis of 'tensor<16xi1>'}}
  attn.scan any %n to %n along 1 where {
  ^bb0(%j: tensor<16xi64>):
    attn.yield %all : tensor<16xi1>
  } do {
  ^bb0(%start: i64, %keep: tensor<16xi1>):
    attn.yield
  }
  return
}

func.func @scan_fixed_size(%n: i64, %all: tensor<16x16xi1>) {
  %rows = attn.tile %n, %n : <32>
  // expected-error @below {{expects an attn.tile of size 16 as its fixed tile}}
  attn.scan any %n to %n along 0 fixed %rows : !attn.tile<32> where {
  ^bb0(%i: tensor<16x16xi64>, %j: tensor<16x16xi64>):
    attn.yield %all : tensor<16x16xi1>
  } do {
  ^bb0(%start: i64, %keep: tensor<16x16xi1>):
    attn.yield
  }
  return
}

func.func @scan_positions(%n: i64, %all: tensor<16xi1>) {
  // expected-error @below {{expects region arguments ('tensor<16xi64>'), but got ('i64')}}
  attn.scan any %n to %n along 0 where {
  ^bb0(%j: i64):
    attn.yield %all : tensor<16xi1>
  } do {
  ^bb0(%start: i64, %keep: tensor<16xi1>):
    attn.yield
  }
  return
}

func.func @scan_drops_carried(%n: i64, %all: tensor<16xi1>) {
  // expected-error @below {{expects its region to yield ('i64')}}
  %r = attn.scan any %n to %n along 0 carry(%n) : i64 where {
  ^bb0(%j: tensor<16xi64>):
    attn.yield %all : tensor<16xi1>
  } do {
  ^bb0(%start: i64, %keep: tensor<16xi1>, %x: i64):
    attn.yield
  }
  return
}

func.func @tile_origin(%s: tensor<16x16xf32>, %tile: !attn.tile<16>) {
  // expected-error @below {{expects its tiles to come from attn.tile}}
  %r = attn.bias %s[%tile, %tile] : tensor<16x16xf32>[<16>, <16>] {
  ^bb0(%i: tensor<16x16xi64>, %j: tensor<16x16xi64>):
    attn.yield %s : tensor<16x16xf32>
  }
  return
}

func.func @score_without_source(%s: tensor<16x16xf32>, %n: i64) {
  %tile = attn.tile %n, %n : <16>
  // expected-error @below {{expects region arguments ('tensor<16x16xf32>', 'tensor<16x16xi64>', 'tensor<16x16xi64>')}}
  %r = attn.score %s[%tile, %tile] : tensor<16x16xf32>[<16>, <16>] {
  ^bb0(%i: tensor<16x16xi64>, %j: tensor<16x16xi64>):
    attn.yield %s : tensor<16x16xf32>
  }
  return
}

func.func @before_limits(%limits: tensor<8xi64>) {
  // expected-error @below {{expects limits of shape [4], but got 'tensor<8xi64>'}}
  %keep = attn.before %limits : tensor<8xi64> -> tensor<4x8xi1>
  return
}

func.func @patch_condition(%x: tensor<4x8xf32>, %needed: tensor<8xi1>) {
  // expected-error @below {{expects a condition of shape [4], but got 'tensor<8xi1>'}}
  %y = attn.patch %x where %needed : tensor<4x8xf32>, tensor<8xi1> {
    attn.yield %x : tensor<4x8xf32>
  }
  return
}

func.func @ramp_starts(%first: tensor<8xf32>) {
  // expected-error @below {{expects starts of shape [4], but got 'tensor<8xf32>'}}
  %ramp = attn.ramp %first by 1 : tensor<8xf32> -> tensor<4x8xf32>
  return
}

func.func @random_vector(%n: i64) {
  // expected-error @below {{must be 2D tensor of 64-bit signless integer values}}
  %bits = attn.random %n, %n at %n, %n : tensor<16xi64>
  return
}

func.func @add_short_floats(%x: tensor<16xf16>, %n: i64) {
  %a = attn.scratch "a" : <["N"], f16>
  %rows = attn.tile %n, %n : <16>
  // expected-error @below {{has no atomic add for 'f16'}}
  attn.store add %x, %a[%rows] : tensor<16xf16>, <["N"], f16>[!attn.tile<16>]
  return
}

func.func @maximum_of_floats(%x: f32, %n: i64, %keep: i1) {
  %a = attn.scratch "a" : !array
  // expected-error @below {{has no atomic max for 'f32'}}
  attn.scatter max %x, %a[%n] if %keep : f32, !array[i64], i1
  return
}

func.func @deterministic_integers(%n: i64, %keep: i1) {
  %a = attn.scratch "a" : <["N"], i64>
  // expected-error @below {{has no atomic add_deterministic for 'i64'}}
  attn.scatter add_deterministic %n, %a[%n] if %keep : i64, <["N"], i64>[i64], i1
  return
}

func.func @pullback_cotangent(%dy: f16) {
  // expected-error @below {{expects an f32 cotangent}}
  %dx = attn.pullback %dy : f16 {
    attn.yield %dy : f16
  }
  return
}

func.func @pullback_input(%dy: f32, %x: tensor<8xf32>) {
  // expected-error @below {{and an input of the same type}}
  %dx = attn.pullback %dy : f32 to %x : tensor<8xf32> {
    attn.yield %dy : f32
  }
  return
}

func.func @pullback_gradient_element(%dy: f32, %c: f32, %sum: !attn.array<[1], f16>) {
  // expected-error @below {{expects an f32 array for each primal}}
  %dx = attn.pullback %dy : f32 and(%c : f32) into(%sum : !attn.array<[1], f16>) {
    attn.yield %c : f32
  }
  return
}

func.func @pullback_gradient_rank(%dy: f32, %table: !attn.array<["H", "N"], f32>, %sums: !array) {
  // expected-error @below {{expects an f32 array for each primal, with its axes}}
  %dx = attn.pullback %dy : f32 and(%table : !attn.array<["H", "N"], f32>) into(%sums : !array) {
    attn.yield %dy : f32
  }
  return
}

func.func @pullback_gradient_count(%dy: f32, %c: f32, %sums: !array) {
  // expected-error @below {{expects an f32 array for each primal}}
  %dx = attn.pullback %dy : f32 and(%c, %dy : f32, f32) into(%sums : !array) {
    attn.yield %c : f32
  }
  return
}

func.func @pullback_yield(%dy: f32, %n: i64) {
  // expected-error @below {{expects its region to yield ('f32')}}
  %dx = attn.pullback %dy : f32 {
    attn.yield %n : i64
  }
  return
}

// expected-error @below {{cannot compile for 'sm_75': the targets are sm_80, sm_86, sm_89, sm_90a, sm_100, sm_120}}
module attributes {attn.target = "sm_75"} {
}

// expected-error @below {{a target is named by a string}}
module attributes {attn.target = 80} {
}

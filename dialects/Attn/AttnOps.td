#ifndef ATTNC_ATTN_OPS
#define ATTNC_ATTN_OPS

include "dialects/Attn/AttnDialect.td"
include "dialects/Attn/AttnEnums.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferIntRangeInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Attn_Op<string mnemonic, list<Trait> traits = []> : Op<Attn_Dialect, mnemonic, traits>;

defvar InferRanges = DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>;
defvar Elements = [I1, I8, UI8, I16, I32, I64, F16, BF16, F32];
def Attn_Scalar : AnyTypeOf<Elements>;
def Attn_Tensor : StaticShapeTensorOf<Elements>;
def Attn_Data : AnyTypeOf<[Attn_Scalar, Attn_Tensor]>;
def Attn_Matrix : ConfinedType<Attn_Tensor, [HasAnyRankOfPred<[2]>], "matrix", "::mlir::RankedTensorType">;
def Attn_Integers : AnyTypeOf<[I64, StaticShapeTensorOf<[I64]>]>;
def Attn_Booleans : AnyTypeOf<[I1, StaticShapeTensorOf<[I1]>]>;
def Attn_Subscript : AnyTypeOf<[I64, Attn_TileType]>;
def Attn_UpdateOrReplace : DefaultValuedAttr<Attn_Update, "::attnc::attn::Update::Replace">;

//===----------------------------------------------------------------------===//
// Structure
//===----------------------------------------------------------------------===//

def Attn_KernelOp : Attn_Op<"kernel", [IsolatedFromAbove, Symbol, SingleBlock, NoTerminator,
                                       NoRegionArguments]> {
  let summary = "A launchable program: grids that run one after another";
  let description = [{
    `parameters` is what a caller passes, whether or not the body reads it. With
    `counts_sms`, host expressions may use the size "num_sms()".

    ```mlir
    attn.kernel @fill [#attn.parameter<"x", !attn.array<["N"], f32>>] requires [] { ... }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       TypedArrayAttrBase<Attn_ParameterAttr, "parameters">:$parameters,
                       TypedArrayAttrBase<Attn_RequirementAttr, "requirements">:$requirements,
                       UnitAttr:$counts_sms);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name $parameters `requires` $requirements attr-dict-with-keyword $region";
}

def Attn_ArgumentOp : Attn_Op<"argument", [Pure]> {
  let summary = "The value of one of the kernel's parameters";
  let arguments = (ins StrAttr:$name);
  let results = (outs AnyTypeOf<[Attn_Scalar, Attn_ArrayType]>:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Attn_ScratchOp : Attn_Op<"scratch", [Pure]> {
  let summary = "An array in the launch's workspace";
  let description = [{
    Ops with one name give one array. It starts as zeros with `zero`, and
    otherwise holds anything.

    ```mlir
    %counts = attn.scratch "scratch.0" zero : <["B"], i32>
    ```
  }];
  let arguments = (ins StrAttr:$name, UnitAttr:$zero);
  let results = (outs Attn_ArrayType:$result);
  let assemblyFormat = "$name (`zero` $zero^)? attr-dict `:` type($result)";
}

def Attn_SizeOp : Attn_Op<"size", [Pure, InferRanges]> {
  let summary = "The extent of a dimension, between 0 and 2^30";
  let arguments = (ins AnyAttr:$extent);
  let results = (outs I64:$result);
  let assemblyFormat = "$extent attr-dict";
  let hasFolder = 1;
}

def Attn_GridOp : Attn_Op<"grid", [RecursiveMemoryEffects, SingleBlock, NoTerminator,
                                   HasParent<"KernelOp">]> {
  let summary = "Runs its body once for each point of a box, in any order";
  let description = [{
    Points do not see each other's writes. They see those of earlier grids.

    ```mlir
    attn.grid(%batches, %tiles) { ^bb0(%b: i64, %t: i64): ... }
    ```
  }];
  let arguments = (ins Variadic<I64>:$extents, OptionalAttr<Attn_ScheduleAttr>:$schedule);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $extents `)` attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Attn_YieldOp : Attn_Op<"yield", [Pure, Terminator,
    ParentOneOf<["ScanOp", "BiasOp", "ScoreOp", "PatchOp", "PullbackOp"]>]> {
  let summary = "Ends a region with its values";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Attn_PrintOp : Attn_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "Prints values between pieces of text, on the evaluator only";
  let arguments = (ins StrArrayAttr:$pieces, Variadic<Attn_Data>:$values);
  let assemblyFormat = "$pieces attr-dict (`,` $values^ `:` type($values))?";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Tiles and memory
//===----------------------------------------------------------------------===//

def Attn_TileOp : Attn_Op<"tile", [Pure]> {
  let summary = "The indices from `start` on, of which those below `limit` are valid";
  let description = [{
    `start` is not negative. A tile is never a block argument, so every user can
    read the box from this op.

    ```mlir
    %rows = attn.tile %start, %m : <128>
    ```
  }];
  let arguments = (ins I64:$start, I64:$limit);
  let results = (outs Attn_TileType:$result);
  let assemblyFormat = "$start `,` $limit attr-dict `:` type($result)";
  let extraClassDeclaration = [{ int64_t getSize() { return getType().getSize(); } }];
}

def Attn_PagedOp : Attn_Op<"paged", [Pure]> {
  let summary = "An array's pages, laid end to end in the order of a table";
  let description = [{
    The result has the axes of `pages`. Along `page_axis` its extent is 1. Index p of its
    `slot_axis` stands for slot p % `size` of the page that the table names p / `size` entries
    after `origin`, along its last axis. An entry outside the table names no page.

    Only loads take the result, and it is they that read the table.
    ```mlir
    %k = attn.paged %cache by %table[%b, %zero] axes 0, 1 size 16
        : <["P", 16, 64], f16>, <["B", "W"], i32> -> <[1, ["*", "W", 16], 64], f16>
    ```
  }];
  let arguments = (ins Attn_ArrayType:$pages, Attn_ArrayType:$table, Variadic<I64>:$origin, I64Attr:$page_axis,
                       I64Attr:$slot_axis, ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<1073741824>]>:$size);
  let results = (outs Attn_ArrayType:$result);
  let assemblyFormat = [{
    $pages `by` $table `[` $origin `]` `axes` $page_axis `,` $slot_axis `size` $size attr-dict
    `:` type($pages) `,` type($table) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Attn_LoadOp : Attn_Op<"load"> {
  let summary = "Reads a box, with one axis for each tile among the subscripts";
  let description = [{
    Elements past a tile's limit or outside the array are zero.

    ```mlir
    %x = attn.load %a[%b, %rows] : <["B", "M"], f32>[i64, !attn.tile<128>] -> tensor<128xf32>
    ```
  }];
  let arguments = (ins Arg<Attn_ArrayType, "", [MemRead]>:$array, Variadic<Attn_Subscript>:$subscripts);
  let results = (outs Attn_Tensor:$result);
  let assemblyFormat = [{
    $array `[` $subscripts `]` attr-dict `:` type($array) `` `[` type($subscripts) `]` `->` type($result)
  }];
  let hasVerifier = 1;
}

def Attn_StoreOp : Attn_Op<"store"> {
  let summary = "Writes a box, except past a tile's limit or outside the array";
  let description = [{ `update` is as for `attn.scatter`. }];
  let arguments = (ins Attn_Tensor:$value, Arg<Attn_ArrayType, "", [MemWrite]>:$array,
                       Variadic<Attn_Subscript>:$subscripts, Attn_UpdateOrReplace:$update);
  let assemblyFormat = [{
    ($update^)? $value `,` $array `[` $subscripts `]` attr-dict `:` type($value) `,` type($array) `` `[` type($subscripts) `]`
  }];
  let hasVerifier = 1;
}

def Attn_GatherOp : Attn_Op<"gather"> {
  let summary = "result[p] = array[indices[p]] where mask[p] holds and that is in range, else 0";
  let description = [{
    Each index is a scalar or has the shape of the mask and the result.

    ```mlir
    %x = attn.gather %a[%h, %j] if %m : <["H", "N"], f32>[i64, tensor<8xi64>], tensor<8xi1> -> tensor<8xf32>
    ```
  }];
  let arguments = (ins Arg<Attn_ArrayType, "", [MemRead]>:$array, Attn_Booleans:$mask,
                       Variadic<Attn_Integers>:$indices);
  let results = (outs Attn_Data:$result);
  let assemblyFormat = [{
    $array `[` $indices `]` `if` $mask attr-dict `:` type($array) `` `[` type($indices) `]` `,` type($mask)
    `->` type($result)
  }];
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Attn_ScatterOp : Attn_Op<"scatter"> {
  let summary = "array[indices[p]] = value[p] where mask[p] holds and that is in range";
  let description = [{
    Of several values for one element, any one is stored. Any other `update` is
    atomic, and takes them all: `add` in any order, `add_deterministic` with a sum
    that does not depend on the order, and `max` on integers.

    ```mlir
    attn.scatter add %x, %a[%j] if %m : tensor<8xf32>, <["N"], f32>[tensor<8xi64>], tensor<8xi1>
    ```
  }];
  let arguments = (ins Attn_Data:$value, Arg<Attn_ArrayType, "", [MemWrite]>:$array,
                       Attn_Booleans:$mask, Variadic<Attn_Integers>:$indices, Attn_UpdateOrReplace:$update);
  let assemblyFormat = [{
    ($update^)? $value `,` $array `[` $indices `]` `if` $mask attr-dict `:` type($value) `,` type($array) ``
    `[` type($indices) `]` `,` type($mask)
  }];
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

//===----------------------------------------------------------------------===//
// Shapes and arithmetic
//===----------------------------------------------------------------------===//

def Attn_IotaOp : Attn_Op<"iota", [Pure, InferRanges]> {
  let summary = "result[i] = i";
  let results = (outs ConfinedType<1DTensorOf<[I64]>, [HasStaticShapePred], "vector of i64", "::mlir::RankedTensorType">:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Attn_RandomOp : Attn_Op<"random", [Pure, InferRanges]> {
  let summary = "16 random bits for each element of a matrix of any size, or of a tile of it";
  let description = [{
    The tile starts at row 16 `row` and column 16 `column`. Element (i, j) of the
    matrix comes from Philox 4x32-10, keyed by `seed`, on the counter
    (i & ~8, j & ~9, `stream`). Bit 0 of j, bit 3 of j and bit 3 of i then choose
    among its eight halves. A thread's part of an accumulator holds all eight, and
    of a transposed one, four.

    ```mlir
    %bits = attn.random %seed, %stream at %row, %column : tensor<128x64xi64>
    ```
  }];
  let arguments = (ins I64:$seed, I64:$stream, I64:$row, I64:$column);
  let results = (outs 2DTensorOf<[I64]>:$result);
  let assemblyFormat = "$seed `,` $stream `at` $row `,` $column attr-dict `:` type($result)";
}

def Attn_BroadcastOp : Attn_Op<"broadcast", [Pure, InferRanges, SameOperandsAndResultElementType]> {
  let summary = "Places the source's axes at `axes` and repeats it along the others";
  let description = [{
    `axes` ascends. A source axis of size 1 is repeated too. The source may be a scalar.

    ```mlir
    %y = attn.broadcast %x [0] : tensor<128xf32> -> tensor<128x64xf32>
    ```
  }];
  let arguments = (ins Attn_Data:$source, DenseI64ArrayAttr:$axes);
  let results = (outs Attn_Tensor:$result);
  let assemblyFormat = "$source $axes attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Attn_TransposeOp : Attn_Op<"transpose", [Pure, InferRanges, SameOperandsAndResultElementType]> {
  let summary = "result[i, j] = source[j, i]";
  let arguments = (ins Attn_Matrix:$source);
  let results = (outs Attn_Matrix:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Attn_ReshapeOp : Attn_Op<"reshape", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The same elements in row-major order, under another shape";
  let arguments = (ins Attn_Tensor:$source);
  let results = (outs Attn_Tensor:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Attn_ReduceOp : Attn_Op<"reduce", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Joins the elements along an axis, in any order";
  let description = [{
    `max` and `min` pass over NaN. A vector reduces to a scalar.

    ```mlir
    %m = attn.reduce max %s along 1 : tensor<128x64xf32> -> tensor<128xf32>
    ```
  }];
  let arguments = (ins Attn_Combiner:$combiner, StaticShapeTensorOf<[I64, F32]>:$source, I64Attr:$axis);
  let results = (outs Attn_Data:$result);
  let assemblyFormat = "$combiner $source `along` $axis attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Attn_CumsumOp : Attn_Op<"cumsum", [Pure, SameOperandsAndResultType]> {
  let summary = "result[i] = source[0] + ... + source[i] along an axis, added in any order";
  let arguments = (ins StaticShapeTensorOf<[I64, F32]>:$source, I64Attr:$axis);
  let results = (outs Attn_Tensor:$result);
  let assemblyFormat = "$source `along` $axis attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Attn_DotOp : Attn_Op<"dot", [Pure, AllTypesMatch<["accumulator", "result"]>,
                                 AllElementTypesMatch<["lhs", "rhs"]>]> {
  let summary = "result = accumulator + lhs rhs, in f32";
  let description = [{ With `tf32`, f32 operands are first rounded to 10 bits of mantissa, with ties away from zero. }];
  let arguments = (ins 2DTensorOf<[F16, BF16, F32]>:$lhs, 2DTensorOf<[F16, BF16, F32]>:$rhs,
                       2DTensorOf<[F32]>:$accumulator, UnitAttr:$tf32);
  let results = (outs 2DTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $accumulator attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
}

class Attn_DivisionOp<string mnemonic> :
    Attn_Op<mnemonic, [Pure, Elementwise, SameOperandsAndResultType, InferRanges]> {
  let arguments = (ins Attn_Integers:$lhs, Attn_Integers:$rhs);
  let results = (outs Attn_Integers:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Attn_FloorDivOp : Attn_DivisionOp<"floordiv"> {
  let summary = "Python's `//`, and 0 for a divisor of 0";
}

def Attn_ModOp : Attn_DivisionOp<"mod"> {
  let summary = "Python's `%`, and 0 for a divisor of 0";
}

//===----------------------------------------------------------------------===//
// Masks, biases and scores
//===----------------------------------------------------------------------===//

def Attn_ScanOp : Attn_Op<"scan", [RecursiveMemoryEffects, AttrSizedOperandSegments,
                                   AllTypesMatch<["inits", "results"]>]> {
  let summary = "A loop over the tiles in which a predicate keeps something";
  let description = [{
    The range from `start` to `stop` is cut into tiles along `axis` of the
    predicate; `fixed` gives the positions along its other axis, if it has two.
    The predicate receives one tensor of positions per axis, and has no writes.
    The body receives the tile's start, `keep` and the carried values. `keep` is
    the predicate, and false past either end. A tile whose `keep` is all false
    may or may not be visited.

    ```mlir
    %r = attn.scan any %zero to %n along 1 fixed %rows : <128> carry(%x) : f32
    where { ^bb0(%i: tensor<128x64xi64>, %j: tensor<128x64xi64>): ... }
    do { ^bb0(%start: i64, %keep: tensor<128x64xi1>, %y: f32): ... }
    ```
  }];
  let arguments = (ins Attn_Order:$order, I64:$start, I64:$stop, I64Attr:$axis,
                       Optional<Attn_TileType>:$fixed, Variadic<Attn_Data>:$inits);
  let results = (outs Variadic<Attn_Data>:$results);
  let regions = (region SizedRegion<1>:$predicate, SizedRegion<1>:$region);
  let assemblyFormat = [{
    $order $start `to` $stop `along` $axis (`fixed` $fixed^ `:` type($fixed))?
    (`carry` `(` $inits^ `)` `:` type($inits))? attr-dict-with-keyword `where` $predicate `do` $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Block *getBody() { return &getRegion().front(); }
    ::mlir::BlockArgument getTileStart() { return getBody()->getArgument(0); }
    ::mlir::BlockArgument getKeep() { return getBody()->getArgument(1); }
    ::mlir::Block::BlockArgListType getCarried() { return getBody()->getArguments().drop_front(2); }
    int64_t getTileSize() {
      return ::llvm::cast<::mlir::ShapedType>(getKeep().getType()).getDimSize(getAxis());
    }
  }];
}

def Attn_MaskOp : Attn_Op<"mask", [Pure, Elementwise, AllTypesMatch<["source", "other", "result"]>]> {
  let summary = "result = source where `keep` holds, else `other`";
  let arguments = (ins Attn_Tensor:$source, StaticShapeTensorOf<[I1]>:$keep, Attn_Tensor:$other);
  let results = (outs Attn_Tensor:$result);
  let assemblyFormat = "$source `,` $keep `,` $other attr-dict `:` type($source) `,` type($keep)";
}

class Attn_PositionalOp<string mnemonic> :
    Attn_Op<mnemonic, [RecursiveMemoryEffects, SingleBlock, AllTypesMatch<["source", "result"]>]> {
  let arguments = (ins 2DTensorOf<[F32]>:$source, Attn_TileType:$rows, Attn_TileType:$columns);
  let results = (outs 2DTensorOf<[F32]>:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $source `[` $rows `,` $columns `]` `:` type($source) `[` type($rows) `,` type($columns) `]`
    attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

def Attn_BiasOp : Attn_PositionalOp<"bias"> {
  let summary = "result = source + f(i, j), where the region is f on whole tiles";
}

def Attn_ScoreOp : Attn_PositionalOp<"score"> {
  let summary = "result = f(source, i, j), where the region is f on whole tiles";
}

def Attn_PullbackOp : Attn_Op<"pullback", [AttrSizedOperandSegments, SingleBlock, NoRegionArguments,
                                           AllTypesMatch<["cotangent", "result"]>]> {
  let summary = "Takes a gradient back through the function that its region computes";
  let description = [{
    `cotangent` is the gradient of what the region yields. The result is that of
    `input`, or zero if there is none. The gradient of each of `primals`, a scalar
    or an array, is added to the f32 array at the same place in `gradients`.

    ```mlir
    %ds = attn.pullback %dy : f32 to %s : f32 and(%cap : f32) into(%d_cap : !attn.array<[1], f32>) { ... }
    ```
  }];
  let arguments = (ins Attn_Data:$cotangent, Optional<Attn_Data>:$input,
                       Variadic<AnyTypeOf<[Attn_Scalar, Attn_ArrayType]>>:$primals,
                       Variadic<Attn_ArrayType>:$gradients, UnitAttr:$deterministic);
  let results = (outs Attn_Data:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $cotangent `:` type($cotangent) (`to` $input^ `:` type($input))?
    (`and` `(` $primals^ `:` type($primals) `)` `into` `(` $gradients `:` type($gradients) `)`)?
    attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

def Attn_BeforeOp : Attn_Op<"before", [Pure]> {
  let summary = "result[i, j] = j < limits[i]";
  let description = [{
    An affine comparison of positions, in the form that costs one instruction
    per element. Limits lie between 0 and the number of columns.
  }];
  let arguments = (ins 1DTensorOf<[I64]>:$limits);
  let results = (outs 2DTensorOf<[I1]>:$result);
  let assemblyFormat = "$limits attr-dict `:` type($limits) `->` type($result)";
  let hasVerifier = 1;
}

def Attn_RampOp : Attn_Op<"ramp", [Pure]> {
  let summary = "result[i, j] = first[i] + step * j";
  let description = [{
    A distance between positions, in the form that costs one instruction per element.

    ```mlir
    %d = attn.ramp %first by 1 : tensor<128xf32> -> tensor<128x64xf32>
    ```
  }];
  let arguments = (ins 1DTensorOf<[F32]>:$first, SI64Attr:$step);
  let results = (outs 2DTensorOf<[F32]>:$result);
  let assemblyFormat = "$first `by` $step attr-dict `:` type($first) `->` type($result)";
  let hasVerifier = 1;
}

def Attn_PatchOp : Attn_Op<"patch", [Pure, SingleBlock, NoRegionArguments,
                                     AllTypesMatch<["source", "result"]>]> {
  let summary = "The region's value, which equals `source` in the rows that are not `needed`";
  let description = [{
    A warp none of whose rows is needed skips the region.

    ```mlir
    %y = attn.patch %x where %moved : tensor<128x64xf32>, tensor<128xi1> { ... }
    ```
  }];
  let arguments = (ins Attn_Matrix:$source, 1DTensorOf<[I1]>:$needed);
  let results = (outs Attn_Matrix:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $source `where` $needed `:` type($source) `,` type($needed) attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

#endif // ATTNC_ATTN_OPS

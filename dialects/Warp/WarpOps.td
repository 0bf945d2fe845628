#ifndef ATTNC_WARP_OPS
#define ATTNC_WARP_OPS

include "dialects/Attn/AttnDialect.td"
include "dialects/Attn/AttnEnums.td"
include "dialects/Warp/WarpDialect.td"
include "dialects/Warp/WarpEnums.td"
include "mlir/Interfaces/InferIntRangeInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Warp_Op<string mnemonic, list<Trait> traits = []> : Op<Warp_Dialect, mnemonic, traits>;

def Warp_Tensor : ConfinedType<AnyStaticShapeTensor, [CPred<"::attnc::warp::hasLayout($_self)">],
                               "tensor with a layout that covers it", "::mlir::RankedTensorType">;

def Warp_Run : OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>;

//===----------------------------------------------------------------------===//
// Structure
//===----------------------------------------------------------------------===//

def Warp_StageOp : Warp_Op<"stage", [SingleBlock, NoTerminator, NoRegionArguments]> {
  let summary = "One launch";
  let description = [{
    The body declares shared memory and holds the roles. `items` is a host
    expression for the number of work items; a persistent block on each
    multiprocessor takes them in turn. Under a `warp_mma` schedule, each has a block.

    With `paired`, blocks come in clusters of two. It is a host expression, and if that
    is not 0 in a launch, the two make the same `multicast` copies in the same order.
  }];
  let arguments = (ins AnyAttr:$items, Attn_ScheduleAttr:$schedule, OptionalAttr<I64Attr>:$shared_bytes,
                       OptionalAttr<AnyAttr>:$paired);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$items $schedule attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The warps of a block: whole warpgroups, unless the schedule says otherwise.
    int64_t getNumWarps();
  }];
}

def Warp_RoleOp : Warp_Op<"role", [SingleBlock, NoTerminator, NoRegionArguments, HasParent<"StageOp">]> {
  let summary = "The program of some of a block's warps";
  let description = [{
    An `elected` role acts as one thread of its one warp. With `registers`, the
    warpgroups that hold the role first change to that many per thread.

    ```mlir
    warp.role "producer" first 8 warps 1 attributes {elected, registers = 24} { ... }
    ```
  }];
  let arguments = (ins StrAttr:$name, I64Attr:$first, I64Attr:$warps, UnitAttr:$elected,
                       OptionalAttr<I64Attr>:$registers);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$name `first` $first `warps` $warps attr-dict-with-keyword $region";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The arrivals that one warp of this role makes at a `warp.arrive`.
    int64_t getArrivalsPerWarp(Arrivers arrivers) {
      return getElected() || arrivers == Arrivers::EachWarp ? 1 : kWarpLanes;
    }
  }];
}

def Warp_AgreedOp : Warp_Op<"agreed", [AllTypesMatch<["value", "result"]>,
    DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>]> {
  let summary = "Marks a count that every role computes alike";
  let description = [{
    The n-th `agreed` with one id gives the same value in all roles. The barrier
    checker replaces it by small values.
  }];
  let arguments = (ins I64Attr:$id, AnyTypeOf<[I1, I64]>:$value);
  let results = (outs AnyTypeOf<[I1, I64]>:$result);
  let assemblyFormat = "$id `,` $value attr-dict `:` type($value)";
}

def Warp_NextItemOp : Warp_Op<"next_item"> {
  let summary = "The number of this block's next work item, after `previous` or else its first";
  let description = [{
    Under a `balance` schedule the items after the first come from an atomic counter.
  }];
  let arguments = (ins Optional<I64>:$previous);
  let results = (outs I64:$result);
  let assemblyFormat = "(`after` $previous^)? attr-dict";
}

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

def Warp_AllocOp : Warp_Op<"alloc", [HasParent<"StageOp">]> {
  let summary = "`count` buffers in a row; the result is the first";
  let description = [{ All `scratch` allocations of a stage share their bytes, and so do all `staging` ones. }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$count, UnitAttr:$scratch,
                       OptionalAttr<I64Attr>:$offset, UnitAttr:$staging);
  let results = (outs Warp_BufferType:$result);
  let assemblyFormat = "$count attr-dict `:` type($result)";
}

def Warp_NthOp : Warp_Op<"nth", [Pure, AllTypesMatch<["first", "result"]>]> {
  let summary = "One of the buffers of an allocation";
  let arguments = (ins Warp_BufferType:$first, I32:$index);
  let results = (outs Warp_BufferType:$result);
  let assemblyFormat = "$first `[` $index `]` attr-dict `:` type($first)";
}

def Warp_WriteOp : Warp_Op<"write"> {
  let summary = "Stores a tensor to a buffer";
  let description = [{
    A swizzled buffer is zero up to the next multiple of 16 rows and columns, and
    wgmma may read it after the next `warp.sync`.
  }];
  let arguments = (ins Warp_Tensor:$value, Warp_BufferType:$buffer);
  let assemblyFormat = "$value `,` $buffer attr-dict `:` type($value) `,` type($buffer)";
  let hasVerifier = 1;
}

def Warp_ReadOp : Warp_Op<"read"> {
  let summary = "Loads a tensor from a buffer; an unswizzled one may be read under any shape";
  let arguments = (ins Warp_BufferType:$buffer, UnitAttr:$transposed);
  let results = (outs Warp_Tensor:$result);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer) `->` type($result)";
  let hasVerifier = 1;
}

def Warp_SendOp : Warp_Op<"send"> {
  let summary = "Stores words to a buffer, from an elected role";
  let arguments = (ins Warp_BufferType:$buffer, Variadic<I32>:$words);
  let assemblyFormat = "$buffer `,` $words attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def Warp_ReceiveOp : Warp_Op<"receive"> {
  let summary = "Loads the words that were sent";
  let arguments = (ins Warp_BufferType:$buffer);
  let results = (outs Variadic<I32>:$words);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer) `->` type($words)";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

def Warp_RingOp : Warp_Op<"ring", [HasParent<"StageOp">]> {
  let summary = "Declares a ring";
  let description = [{
    Each warp that fills it takes a `turn`, then `acquire`s, fills and `commit`s it.
    Each one that reads takes a `turn`, then `await`s, reads and `release`s it.
  }];
  let results = (outs Warp_RingType:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Warp_TurnOp : Warp_Op<"turn"> {
  let summary = "This role's next position in a ring, counted over two laps";
  let arguments = (ins Warp_RingType:$ring);
  let results = (outs I32:$position);
  let assemblyFormat = "$ring attr-dict `:` type($ring)";
}

class Warp_PositionOp<string mnemonic, string text, list<Trait> traits = []> : Warp_Op<mnemonic, traits> {
  let summary = text;
  let arguments = (ins Warp_RingType:$ring, I32:$position);
  let assemblyFormat = "$ring `[` $position `]` attr-dict `:` type($ring)";
}

def Warp_SlotOp : Warp_PositionOp<"slot", "The buffer at a position", [Pure,
    TypesMatchWith<"the ring's buffer", "ring", "result", "::llvm::cast<RingType>($_self).getBuffer()">]> {
  let results = (outs Warp_BufferType:$result);
}
def Warp_AcquireOp : Warp_PositionOp<"acquire", "Waits until a position's buffer is free">;
def Warp_CommitOp : Warp_PositionOp<"commit", "Hands a buffer over, once the copies into it have landed">;
def Warp_AwaitOp : Warp_PositionOp<"await", "Waits until a position's buffer is full">;
def Warp_ReleaseOp : Warp_PositionOp<"release", "Gives a buffer back">;

//===----------------------------------------------------------------------===//
// Barriers
//===----------------------------------------------------------------------===//

def Warp_BarriersOp : Warp_Op<"barriers", [HasParent<"StageOp">]> {
  let summary = "`count` mbarriers, whose phases each complete after `arrivals` arrivals";
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$count, ConfinedAttr<I64Attr, [IntPositive]>:$arrivals,
                       OptionalAttr<I64Attr>:$offset);
  let results = (outs Warp_BarriersType:$result);
  let assemblyFormat = "$count `arrivals` $arrivals attr-dict";
}

def Warp_ArriveOp : Warp_Op<"arrive"> {
  let summary = "Arrives on an mbarrier, and makes its phase wait for `bytes` of copies too";
  let description = [{
    With `fenced`, the warp's earlier reads of shared memory come before any TMA copy that the arrival allows.

    With `multicast` it arrives twice: in its own block, and in the other one of its pair, or again in its own if the launch
    is not `paired`.
  }];
  let arguments = (ins Warp_Arrivers:$arrivers, Warp_BarriersType:$barriers, I32:$index,
                       DefaultValuedAttr<I64Attr, "0">:$bytes, UnitAttr:$fenced, UnitAttr:$multicast);
  let assemblyFormat = "$arrivers $barriers `[` $index `]` attr-dict";
  let hasVerifier = 1;
}

def Warp_WaitOp : Warp_Op<"wait"> {
  let summary = "Waits until an mbarrier's current phase does not have this parity";
  let arguments = (ins Warp_BarriersType:$barriers, I32:$index, I32:$parity);
  let assemblyFormat = "$barriers `[` $index `]` `parity` $parity attr-dict";
}

def Warp_CursorOp : Warp_Op<"cursor", [HasParent<"StageOp">]> {
  let summary = "A counter from 0 that wraps at `period`";
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$period);
  let results = (outs Warp_CursorType:$result);
  let assemblyFormat = "$period attr-dict";
}

def Warp_AdvanceOp : Warp_Op<"advance"> {
  let summary = "Gives a cursor's value, and steps it";
  let arguments = (ins Warp_CursorType:$cursor);
  let results = (outs I32:$result);
  let assemblyFormat = "$cursor attr-dict";
}

def Warp_SyncOp : Warp_Op<"sync"> {
  let summary = "Waits for all the warps of this role";
  let assemblyFormat = "attr-dict";
}

def Warp_TakeBatonOp : Warp_Op<"take_baton"> {
  let summary = "Waits for the baton, which goes round this role's warpgroups";
  let assemblyFormat = "attr-dict";
}

def Warp_PassBatonOp : Warp_Op<"pass_baton"> {
  let summary = "Hands the baton to the next warpgroup";
  let description = [{ With `initial`, only the last warpgroup does, which lets the first one start. }];
  let arguments = (ins UnitAttr:$initial);
  let assemblyFormat = "(`initial` $initial^)? attr-dict";
}

//===----------------------------------------------------------------------===//
// Asynchronous copies
//===----------------------------------------------------------------------===//

def Warp_CopyInOp : Warp_Op<"copy_in", [AttrSizedOperandSegments]> {
  let summary = "Starts a TMA copy of a box into a buffer";
  let description = [{
    The box starts at `origin`, and spans `row_axis` and the array's last axis.
    Outside the array, and from row `limit` on, it is zero. Once rings are
    lowered, the copy counts its bytes on `barriers[index]`. An unswizzled buffer
    takes one row, of an array that TMA can describe unless it is empty.

    It stands in an elected role that starts a warpgroup. If TMA cannot describe
    the array at launch, the warpgroup's warps that have no role make the copy. An
    `optional` copy is then left to its readers' `warp.fill`.

    A paged array is copied in runs of `run` rows, each of which lies on one page.

    In a `paired` launch, each block issues a share of a `multicast` copy, and both receive all of it.
  }];
  let arguments = (ins Attn_ArrayType:$array, Variadic<I64>:$origin, Optional<I64>:$limit, I64Attr:$row_axis,
                       DenseI64ArrayAttr:$box, Warp_BufferType:$buffer, Optional<Warp_BarriersType>:$barriers,
                       Optional<I32>:$index, UnitAttr:$optional, Warp_Run:$run, UnitAttr:$multicast);
  let assemblyFormat = [{
    $array `[` $origin `]` `box` $box `rows` $row_axis (`below` $limit^)? `to` $buffer
    (`on` $barriers^ `[` $index `]`)? attr-dict `:` type($array) `,` type($buffer)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getBytes() { return getBox()[0] * getBox()[1] * getBuffer().getType().getElementBytes(); }
  }];
}

def Warp_WarmOp : Warp_Op<"warm", [AttrSizedOperandSegments]> {
  let summary = "Asks L2 for the box that a later `warp.copy_in` will bring to this buffer";
  let arguments = (ins Attn_ArrayType:$array, Variadic<I64>:$origin, Optional<I64>:$limit, I64Attr:$row_axis,
                       DenseI64ArrayAttr:$box, Warp_BufferType:$buffer);
  let assemblyFormat = [{
    $array `[` $origin `]` `box` $box `rows` $row_axis (`below` $limit^)? `for` $buffer attr-dict
    `:` type($array) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

def Warp_FillOp : Warp_Op<"fill", [AttrSizedOperandSegments]> {
  let summary = "Stands in for an optional `warp.copy_in`, if TMA cannot describe the array";
  let description = [{
    Each warp copies the rows that it holds in accumulator layout, or the columns
    that it reads `transposed`, and no other warp may read them.
  }];
  let arguments = (ins Attn_ArrayType:$array, Variadic<I64>:$origin, Optional<I64>:$limit, I64Attr:$row_axis,
                       Warp_BufferType:$buffer, UnitAttr:$transposed);
  let assemblyFormat = [{
    $array `[` $origin `]` `rows` $row_axis (`below` $limit^)? `to` $buffer attr-dict `:` type($array) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

def Warp_CopyOutOp : Warp_Op<"copy_out", [AttrSizedOperandSegments]> {
  let summary = "Stores a tensor in accumulator layout to a box, by TMA";
  let description = [{
    Each warp sends its 16 rows through its own buffer of the allocation
    `staging`, with no barrier. The box is as for `warp.copy_in`. With `add`,
    f32 values are added atomically. Those may be `transposed`, and a warp's rows
    are then 16 columns of the box.
  }];
  let arguments = (ins Warp_Tensor:$value, Attn_ArrayType:$array, Variadic<I64>:$origin, Optional<I64>:$limit,
                       I64Attr:$row_axis, Warp_BufferType:$staging, UnitAttr:$add, UnitAttr:$transposed);
  let assemblyFormat = [{
    $value `,` $array `[` $origin `]` `rows` $row_axis (`below` $limit^)? `through` $staging attr-dict
    `:` type($value) `,` type($array) `,` type($staging)
  }];
  let hasVerifier = 1;
}

def Warp_DrainOp : Warp_Op<"drain", [AttrSizedOperandSegments]> {
  let summary = "Adds a buffer of f32 to a box, by TMA, and waits until the buffer has been read";
  let description = [{
    It stands in an elected role. The box is as for `warp.copy_in`. Those who wrote
    the buffer need no proxy fence.
  }];
  let arguments = (ins Warp_BufferType:$buffer, Attn_ArrayType:$array, Variadic<I64>:$origin, Optional<I64>:$limit,
                       I64Attr:$row_axis, DenseI64ArrayAttr:$box);
  let assemblyFormat = [{
    $buffer `,` $array `[` $origin `]` `box` $box `rows` $row_axis (`below` $limit^)? attr-dict
    `:` type($buffer) `,` type($array)
  }];
  let hasVerifier = 1;
}

def Warp_FetchOp : Warp_Op<"fetch", [AttrSizedOperandSegments]> {
  let summary = "Starts a copy of a box into a buffer, by cp.async in all of a role's threads";
  let description = [{
    The box has the buffer's shape, and is otherwise as for `warp.copy_in`. If
    `wanted` is false nothing is copied, but the op still counts for `warp.land`.
    An array whose rows are not contiguous and aligned is copied at once.

    ```mlir
    warp.fetch %k[%h, %start, %zero] rows 1 to %buffer if %more : <["H", "N", 64], f16>, <[64, 64], f16, swizzle 128>
    ```
  }];
  let arguments = (ins Attn_ArrayType:$array, Variadic<I64>:$origin, Optional<I64>:$limit, I64Attr:$row_axis,
                       Warp_BufferType:$buffer, Optional<I1>:$wanted, Warp_Run:$run);
  let assemblyFormat = [{
    $array `[` $origin `]` `rows` $row_axis (`below` $limit^)? `to` $buffer (`if` $wanted^)? attr-dict
    `:` type($array) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

def Warp_LandOp : Warp_Op<"land"> {
  let summary = "Waits until a thread's part of all but the last `pending` fetches has arrived";
  let description = [{ The other threads' parts may be read after the next `warp.sync`. }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$pending);
  let assemblyFormat = "$pending attr-dict";
}

def Warp_PutOp : Warp_Op<"put", [AttrSizedOperandSegments]> {
  let summary = "Stores the accumulator of mma.sync to a box, straight from its registers";
  let description = [{ The box, `add` and `transposed` are as for `warp.copy_out`. }];
  let arguments = (ins Warp_Tensor:$value, Attn_ArrayType:$array, Variadic<I64>:$origin, Optional<I64>:$limit,
                       I64Attr:$row_axis, UnitAttr:$add, UnitAttr:$transposed);
  let assemblyFormat = [{
    $value `,` $array `[` $origin `]` `rows` $row_axis (`below` $limit^)? attr-dict `:` type($value) `,` type($array)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Computation
//===----------------------------------------------------------------------===//

def Warp_MmaOp : Warp_Op<"mma"> {
  let summary = "result = accumulator + lhs rhs, by wgmma or `by_warp` by mma.sync, summed over `depth`";
  let description = [{
    `lhs` is in registers or in a buffer. So is `rhs` for mma.sync, but for wgmma it
    is in a buffer. A buffer may hold its operand transposed. Without an accumulator the sum starts from zero.

    An `async` op only starts the work. Until a `warp.retire` covers it, its
    buffers are in use, and its result may only be another one's accumulator.

    Only a `by_warp` op takes f32, and it is never `async`. It adds three TF32
    products, or one with `tf32`. With `few_terms`, the operands are zero from term 8 on.
  }];
  let arguments = (ins AnyTypeOf<[Warp_Tensor, Warp_BufferType]>:$lhs, AnyTypeOf<[Warp_Tensor, Warp_BufferType]>:$rhs,
                       Optional<Warp_Tensor>:$accumulator, ConfinedAttr<I64Attr, [IntPositive]>:$depth,
                       UnitAttr:$transpose_lhs, UnitAttr:$transpose_rhs, UnitAttr:$async, UnitAttr:$by_warp,
                       UnitAttr:$tf32, UnitAttr:$few_terms);
  let results = (outs Warp_Tensor:$result);
  let assemblyFormat = [{
    (`async` $async^)? $lhs `,` $rhs (`plus` $accumulator^ `:` type($accumulator))? `depth` $depth attr-dict
    `:` type($lhs) `,` custom<Operand>(type($rhs)) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{ ::mlir::Type getElementType(); }];
}

def Warp_RetireOp : Warp_Op<"retire", [AllTypesMatch<["values", "results"]>]> {
  let summary = "Waits until at most `pending` async mma ops are unfinished";
  let description = [{ They finish in order. The results are `values`, now safe to use. }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$pending, Variadic<Warp_Tensor>:$values);
  let results = (outs Variadic<Warp_Tensor>:$results);
  let assemblyFormat = "$pending (`,` $values^ `:` type($values))? attr-dict";
}

def Warp_ShuffleOp : Warp_Op<"shuffle", [Pure, SameOperandsAndResultShape, SameOperandsAndResultElementType,
    DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>]> {
  let summary = "The same vector in another layout, by shuffles";
  let description = [{ Each warp holds the whole source, with element n in lane n % 32. }];
  let arguments = (ins Warp_Tensor:$source);
  let results = (outs Warp_Tensor:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Warp_AnyOp : Warp_Op<"any", [Pure]> {
  let summary = "Whether any of the elements that a warp holds is true";
  let description = [{ Warps may differ, so a branch on the result must not synchronise them. }];
  let arguments = (ins Warp_Tensor:$source);
  let results = (outs I1:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Warp_FoldOp : Warp_Op<"fold", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Reduces along an axis as far as one thread or one warp can";
  let description = [{ The axis keeps one element for each thread or warp that had a part of it. }];
  let arguments = (ins Attn_Combiner:$combiner, Warp_Tensor:$source, I64Attr:$axis, Warp_Within:$within);
  let results = (outs Warp_Tensor:$result);
  let assemblyFormat = [{
    $combiner $source `along` $axis `within` $within attr-dict `:` type($source) `->` type($result)
  }];
  let builders = [OpBuilder<(ins "::attnc::attn::Combiner":$combiner, "::mlir::Value":$source, "int":$axis,
                                 "Within":$within)>];
  let hasVerifier = 1;
}

#endif // ATTNC_WARP_OPS

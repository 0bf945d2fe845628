#ifndef ATTNC_ATTN_DIALECT
#define ATTNC_ATTN_DIALECT

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Attn_Dialect : Dialect {
  let name = "attn";
  let cppNamespace = "::attnc::attn";
  let summary = "Tile programs with masks, biases and scans";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasCanonicalizer = 1;
  let hasOperationAttrVerify = 1;
}

def Attn_ArrayType : TypeDef<Attn_Dialect, "Array"> {
  let mnemonic = "array";
  let summary = "strided array in global memory";
  let description = [{
    Each dimension is a host expression: an integer, the name of a run-time size,
    or `[operator, operands...]`. `["|1", d]` also accepts a dimension of 1, and
    reads it as `d` copies. Strides are known only at run time.

    ```mlir
    !attn.array<["B", ["|1", "H"], "M", 128], bf16>
    ```
  }];
  let parameters = (ins "::mlir::ArrayAttr":$dims, "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $dims `,` $elementType `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    unsigned getRank() const { return getDims().size(); }
    /// The expression for the number of valid indices along an axis.
    ::mlir::Attribute getExtent(unsigned axis) const;
    std::optional<int64_t> getStaticExtent(unsigned axis) const;
  }];
}

def Attn_TileType : TypeDef<Attn_Dialect, "Tile"> {
  let mnemonic = "tile";
  let summary = "run of consecutive indices";
  let parameters = (ins "int64_t":$size);
  let assemblyFormat = "`<` $size `>`";
  let genVerifyDecl = 1;
}

def Attn_ParameterAttr : AttrDef<Attn_Dialect, "Parameter"> {
  let mnemonic = "parameter";
  let summary = "a run-time argument of a kernel, and its default";
  let parameters = (ins "::mlir::StringAttr":$name, "::mlir::TypeAttr":$declaredType,
                        OptionalParameter<"::mlir::Attribute">:$fallback);
  let assemblyFormat = "`<` $name `,` $declaredType (`=` $fallback^)? `>`";
}

def Attn_RequirementAttr : AttrDef<Attn_Dialect, "Requirement"> {
  let mnemonic = "requirement";
  let summary = "a host expression that a launch must make true";
  let parameters = (ins "::mlir::Attribute":$condition, "::mlir::StringAttr":$message);
  let assemblyFormat = "`<` $condition `,` $message `>`";
}

def Attn_ScheduleAttr : AttrDef<Attn_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "the planner's decisions for one grid";
  let description = [{
    - `warpgroups`: consumer warpgroups, which share the rows of every dot.
    - `stages`: buffers in the ring of each load in an innermost loop.
    - `outer`: buffers in the ring of each other load.
    - `resident`: keep loop-invariant left operands in registers.
    - `overlap`: run a loop's last dots under the next iteration's arithmetic.
    - `pingpong`: warpgroups take turns to issue their dots.
    - `staging`: panels of shared memory through which each warp stores a tile.
    - `balance`: hand out work by an atomic counter, not by a fixed stride.
    - `shallow`: how many of the rings in loops have one buffer fewer than `stages`.
    - `stream`: give rings also to the large matrices, and the vectors of scratch, that are loaded for arithmetic.
    - `lean`: the producer keeps 24 registers and not 40, which gives two consumer warpgroups 8 more.
    - `warp_mma`: dots are mma.sync, and the warps that run them also load their operands, by cp.async. Each point
      has a block of its own. `outer`, `overlap`, `pingpong`, `staging`, `balance`, `lean`, `sender`, `preload` and
      `multicast` then have no effect.
    - `warps`: under `warp_mma`, a block has only this many of its warpgroup's warps. 0 means all.
    - `guess`: exponentials do not wait for a maximum that rarely moves, and are computed again if it does.
    - `section`: how many indices of the grid's outer axes take their points in turns. 0 leaves that to the sizes.
    - `sender`: a warp of its own adds to memory the matrices that a loop of dots hands it through a ring.
    - `preload`: as `stream`, for the large matrices that a grid with dots loads before its loops.
    - `multicast`: without `balance`, clusters of two blocks take neighbouring points, and load once what both need.
  }];
  let parameters = (ins "int":$warpgroups, "int":$stages, "int":$outer, "bool":$resident, "bool":$overlap,
                        "bool":$pingpong, "int":$staging, "bool":$balance,
                        DefaultValuedParameter<"int", "0">:$shallow,
                        DefaultValuedParameter<"bool", "false">:$stream,
                        DefaultValuedParameter<"bool", "false">:$lean,
                        DefaultValuedParameter<"bool", "false">:$warp_mma,
                        DefaultValuedParameter<"int", "0">:$warps,
                        DefaultValuedParameter<"bool", "false">:$guess,
                        DefaultValuedParameter<"int", "0">:$section,
                        DefaultValuedParameter<"bool", "false">:$sender,
                        DefaultValuedParameter<"bool", "false">:$preload,
                        DefaultValuedParameter<"bool", "false">:$multicast);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

#endif // ATTNC_ATTN_DIALECT

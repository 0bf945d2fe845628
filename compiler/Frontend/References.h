//===- References.h - Subscripts, views, loads and stores -----------------===//

#ifndef ATTNC_COMPILER_FRONTEND_REFERENCES_H
#define ATTNC_COMPILER_FRONTEND_REFERENCES_H

#include "compiler/Frontend/Emitter.h"

namespace attnc::frontend {

/// The whole of an array, whose extents are given.
Reference referTo(TypedValue<attn::ArrayType> array, ArrayRef<Value> extents);

/// Applies indices, tiles and slices to the open axes, in order.
Reference subscript(Emitter &emit, Reference reference, ArrayRef<Object> indices);

/// The pages that `table` lists, end to end and cut at `length`, which may be None. They run along the first two open
/// axes of `pages`.
Reference joinPages(Emitter &emit, Reference pages, const Reference &table, const Object &length);

/// Whether every axis has been given an index or a tensor of indices.
bool isElement(const Reference &reference);

/// The sizes of the axes that have not been indexed away.
Tuple getSizes(const Reference &reference);

/// `mask` may be null. Where it is false, or out of range, the result is zero.
Value emitLoad(Emitter &emit, const Reference &reference, Value mask = {});
void emitStore(Emitter &emit, const Reference &reference, const Object &value, Value mask = {},
               attn::Update update = attn::Update::Replace);

} // namespace attnc::frontend

#endif // ATTNC_COMPILER_FRONTEND_REFERENCES_H

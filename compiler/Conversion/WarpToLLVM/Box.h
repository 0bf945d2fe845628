//===- Box.h - The part of an array that one copy moves ---------*- C++ -*-===//

#ifndef ATTNC_COMPILER_CONVERSION_WARPTOLLVM_BOX_H
#define ATTNC_COMPILER_CONVERSION_WARPTOLLVM_BOX_H

#include "compiler/Conversion/WarpToLLVM/Thread.h"

namespace attnc::lowering {

/// A matrix in global memory: its address, its strides in elements, and how many rows and columns are inside its array.
struct Window {
  Int address, rowStride, columnStride, rows, columns;

  Int at(const Int &row, const Int &column, int64_t elementBytes) const {
    return address + (row.to(64) * rowStride + column.to(64) * columnStride) * elementBytes;
  }
};

/// `indices` are those of a box, and `rows` its valid rows.
Window getWindow(Thread &thread, Value array, size_t rowAxis, ArrayRef<Int> indices, const Int &rows);

/// The offset of an element within a swizzled buffer of `height` rows.
Int getSwizzledOffset(warp::BufferType like, const Int &height, const Int &row, const Int &column);

class Box {
public:
  /// The `rows` rows that start `skipped` rows after the origin of an op that copies. In a paged array, they
  /// must lie on one page. A `span` promises that the whole warp is here, and that no lane's page comes before lane
  /// 0's, or that many after it.
  template <typename Op>
  Box(Thread &thread, Op op, warp::BufferType buffer, int64_t rows, const Int &skipped, int64_t span = 0)
      : thread(thread), array(op.getArray()), buffer(buffer), rowAxis(op.getRowAxis()), rows(rows),
        limit(op.getLimit()) {
    locate(op.getOrigin(), skipped, span);
  }

  Value getMap() const;
  /// Of the panel that starts at `column`, innermost first.
  Registers getCoordinates(int64_t column) const;
  /// Before the limit and the end of the array.
  Int countRows() const;

  /// In i32. One that is out of range is at least 2^30.
  SmallVector<Int> indices;

private:
  void locate(ValueRange origin, const Int &skipped, int64_t span);
  void findPage(attn::PagedOp paged, int64_t span);

  Thread &thread;
  Value array;
  warp::BufferType buffer;
  size_t rowAxis;
  int64_t rows;
  Value limit;
  /// What `countRows` gives, once a page has been found.
  Value rowsOnPage;
};

} // namespace attnc::lowering

#endif // ATTNC_COMPILER_CONVERSION_WARPTOLLVM_BOX_H

//===- Puts.cpp - Stores from an accumulator's registers ------------------===//

#include "compiler/Conversion/WarpToLLVM/Box.h"

using namespace attnc;
using namespace attnc::lowering;
using namespace attnc::warp;

namespace {
/// This thread's first element of a box, and how far the box reaches from there.
struct Corner {
  Corner(const Window &box, const Int &row, const Int &column, int64_t bytes)
      : window{box.at(row, column, bytes), box.rowStride, box.columnStride, box.rows - row, box.columns - column},
        bytes(bytes) {}

  Int locate(const Coordinate &at) const {
    return window.address + window.rowStride * (at[0] * bytes) + window.columnStride * (at[1] * bytes);
  }
  Int holds(const Coordinate &at) const { return (window.rows > at[0]) & (window.columns > at[1]); }

  Window window;
  int64_t bytes;
};

/// What pads the value is outside the array.
class Put {
public:
  Put(Thread &thread, PutOp op)
      : thread(thread), op(op), type(op.getValue().getType()),
        layout(op.getTransposed() ? getLayout(type).transpose() : getLayout(type)), window(findWindow()),
        first(thread.isFirstHolder(layout)) {}

  void emit() {
    // ptxas gives each predicated addition a branch of its own.
    if (op.getAdd())
      return thread.when((window.rows >= layout.getExtent(0)) & (window.columns >= layout.getExtent(1)) & first,
                         [&] { emitElements(/*inside=*/true); }, [&] { emitElements(/*inside=*/false); });
    thread.when(thread.isDescribable(op.getArray()), [&] { emitRuns(); }, [&] { emitElements(/*inside=*/false); });
  }

private:
  Window findWindow() {
    Box box(thread, op, BufferType(), layout.getExtent(0), thread.constant(0));
    return getWindow(thread, op.getArray(), op.getRowAxis(), box.indices, box.countRows());
  }

  void emitElements(bool inside) {
    Corner corner(window, thread.getCoordinate(layout, 0), thread.getCoordinate(layout, 1),
                  getElementBytes(type.getElementType()));
    for (auto [index, value] : llvm::enumerate(thread.getElements(op.getValue()))) {
      Coordinate at = layout.apply(Level::Register, static_cast<int64_t>(index));
      Value wanted = inside ? thread.constant(1, 1) : corner.holds(at) & first;
      if (op.getAdd())
        thread.assemble("@$2 red.relaxed.gpu.global.add.f32 [$0], $1;", {}, {corner.locate(at), value, wanted});
      else
        emitStore(thread, "global", corner.locate(at), value, wanted);
    }
  }

  /// Each lane stores 8 bytes, so that 4 fill a sector. For 16-bit floats, neighbours first swap a pair: the even lane
  /// then has 4 columns of a block's left half, and the odd one 4 of its right half.
  void emitRuns() {
    bool packed = isPacked(type);
    Int odd = thread.integer(thread.lane) % 2;
    Int isOdd = odd.differs(0);
    Window rows = window;
    rows.columnStride = thread.constant(1, 64);
    Corner corner(rows, thread.getCoordinate(layout, 0), thread.getCoordinate(layout, 1) + odd * (packed ? 6 : 0),
                  getElementBytes(type.getElementType()));
    Registers words = thread.getRegisters(op.getValue());
    for (int64_t element = 0; element < layout.getSize(Level::Register); element += 2) {
      Coordinate at = layout.apply(Level::Register, element);
      Registers run;
      if (!packed) {
        run = {words[element], words[element + 1]};
      } else if (at[1] % kMmaDepth == 0) {
        Int left = thread.integer(words[element / 2]);
        Int right = thread.integer(words[element / 2 + 2]);
        Int got = thread.integer(thread.shuffle(NVVM::ShflKind::bfly, isOdd.select(left, right), thread.constant(1)));
        run = {isOdd.select(got, left), isOdd.select(right, got)};
      } else {
        continue;
      }
      thread.assemble("@$3 st.global.v2.b32 [$0], {$1, $2};", {},
                      {corner.locate(at), run[0], run[1], corner.holds(at) & first});
    }
  }

  Thread &thread;
  PutOp op;
  RankedTensorType type;
  /// With the axes of the array.
  Layout layout;
  Window window;
  Int first;
};
} // namespace

bool lowering::emitPut(Thread &thread, Operation *op) {
  if (auto put = dyn_cast<PutOp>(op))
    Put(thread, put).emit();
  return isa<PutOp>(op);
}

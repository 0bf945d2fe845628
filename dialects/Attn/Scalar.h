//===- Scalar.h - Writing arithmetic as formulas --------------------------===//

#ifndef ATTNC_DIALECTS_ATTN_SCALAR_H
#define ATTNC_DIALECTS_ATTN_SCALAR_H

#include "dialects/Attn/AttnOps.h"

namespace attnc {

/// A constant of a scalar or tensor type.
Value createInteger(OpBuilder &builder, Location loc, Type type, int64_t value);
Value createFloat(OpBuilder &builder, Location loc, Type type, double value);

/// A scratch array whose name no other in `kernel` has. `dims` are host expressions.
Value createScratch(OpBuilder &builder, Location loc, attn::KernelOp kernel, ArrayRef<Attribute> dims, Type element,
                    bool zero = false);

/// Broadcasts `source` to `shape`, with its axes at `axes`.
Value createBroadcast(OpBuilder &builder, Location loc, Value source, ArrayRef<int64_t> shape,
                      ArrayRef<int64_t> axes = {});

Value createReduce(OpBuilder &builder, Location loc, attn::Combiner combiner, Value source, int64_t axis);

/// The vector start, start + 1, ... of `size` elements.
Value createPositions(OpBuilder &builder, Location loc, Value start, int64_t size);

/// The vector of a tile's indices.
Value createPositions(OpBuilder &builder, Location loc, attn::TileOp tile);

/// Replaces the n-th tile among `subscripts` by its positions along `axes[n]` of `mask`.
/// Gives `mask`, made false past each tile's limit.
Value expandTiles(OpBuilder &builder, Location loc, MutableArrayRef<Value> subscripts, ArrayRef<int64_t> axes,
                  Value mask);

/// Turns the indices of a gather or scatter on a paged array into indices of its pages, and gives those pages. An
/// element that is on no page gets the page -1. Any other array is given back as it is.
Value resolvePages(OpBuilder &builder, Location loc, Value array, MutableArrayRef<Value> indices);

/// Replaces a load by a gather, or a store by a scatter.
void expandLoad(attn::LoadOp load);
void expandStore(attn::StoreOp store);

/// An empty grid, with the builder left in its body.
attn::GridOp createGrid(OpBuilder &builder, Location loc, ValueRange extents);

/// An integer or boolean value, scalar or tensor, whose operators build folded
/// signed `arith` ops at the builder's insertion point.
class Int {
public:
  /// The right operand of an operator: a value, or a constant of the left's type.
  class Operand {
  public:
    Operand(const Int &value) : value(value) {}
    Operand(Value value) : value(value) {}
    Operand(int64_t constant) : constant(constant) {}
    Operand(int constant) : constant(constant) {}
    Value get(const Int &like) const { return value ? value : like.constant(constant).value; }

  private:
    Value value;
    int64_t constant = 0;
  };

  Int(OpBuilder &builder, Location loc, Value value) : builder(&builder), loc(loc), value(value) {}
  Int(OpBuilder &builder, Location loc, int64_t constant, unsigned width = 64)
      : Int(builder, loc, createInteger(builder, loc, builder.getIntegerType(width), constant)) {}

  operator Value() const { return value; }
  Int constant(int64_t number) const { return with(createInteger(*builder, loc, value.getType(), number)); }
  Int with(Value other) const { return {*builder, loc, other}; }

  template <typename Op> Int apply(Operand rhs) const {
    return with(builder->createOrFold<Op>(loc, value, rhs.get(*this)));
  }
  Int compare(arith::CmpIPredicate predicate, Operand rhs) const {
    return with(builder->createOrFold<arith::CmpIOp>(loc, predicate, value, rhs.get(*this)));
  }

  Int operator+(Operand rhs) const { return apply<arith::AddIOp>(rhs); }
  Int operator-(Operand rhs) const { return apply<arith::SubIOp>(rhs); }
  Int operator*(Operand rhs) const { return apply<arith::MulIOp>(rhs); }
  Int operator&(Operand rhs) const { return apply<arith::AndIOp>(rhs); }
  Int operator|(Operand rhs) const { return apply<arith::OrIOp>(rhs); }
  Int operator^(Operand rhs) const { return apply<arith::XOrIOp>(rhs); }
  Int operator<<(Operand rhs) const { return apply<arith::ShLIOp>(rhs); }
  /// `>>`, `/` and `%` are for values that are not negative.
  Int operator>>(Operand rhs) const { return apply<arith::ShRUIOp>(rhs); }
  Int operator/(Operand rhs) const { return apply<arith::DivUIOp>(rhs); }
  Int operator%(Operand rhs) const { return apply<arith::RemUIOp>(rhs); }
  Int operator-() const { return constant(0) - *this; }
  Int operator~() const { return *this ^ -1; }
  Int operator<(Operand rhs) const { return compare(arith::CmpIPredicate::slt, rhs); }
  Int operator<=(Operand rhs) const { return compare(arith::CmpIPredicate::sle, rhs); }
  Int operator>(Operand rhs) const { return compare(arith::CmpIPredicate::sgt, rhs); }
  Int operator>=(Operand rhs) const { return compare(arith::CmpIPredicate::sge, rhs); }
  Int equals(Operand rhs) const { return compare(arith::CmpIPredicate::eq, rhs); }
  Int differs(Operand rhs) const { return compare(arith::CmpIPredicate::ne, rhs); }
  /// 0 <= this < limit, for a limit that is not negative.
  Int within(Operand limit) const { return compare(arith::CmpIPredicate::ult, limit); }

  Int min(Operand rhs) const { return apply<arith::MinSIOp>(rhs); }
  Int max(Operand rhs) const { return apply<arith::MaxSIOp>(rhs); }
  Int clamp(Operand low, Operand high) const { return max(low).min(high); }
  Int floorDiv(Operand rhs) const { return apply<attn::FloorDivOp>(rhs); }
  Int ceilDiv(int64_t rhs) const { return (*this + (rhs - 1)).floorDiv(rhs); }

  /// For a boolean: `yes` where it holds, else `no`.
  Int select(const Int &yes, Operand no) const {
    return with(builder->createOrFold<arith::SelectOp>(loc, value, yes.value, no.get(yes)));
  }

  /// Truncates, or extends by the sign; a boolean becomes 0 or 1.
  Int to(unsigned width) const;

private:
  OpBuilder *builder;
  Location loc;
  Value value;
};

/// What `attn.floordiv` and `attn.mod` give, in `arith` ops of any width.
std::array<Int, 2> divideFloor(const Int &lhs, const Int &rhs);

/// Philox 4x32 with 10 rounds (Salmon et al., 2011), on i32 words under an i64 key.
std::array<Int, 4> emitPhilox(std::array<Int, 4> counter, const Int &key);

} // namespace attnc

#endif // ATTNC_DIALECTS_ATTN_SCALAR_H

//===- Fragments.h - A tensor's place in a swizzled buffer ------*- C++ -*-===//

#ifndef ATTNC_COMPILER_CONVERSION_WARPTOLLVM_FRAGMENTS_H
#define ATTNC_COMPILER_CONVERSION_WARPTOLLVM_FRAGMENTS_H

#include "compiler/Conversion/WarpToLLVM/Thread.h"
#include "dialects/Warp/Access.h"

namespace attnc::lowering {

/// Emits the instructions of an access. Registers of 16-bit floats are packed.
class Fragments {
public:
  /// `buffer` is an offset in shared memory.
  Fragments(Thread &thread, warp::Access access, const Int &buffer);

  /// An address in shared memory. Instructions, and buffers of one type, share the registers as far as they can.
  struct Place {
    Int address;
    int64_t offset;
  };

  /// Where this thread points in one instruction.
  Place locate(int64_t instruction);

  /// `count` of the thread's elements, from `first` on.
  Registers load(int64_t first, int64_t count);
  void store(ArrayRef<Value> registers);

private:
  Value getPointer(int64_t instruction);
  Registers load(Value pointer);

  Thread &thread;
  warp::Access access;
  Place buffer;
  DenseMap<int64_t, Value> bases;
};

} // namespace attnc::lowering

#endif // ATTNC_COMPILER_CONVERSION_WARPTOLLVM_FRAGMENTS_H

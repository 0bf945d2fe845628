//===- Elements.h - Reading and comparing results on the host ---*- C++ -*-===//

#ifndef ATTNC_LIB_TUNER_ELEMENTS_H
#define ATTNC_LIB_TUNER_ELEMENTS_H

#include "lib/runtime/Signature.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace attnc::tuner {

double readElement(runtime::ElementType type, std::string_view bytes, size_t index);
void writeElement(runtime::ElementType type, std::span<char> bytes, size_t index, double value);

/// The distance from 1 to the next number of this type; 0 for integers.
double getEpsilon(runtime::ElementType type);

double findLargestFinite(runtime::ElementType type, std::string_view bytes);

struct Elements {
  llvm::StringRef name;
  runtime::ElementType type;
  std::string_view bytes;
};

/// How far an element of each of a call's results may be off. For a float that is two units in the last place of the
/// largest value. One that is finer than the call's coarsest type, whose `epsilon` is given, may have been computed
/// from values of that type, and so gets an eighth of that type's allowance. An f32 result `x_rest` holds what
/// rounding the result `x` of its size has lost, and so gets at least a few units in that one's last place.
std::vector<double> findTolerances(llvm::ArrayRef<Elements> results, double epsilon);

struct Comparison {
  double largestDifference = 0;
  std::optional<size_t> firstWrong;
};

Comparison compare(runtime::ElementType type, std::string_view actual, std::string_view expected, double tolerance);

} // namespace attnc::tuner

#endif // ATTNC_LIB_TUNER_ELEMENTS_H

//===- Elements.cpp - Reading and comparing results on the host -----------===//

#include "lib/tuner/Elements.h"

#include "lib/tuner/Parallel.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Endian.h"

#include <bit>
#include <cmath>
#include <cstring>

using namespace attnc;
using llvm::APFloat;
using runtime::ElementType;

namespace {
/// For f32, whose dots and functions differ between two ways of computing them by more than their last bit.
constexpr double kLeastTolerance = 1e-4;
/// Eight units in the last place of an f32.
constexpr double kRoundingTolerance = 1e-6;

const llvm::fltSemantics &getSemantics(ElementType type) {
  if (type.bits == 32)
    return APFloat::IEEEsingle();
  return type.code == kDLBfloat ? APFloat::BFloat() : APFloat::IEEEhalf();
}

/// A tensor has too many elements for APFloat to convert each.
std::vector<float> tabulate(const llvm::fltSemantics &semantics) {
  std::vector<float> values(1 << 16);
  for (size_t bits = 0; bits < values.size(); ++bits)
    values[bits] = APFloat(semantics, llvm::APInt(16, bits)).convertToFloat();
  return values;
}

/// Visits each element with the summary of its part of the tensor.
template <typename Summary> std::vector<Summary> mapParts(size_t elements, const auto &visit) {
  constexpr size_t kPart = size_t{1} << 20;
  std::vector<Summary> summaries(llvm::divideCeil(elements, kPart));
  tuner::inParallel(summaries.size(), [&](size_t part) {
    Summary own{};
    for (size_t index = part * kPart; index < std::min(elements, (part + 1) * kPart); ++index)
      visit(index, own);
    summaries[part] = own;
  });
  return summaries;
}

bool isRestOf(tuner::Elements rest, tuner::Elements rounded) {
  auto isSingle = [](ElementType type) { return type.isFloat() && type.bits == 32; };
  return rest.name == rounded.name.str() + "_rest" && isSingle(rest.type) && isSingle(rounded.type) &&
         rest.bytes.size() == rounded.bytes.size();
}
} // namespace

double tuner::readElement(ElementType type, std::string_view bytes, size_t index) {
  static const std::array kHalves{tabulate(APFloat::IEEEhalf()), tabulate(APFloat::BFloat())};
  if (type.isFloat() && type.bits == 16)
    return kHalves[type.code == kDLBfloat][llvm::support::endian::read16le(&bytes[2 * index])];
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * type.getBytes()], type.getBytes());
  if (type.isFloat())
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return type.code == kDLInt ? static_cast<double>(llvm::SignExtend64(bits, type.bits)) : static_cast<double>(bits);
}

void tuner::writeElement(ElementType type, std::span<char> bytes, size_t index, double value) {
  APFloat number(value);
  bool inexact = false;
  if (type.isFloat())
    number.convert(getSemantics(type), APFloat::rmNearestTiesToEven, &inexact);
  uint64_t bits = type.isFloat() ? number.bitcastToAPInt().getZExtValue() : static_cast<int64_t>(value);
  std::memcpy(&bytes[index * type.getBytes()], &bits, type.getBytes());
}

double tuner::getEpsilon(ElementType type) {
  return type.isFloat() ? std::ldexp(2, -static_cast<int>(APFloat::semanticsPrecision(getSemantics(type)))) : 0;
}

double tuner::findLargestFinite(ElementType type, std::string_view bytes) {
  double largest = 0;
  for (double part : mapParts<double>(bytes.size() / type.getBytes(), [&](size_t index, double &own) {
         if (double value = readElement(type, bytes, index); std::isfinite(value))
           own = std::max(own, std::abs(value));
       }))
    largest = std::max(largest, part);
  return largest;
}

std::vector<double> tuner::findTolerances(llvm::ArrayRef<Elements> results, double epsilon) {
  auto measure = [](Elements result) {
    return result.type.isFloat() ? findLargestFinite(result.type, result.bytes) : 0;
  };
  std::vector<double> tolerances;
  for (Elements result : results) {
    double tolerance = std::max({kLeastTolerance, epsilon / 4, 2 * getEpsilon(result.type)}) * measure(result);
    for (Elements rounded : results)
      if (isRestOf(result, rounded))
        tolerance = std::max(tolerance, kRoundingTolerance * measure(rounded));
    tolerances.push_back(tolerance);
  }
  return tolerances;
}

tuner::Comparison tuner::compare(ElementType type, std::string_view actual, std::string_view expected,
                                 double tolerance) {
  Comparison found;
  if (actual == expected)
    return found;
  auto visit = [&](size_t index, Comparison &own) {
    double got = readElement(type, actual, index);
    double wanted = readElement(type, expected, index);
    double error = got == wanted || (std::isnan(got) && std::isnan(wanted)) ? 0 : std::abs(got - wanted);
    if (std::isnan(error) || error > tolerance)
      own.firstWrong = own.firstWrong.value_or(index);
    else
      own.largestDifference = std::max(own.largestDifference, error);
  };
  for (const Comparison &part : mapParts<Comparison>(actual.size() / type.getBytes(), visit)) {
    found.largestDifference = std::max(found.largestDifference, part.largestDifference);
    found.firstWrong = found.firstWrong ? found.firstWrong : part.firstWrong;
  }
  return found;
}

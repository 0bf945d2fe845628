//===- Tensor.cpp - Tensors in host memory --------------------------------===//

#include "tools/attnc/Tensor.h"

#include "lib/runtime/Error.h"

#include "llvm/ADT/APFloat.h"

#include <cstring>

using namespace attnc;
using namespace attnc::cli;
using llvm::APFloat;

static const llvm::fltSemantics &getSemantics(runtime::ElementType type) {
  if (type.bits == 32)
    return APFloat::IEEEsingle();
  return type.code == kDLBfloat ? APFloat::BFloat() : APFloat::IEEEhalf();
}

runtime::ElementType cli::getElementType(std::string_view name) {
  return *std::ranges::find(runtime::getElementTypes(), name, &runtime::ElementType::name);
}

Tensor::Tensor(runtime::ElementType type, std::vector<int64_t> sizes) : type(type), shape(std::move(sizes)) {
  constexpr uint64_t kMaxBytes = uint64_t{1} << 36;
  uint64_t count = type.getBytes();
  for (int64_t size : shape)
    count = llvm::SaturatingMultiply<uint64_t>(count, size);
  if (count > kMaxBytes || std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    runtime::fail(ATTNC_ERROR_ARGUMENT, "a tensor has a negative size, or takes more than 64 GiB");
  bytes.resize(count);
}

double Tensor::get(size_t index) const {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * type.getBytes()], type.getBytes());
  if (type.isFloat())
    return APFloat(getSemantics(type), llvm::APInt(type.bits, bits)).convertToDouble();
  return type.code == kDLInt ? static_cast<double>(llvm::SignExtend64(bits, type.bits)) : static_cast<double>(bits);
}

void Tensor::set(size_t index, double value) {
  APFloat number(value);
  bool inexact = false;
  if (type.isFloat())
    number.convert(getSemantics(type), APFloat::rmNearestTiesToEven, &inexact);
  uint64_t bits = type.isFloat() ? number.bitcastToAPInt().getZExtValue() : static_cast<int64_t>(value);
  std::memcpy(&bytes[index * type.getBytes()], &bits, type.getBytes());
}

double Tensor::getEpsilon() const {
  return type.isFloat() ? std::ldexp(2, -static_cast<int>(APFloat::semanticsPrecision(getSemantics(type)))) : 0;
}

void Tensor::randomize(std::mt19937_64 &engine) {
  std::normal_distribution normal;
  for (size_t index = 0; index < size(); ++index)
    set(index, type.isFloat() ? normal(engine) : static_cast<double>(engine() & 1));
}

Tensor Tensor::convert(runtime::ElementType other) const {
  Tensor result(other, shape);
  for (size_t index = 0; index < size(); ++index)
    result.set(index, get(index));
  return result;
}

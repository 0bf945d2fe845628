//===- TensorMap.cpp - Describing a tensor to TMA -------------------------===//
//
// TMA clips a box only at the bounds of its map. To end a box of R rows after
// `length` of them, a limited map has a row axis of size R and an extra axis
// with the same stride, and starts R rows before the tensor. The kernel asks
// for row R - length, and for start + length on the extra axis.
//
//===----------------------------------------------------------------------===//

#include "TensorMap.h"

#include "Cuda.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

using namespace attnc;
using namespace attnc::runtime;

namespace {
constexpr int64_t kAlignment = 16;
constexpr int64_t kStrideLimit = int64_t{1} << 40;
constexpr size_t kMaxRank = 5;
/// The base of an empty tensor. Kernels keep every box of one out of bounds.
constexpr uintptr_t kNowhere = 1 << 20;
} // namespace

bool runtime::isDescribable(const Parameter &parameter, const BoundArgument &tensor) {
  if (tensor.isEmpty() || tensor.shape.empty())
    return true;
  int64_t elementBytes = parameter.type.getBytes();
  auto isAligned = [&](int64_t elements) {
    return elements >= 0 && elements < kStrideLimit / elementBytes && elements * elementBytes % kAlignment == 0;
  };
  // A TMA store writes whole pieces of 16 bytes, even past the end of a row.
  return reinterpret_cast<uintptr_t>(tensor.data) % kAlignment == 0 &&
         (tensor.shape.back() == 1 || tensor.strides.back() == 1) &&
         std::all_of(tensor.strides.begin(), tensor.strides.end() - 1, isAligned) &&
         (!parameter.written || isAligned(tensor.shape.back()));
}

CUtensorMap runtime::encodeTensorMap(const TensorMap &map, const Parameter &parameter, const BoundArgument &tensor) {
  if (!isDescribable(parameter, tensor))
    return {};
  int64_t elementBytes = parameter.type.getBytes();
  bool empty = tensor.isEmpty();
  uintptr_t base = empty ? kNowhere : reinterpret_cast<uintptr_t>(tensor.data);

  // The driver counts axes from the innermost.
  size_t rank = tensor.shape.size();
  std::array<cuuint64_t, kMaxRank> sizes{}, strides{};
  std::array<cuuint32_t, kMaxRank> box{1, 1, 1, 1, 1}, steps{1, 1, 1, 1, 1};
  for (size_t axis = 0; axis < rank; ++axis) {
    sizes[rank - 1 - axis] = std::max<int64_t>(tensor.shape[axis], 1);
    strides[rank - 1 - axis] = empty ? 0 : tensor.strides[axis] * elementBytes;
  }
  size_t row = rank - 1 - map.rowAxis;
  box[0] = map.swizzle / elementBytes;
  box[row] = map.rows;
  if (map.limited) {
    sizes[rank] = std::exchange(sizes[row], map.rows) + 1;
    strides[rank++] = strides[row];
    base -= map.rows * strides[row];
  }

  // Copies move bits, so the element's size is all that matters of its type.
  constexpr std::array kTypes = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                 CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  constexpr std::array kSwizzles = {CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_SWIZZLE_128B};
  CUtensorMap encoded;
  ATTNC_CUDA(cuTensorMapEncodeTiled, &encoded, kTypes[std::countr_zero<uint64_t>(elementBytes)], rank,
             std::bit_cast<void *>(base), sizes.data(), strides.data() + 1, box.data(), steps.data(),
             CU_TENSOR_MAP_INTERLEAVE_NONE, kSwizzles[std::countr_zero(map.swizzle / 32)],
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return encoded;
}

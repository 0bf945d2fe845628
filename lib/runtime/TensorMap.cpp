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
#include "Error.h"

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

void runtime::checkTensorMap(const Parameter &parameter, const BoundArgument &tensor) {
  if (tensor.isEmpty())
    return;
  auto refuse = [&](const auto &...parts) {
    fail(ATTNC_ERROR_ARGUMENT, "argument '", parameter.name, "' is copied by TMA, so ", parts...);
  };
  if (reinterpret_cast<uintptr_t>(tensor.data) % kAlignment != 0)
    refuse("its address must be aligned to 16 bytes");
  if (tensor.shape.back() > 1 && tensor.strides.back() != 1)
    refuse("its last axis must have stride 1, not ", tensor.strides.back());
  int64_t elementBytes = parameter.type.getBytes();
  for (size_t axis = 0; axis + 1 < tensor.shape.size(); ++axis) {
    int64_t stride = tensor.strides[axis];
    if (stride < 0 || stride >= kStrideLimit / elementBytes || stride * elementBytes % kAlignment != 0)
      refuse("the stride of axis ", axis, " must be a multiple of 16 bytes from 0 to 2^40, not ", stride, " elements");
  }
}

CUtensorMap runtime::encodeTensorMap(const TensorMap &map, const Parameter &parameter, const BoundArgument &tensor) {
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

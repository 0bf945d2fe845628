//===- TensorMap.cpp - Describing a tensor to TMA -------------------------===//
//
// TMA clips a box only at the bounds of its map. To end a box of R rows after
// `length` of them, a limited map has a row axis of size R, on which the kernel asks
// for row R - length. Two more axes then add a byte offset of the kernel's choice, in
// units of 16 and of 2^34. Addresses wrap at 64 bits, so that offset may be negative.
//
// A map's own address must be readable: TMA reads there in place of what it clips.
//
//===----------------------------------------------------------------------===//

#include "TensorMap.h"

#include "Cuda.h"

#include <algorithm>
#include <array>
#include <bit>

using namespace attnc;
using namespace attnc::runtime;

namespace {
constexpr int64_t kAlignment = 16;
constexpr int64_t kStrideLimit = int64_t{1} << 40;
constexpr size_t kMaxRank = 5;
constexpr cuuint64_t kOffsetSteps = 1 << 30;
} // namespace

bool runtime::isDescribable(const Parameter &parameter, const BoundArgument &tensor, char *address) {
  if (tensor.isEmpty() || tensor.shape.empty())
    return false;
  int64_t elementBytes = parameter.type.getBytes();
  auto isAligned = [&](int64_t elements) {
    return elements >= 0 && elements < kStrideLimit / elementBytes && elements * elementBytes % kAlignment == 0;
  };
  // A TMA store writes whole pieces of 16 bytes, even past the end of a row.
  return reinterpret_cast<uintptr_t>(address) % kAlignment == 0 &&
         (tensor.shape.back() == 1 || tensor.strides.back() == 1) &&
         std::all_of(tensor.strides.begin(), tensor.strides.end() - 1, isAligned) &&
         (!parameter.written || isAligned(tensor.shape.back()));
}

CUtensorMap runtime::encodeTensorMap(const TensorMap &map, const Parameter &parameter, const BoundArgument &tensor,
                                     char *address) {
  if (!isDescribable(parameter, tensor, address))
    return {};
  int64_t elementBytes = parameter.type.getBytes();

  // The driver counts axes from the innermost.
  size_t rank = tensor.shape.size();
  size_t row = rank - 1 - map.rowAxis;
  std::array<cuuint64_t, kMaxRank> sizes{}, strides{};
  if (map.limited) {
    sizes = {static_cast<cuuint64_t>(tensor.shape.back()), map.rows, kOffsetSteps, kOffsetSteps};
    strides = {0, static_cast<cuuint64_t>(tensor.strides[map.rowAxis] * elementBytes), kAlignment,
               kAlignment * kOffsetSteps};
    rank = 4;
    row = 1;
  } else {
    std::ranges::reverse_copy(tensor.shape, sizes.begin());
    for (size_t axis = 0; axis < rank; ++axis)
      strides[rank - 1 - axis] = tensor.strides[axis] * elementBytes;
  }
  std::array<cuuint32_t, kMaxRank> box{1, 1, 1, 1, 1}, steps{1, 1, 1, 1, 1};
  box[0] = map.columns;
  box[row] = map.rows;

  // Copies move bits, so the element's size is all that matters of its type, and only f32 is added.
  constexpr std::array kTypes = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                 CU_TENSOR_MAP_DATA_TYPE_FLOAT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  constexpr std::array kSwizzles = {CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B, CU_TENSOR_MAP_SWIZZLE_64B,
                                    CU_TENSOR_MAP_SWIZZLE_128B};
  CUtensorMap encoded;
  ATTNC_CUDA(cuTensorMapEncodeTiled, &encoded, kTypes[std::countr_zero<uint64_t>(elementBytes)], rank, address,
             sizes.data(), strides.data() + 1, box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             kSwizzles[std::bit_width(map.swizzle / 32)], CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return encoded;
}

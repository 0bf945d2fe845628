// RUN: attnc-opt %s --split-input-file --verify-diagnostics

// -----

// expected-error @below {{the modes along each axis must tile it, with no gap or overlap}}
#gap = #warp.layout<1, [(2, 0, 64)], [(32, 0, 1)], []>

// -----

// expected-error @below {{the modes along each axis must tile it, with no gap or overlap}}
#overlap = #warp.layout<1, [(2, 0, 16)], [(32, 0, 1)], []>

// -----

// expected-error @below {{the modes along each axis must tile it}}
#no_such_axis = #warp.layout<1, [], [(32, 1, 1)], []>

// -----

// expected-error @below {{a warp has 32 lanes, but the lane modes make 16}}
#half = #warp.layout<1, [], [(16, 0, 1)], []>

// -----

// expected-error @below {{a buffer holds integers or floats, and is not empty}}
!buffer = !warp.buffer<[0], f32, swizzle 0>

// -----

// expected-error @below {{a buffer holds integers or floats, and is not empty}}
!buffer = !warp.buffer<[4], index, swizzle 0>

// -----

// expected-error @below {{a swizzle is 0, 32, 64 or 128 bytes, not 16}}
!buffer = !warp.buffer<[8, 64], f16, swizzle 16>

// -----

// expected-error @below {{a swizzled buffer is a matrix of whole blocks of 8 rows by 128 bytes}}
!buffer = !warp.buffer<[64], f16, swizzle 128>

// -----

// expected-error @below {{a swizzled buffer is a matrix of whole blocks of 8 rows by 128 bytes}}
!buffer = !warp.buffer<[12, 64], f16, swizzle 128>

// -----

// expected-error @below {{a swizzled buffer is a matrix of whole blocks of 8 rows by 64 bytes}}
!buffer = !warp.buffer<[8, 48], f16, swizzle 64>

// -----

// expected-error @below {{a paired buffer has a swizzle of 128 bytes, not 64}}
!buffer = !warp.buffer<[8, 16], f32, swizzle 64, paired true>

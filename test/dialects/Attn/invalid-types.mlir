// RUN: attnc-opt %s --split-input-file --verify-diagnostics

// -----

// expected-error @below {{an array holds integers or floats, not 'index'}}
!array = !attn.array<["N"], index>

// -----

// expected-error @below {{dimension 1.500000e+00 : f64 is not a host expression}}
!array = !attn.array<[1.5], f32>

// -----

// expected-error @below {{dimension ["+"] is not a host expression}}
!array = !attn.array<[["+"]], f32>

// -----

// expected-error @below {{dimension [1, 2] is not a host expression}}
!array = !attn.array<[[1, 2]], f32>

// -----

// expected-error @below {{a tile's size must be positive, but is 0}}
!tile = !attn.tile<0>

// -----

// expected-error @below {{warpgroups must be 1, 2 or 3, but is 0}}
#schedule = #attn.schedule<warpgroups = 0, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false, staging = 1, balance = false>

// -----

// expected-error @below {{stages must be between 1 and 8, but is 9}}
#schedule = #attn.schedule<warpgroups = 1, stages = 9, outer = 1, resident = false, overlap = false, pingpong = false, staging = 1, balance = false>

// -----

// expected-error @below {{outer must be between 1 and 8, but is 0}}
#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 0, resident = false, overlap = false, pingpong = false, staging = 1, balance = false>

// -----

// expected-error @below {{staging must be between 1 and 8, but is 0}}
#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = false, pingpong = false, staging = 0, balance = false>

// -----

// expected-error @below {{overlap needs at least 2 stages}}
#schedule = #attn.schedule<warpgroups = 1, stages = 1, outer = 1, resident = false, overlap = true, pingpong = false, staging = 1, balance = false>

// -----

// expected-error @below {{pingpong needs at least 2 warpgroups}}
#schedule = #attn.schedule<warpgroups = 1, stages = 2, outer = 1, resident = false, overlap = true, pingpong = true, staging = 1, balance = false>

// -----

// expected-error @below {{shallow must not be negative, and needs at least 2 stages}}
#schedule = #attn.schedule<warpgroups = 1, stages = 1, outer = 1, resident = false, overlap = false, pingpong = false, staging = 1, balance = false, shallow = 1>

// What the vectorised kernels share. Include it last: it changes how the rest of the file is compiled.
#pragma once

#include <cstdint>

// These kernels break no ties, so multiply-adds may be fused.
#ifdef __clang__
#pragma clang fp contract(fast)
#else
#pragma GCC optimize("fp-contract=fast")
#endif

// Inlined code is compiled for the instruction set of its caller.
#define INLINE inline __attribute__((always_inline))

namespace posdiff {

constexpr float kLog2E = 1.44269504f;

template <int Lanes>
struct Vectors {
  typedef float Floats __attribute__((vector_size(4 * Lanes), aligned(4), may_alias));
  typedef uint32_t Bits __attribute__((vector_size(4 * Lanes)));

  // x becomes 2^x, for x up to 100. NaN stays NaN.
  static INLINE void raise_two(Floats& x) {
    constexpr float kRounder = 0x1.8p23f + 127;  // x plus this has the exponent of 2^x in its low bits
    const Floats rounded = x + kRounder, f = x - (rounded - kRounder);
    // Taylor's series of 2^f for |f| <= 1/2, in pairs so that few steps wait for each other.
    const Floats square = f * f,
                 high = (1.5403530e-4f * square + (1.3333558e-3f * f + 9.6181291e-3f)) * square;
    const Floats series = (high + (5.5504109e-2f * f + 2.4022651e-1f)) * square + (6.9314718e-1f * f + 1.f);
    const Floats power = reinterpret_cast<Floats>(reinterpret_cast<Bits>(rounded) << 23);
    x = x < -100.f ? Floats{} : series * power;
  }
};

}  // namespace posdiff

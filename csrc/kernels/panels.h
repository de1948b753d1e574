// Matrix products of a few rows at a time with an operand that is packed into panels, a tile of columns each.
// Operands are read in 32-bit words, which hold one float or two bf16. Sums are in fp32.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <cstring>

#include "attention.h"
#include "vectors.h"

namespace posdiff {

constexpr int kRows = 6;  // by two vectors makes 12 accumulators, which fit in 16 registers
constexpr int kWidestTile = 32;

typedef uint16_t __attribute__((may_alias)) Bf16;
typedef float __attribute__((may_alias, aligned(2))) Word;

INLINE int64_t round_up(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

template <class To, class From>
INLINE To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

INLINE uint32_t to_bf16(float x) { return (same_bits<uint32_t>(x) + 0x8000) >> 16; }

// The rows of one head of one set.
struct Rows {
  char* data;
  int64_t stride, count, size;

  char* operator[](int64_t row) const { return data + row * stride; }

  // Rows lie too far apart for the processor to see them coming.
  INLINE void prefetch(int64_t row, int64_t value_bytes) const {
    if (row >= count) return;
    for (int64_t at = 0; at < size * value_bytes; at += 64) __builtin_prefetch((*this)[row] + at, 0, 2);
  }
};

#ifdef __x86_64__
__attribute__((target("avx512f,avx512bf16"))) inline void multiply_bf16(const Word* const* rows, int64_t step,
                                                                        const float* panel, int64_t words,
                                                                        float* out, int64_t stride,
                                                                        bool add) {
  __m512 sums[kRows][2];
#pragma GCC unroll 12
  for (int i = 0; i < 2 * kRows; ++i) {
    sums[i / 2][i % 2] = add ? _mm512_loadu_ps(out + i / 2 * stride + i % 2 * 16) : _mm512_setzero_ps();
  }
  for (int64_t i = 0; i < words; ++i) {
    const auto left = (__m512bh)_mm512_loadu_ps(panel + 32 * i);
    const auto right = (__m512bh)_mm512_loadu_ps(panel + 32 * i + 16);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const auto pair = (__m512bh)_mm512_set1_ps(rows[r][i * step]);
      sums[r][0] = _mm512_dpbf16_ps(sums[r][0], pair, left);
      sums[r][1] = _mm512_dpbf16_ps(sums[r][1], pair, right);
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < 2 * kRows; ++i) _mm512_storeu_ps(out + i / 2 * stride + i % 2 * 16, sums[i / 2][i % 2]);
}
#endif

template <int Lanes, bool InBf16>
struct Panels {
  using Floats = typename Vectors<Lanes>::Floats;
  static constexpr int kTile = 2 * Lanes, kPerWord = InBf16 ? 2 : 1, kAhead = 12;

  static INLINE int64_t words(int64_t values) { return (values + kPerWord - 1) / kPerWord; }

  static INLINE float read(const char* row, int64_t at) {
    if (InBf16) return same_bits<float>(uint32_t{reinterpret_cast<const Bf16*>(row)[at]} << 16);
    return reinterpret_cast<const float*>(row)[at];
  }

  static INLINE void write(char* __restrict row, const float* __restrict values, int64_t count, float scale) {
    for (int64_t i = 0; i < count; ++i) {
      if (InBf16) reinterpret_cast<Bf16*>(row)[i] = to_bf16(values[i] * scale);
      if (!InBf16) reinterpret_cast<float*>(row)[i] = values[i] * scale;
    }
  }

  // out[r, :kTile] = the words rows[r][0], rows[r][step], ... times a dense [words, kTile] panel.
  static INLINE void multiply(const Word* const* rows, int64_t step, const float* panel, int64_t depth,
                              float* out, int64_t stride, bool add = false) {
#ifdef __x86_64__
    if (InBf16) return multiply_bf16(rows, step, panel, depth, out, stride, add);
#endif
    Floats sums[kRows][2] = {};
    const Floats* columns = reinterpret_cast<const Floats*>(panel);
    for (int64_t i = 0; i < depth; ++i) {
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        sums[r][0] += rows[r][i * step] * columns[2 * i];
        sums[r][1] += rows[r][i * step] * columns[2 * i + 1];
      }
    }
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      Floats* row = reinterpret_cast<Floats*>(out + r * stride);
      row[0] = add ? row[0] + sums[r][0] : sums[r][0];
      row[1] = add ? row[1] + sums[r][1] : sums[r][1];
    }
  }

  // For `score`: panels of kTile rows, each [words of a row, kTile]. The last is filled up with the first
  // row.
  static INLINE void pack_transposed(const Rows& x, float* panels) {
    using Four = Vectors<4>::Floats;
    const int64_t depth = words(x.size);
    for (int64_t j = 0; j < round_up(x.count, kTile); j += 4) {
      const Word* rows[4];
      for (int i = 0; i < 4; ++i) rows[i] = reinterpret_cast<const Word*>(x[j + i < x.count ? j + i : 0]);
      for (int i = 0; i < 4; ++i) x.prefetch(j + i + kAhead, 4 / kPerWord);
      float* __restrict columns = panels + j / kTile * kTile * depth + j % kTile;
      for (int64_t d = 0; d < depth; ++d) {
        *reinterpret_cast<Four*>(columns + d * kTile) = Four{rows[0][d], rows[1][d], rows[2][d], rows[3][d]};
      }
    }
  }

  // For `mix`: panels of kTile channels, each [words of a column, kTile], filled up with zeros.
  static INLINE void pack(const Rows& x, float* panels) {
    for (int64_t j = 0; j < x.count; j += kPerWord) {
      for (int i = 0; i < kPerWord; ++i) x.prefetch(j + i + kAhead, 4 / kPerWord);
      const bool has_next = j + 1 < x.count;
      const char *row = x[j], *next = x[j + has_next];
      for (int64_t d = 0; d < x.size; d += kTile) {
        float* __restrict packed = panels + d * words(x.count) + j / kPerWord * kTile;
        const auto word = [&](int i) __attribute__((always_inline)) {
          if (!InBf16) return read(row, d + i);
          const uint32_t high = same_bits<uint32_t>(read(next, d + i)) * has_next;
          return same_bits<float>(high | same_bits<uint32_t>(read(row, d + i)) >> 16);
        };
        if (d + kTile <= x.size) {
          for (int i = 0; i < kTile; ++i) packed[i] = word(i);
        } else {
          for (int i = 0; i < kTile; ++i) packed[i] = d + i < x.size ? word(i) : 0;
        }
      }
    }
  }

  // scores[r, j] = x[first + r] . row j of what `pack_transposed` packed, which has as many rows as x.
  static INLINE void score(const Rows& x, int64_t first, const float* panels, float* scores, int64_t stride) {
    const Word* rows[kRows];
    for (int r = 0; r < kRows; ++r) {
      rows[r] = reinterpret_cast<const Word*>(x[std::min(first + r, x.count - 1)]);
      x.prefetch(first + r + kRows, 4 / kPerWord);
    }
    for (int64_t j = 0; j < x.count; j += kTile) {
      multiply(rows, 1, panels + j * words(x.size), words(x.size), scores + j, stride);
    }
  }

  // out[first + r] = scales[r] weights[r] . what `pack` packed. `spare` has room for the weights in bf16.
  static INLINE void mix(const float* weights, int64_t stride, const float* scales, const float* panels,
                         const Rows& out, int64_t first, float* spare) {
    const Word* rows[kRows];
    for (int r = 0; r < kRows; ++r) {
      rows[r] = (InBf16 ? spare : weights) + r * stride;
      if (InBf16) {
        write(reinterpret_cast<char*>(spare + r * stride), weights + r * stride, round_up(out.count, kTile),
              1);
      }
    }
    float tile[kRows][kTile];
    for (int64_t d = 0; d < out.size; d += kTile) {
      multiply(rows, 1, panels + d * words(out.count), words(out.count), &tile[0][0], kTile);
      for (int r = 0; r < kRows && first + r < out.count; ++r) {
        char* row = out[first + r] + d * 4 / kPerWord;
        if (d + kTile <= out.size) write(row, tile[r], kTile, scales[r]);
        if (d + kTile > out.size) write(row, tile[r], out.size - d, scales[r]);
      }
    }
  }
};

}  // namespace posdiff

#include "attention.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "parts.h"

namespace posdiff {
namespace {

constexpr int kRows = 6;  // by two vectors makes 12 accumulators, which fit in 16 registers
constexpr int kWidestTile = 32;
constexpr int kAhead = 12;

INLINE int64_t round_up(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

// Rows lie too far apart for the processor to see them coming.
INLINE void prefetch(const Heads& heads, int64_t row, int64_t end, int64_t head) {
  if (row >= end) return;
  for (int64_t d = 0; d < heads.size; d += 16) __builtin_prefetch(heads.at(row, head) + d, 0, 2);
}

template <int Lanes>
struct Kernel {
  using Floats = typename Vectors<Lanes>::Floats;
  using Four = Vectors<4>::Floats;
  static constexpr int kTile = 2 * Lanes;

  // out[r, :kTile] = rows[r][:depth] times a dense [depth, kTile] panel.
  static INLINE void multiply(const float* const* rows, const float* panel, int64_t depth, float* out,
                              int64_t out_stride) {
    Floats sums[kRows][2] = {};
    const Floats* columns = reinterpret_cast<const Floats*>(panel);
    for (int64_t i = 0; i < depth; ++i) {
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        sums[r][0] += rows[r][i] * columns[2 * i];
        sums[r][1] += rows[r][i] * columns[2 * i + 1];
      }
    }
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      Floats* row = reinterpret_cast<Floats*>(out + r * out_stride);
      row[0] = sums[r][0];
      row[1] = sums[r][1];
    }
  }

  // Replaces each score by 2^(scale * (score - the largest)), and returns their sum. NaN stays NaN.
  static INLINE float exponentiate(float* scores, int64_t count, float scale) {
    const int64_t vectors = round_up(count, Lanes) / Lanes;
    for (int64_t i = count; i < vectors * Lanes; ++i) scores[i] = -INFINITY;
    Floats* row = reinterpret_cast<Floats*>(scores);
    Floats tops = row[0], sums = {};
    for (int64_t i = 1; i < vectors; ++i) tops = row[i] > tops ? row[i] : tops;
    float top = tops[0], sum = 0;
    for (int lane = 1; lane < Lanes; ++lane) top = tops[lane] > top ? tops[lane] : top;
    for (int64_t i = 0; i < vectors; ++i) {
      Floats x = (row[i] - top) * scale;
      Vectors<Lanes>::raise_two(x);
      sums += row[i] = x;
    }
    for (int lane = 0; lane < Lanes; ++lane) sum += sums[lane];
    return sum;
  }

  // Panels of kTile keys, each [size, kTile]. The last is filled up with the first key.
  static INLINE void pack_keys(const Heads& k, int64_t start, int64_t count, int64_t head, float* panels) {
    for (int64_t j = 0; j < round_up(count, kTile); j += 4) {
      const float* keys[4];
      for (int i = 0; i < 4; ++i) keys[i] = k.at(start + (j + i < count ? j + i : 0), head);
      for (int i = 0; i < 4; ++i) prefetch(k, start + j + i + kAhead, start + count, head);
      float* __restrict columns = panels + j / kTile * kTile * k.size + j % kTile;
      for (int64_t d = 0; d < k.size; ++d) {
        *reinterpret_cast<Four*>(columns + d * kTile) = Four{keys[0][d], keys[1][d], keys[2][d], keys[3][d]};
      }
    }
  }

  // Panels of kTile channels, each [count, kTile]. The last is filled up with zeros.
  static INLINE void pack_values(const Heads& v, int64_t start, int64_t count, int64_t head, float* panels) {
    for (int64_t j = 0; j < count; ++j) {
      prefetch(v, start + j + kAhead, start + count, head);
      for (int64_t d = 0; d < v.size; d += kTile) {
        const float* value = v.at(start + j, head) + d;
        float* packed = panels + d * count + j * kTile;
        if (d + kTile <= v.size) {
          std::memcpy(packed, value, sizeof(float[kTile]));
        } else {
          for (int i = 0; i < kTile; ++i) packed[i] = d + i < v.size ? value[i] : 0;
        }
      }
    }
  }

  static INLINE void one_head(const Attention& problem, int64_t set, int64_t head, float* scratch) {
    const Heads &q = problem.q, &k = problem.k, &v = problem.v;
    const int64_t start = problem.offsets[set], count = problem.offsets[set + 1] - start;
    const int64_t padded = round_up(count, kTile), width = round_up(v.size, kTile);
    float *keys = scratch, *values = keys + padded * k.size, *scores = values + count * width;
    pack_keys(k, start, count, head, keys);
    pack_values(v, start, count, head, values);
    const float scale = kLog2E / std::sqrt(static_cast<float>(q.size));
    for (int64_t first = 0; first < count; first += kRows) {
      const int rows = count - first < kRows ? count - first : kRows;
      const float *queries[kRows], *weights[kRows];
      for (int r = 0; r < kRows; ++r) {
        queries[r] = q.at(start + first + (r < rows ? r : 0), head);
        prefetch(q, start + first + r + kRows, start + count, head);
        weights[r] = scores + (r < rows ? r : 0) * padded;
      }
      for (int64_t j = 0; j < padded; j += kTile)
        multiply(queries, keys + j * k.size, k.size, scores + j, padded);
      float shares[kRows], tile[kRows][kTile];
      for (int r = 0; r < rows; ++r) shares[r] = 1 / exponentiate(scores + r * padded, count, scale);
      for (int64_t d = 0; d < v.size; d += kTile) {
        multiply(weights, values + d * count, count, &tile[0][0], kTile);
        const int used = v.size - d < kTile ? v.size - d : kTile;
        for (int r = 0; r < rows; ++r) {
          float* out = problem.out + ((start + first + r) * problem.heads + head) * v.size + d;
          for (int i = 0; i < used; ++i) out[i] = tile[r][i] * shares[r];
        }
      }
    }
  }
};

// A part is one head of one set.
struct Job {
  const Attention& problem;
  float* scratch;
  int64_t floats;  // of scratch, for each thread

  template <int Lanes>
  INLINE void run(int64_t part, int thread) const {
    Kernel<Lanes>::one_head(problem, part / problem.heads, part % problem.heads, scratch + thread * floats);
  }
};

}  // namespace

int widest_lanes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return 16;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 8;
#endif
  return 4;
}

void attend(const Attention& problem, int threads, int lanes) {
  const int64_t sets = problem.offsets.size() - 1;
  int64_t largest = 0;
  for (int64_t set = 0; set < sets; ++set) {
    largest = std::max(largest, problem.offsets[set + 1] - problem.offsets[set]);
  }
  const int64_t floats =
      round_up(largest, kWidestTile) * (problem.k.size + round_up(problem.v.size, kWidestTile) + kRows);
  const std::unique_ptr<float[]> scratch(new float[threads * floats + kWidestTile]);
  // Vectors that straddle cache lines load at half the speed.
  float* const aligned = scratch.get() + -reinterpret_cast<uintptr_t>(scratch.get()) % 64 / sizeof(float);
  run_parts<16>(Job{problem, aligned, floats}, sets * problem.heads, threads, lanes);
}

}  // namespace posdiff

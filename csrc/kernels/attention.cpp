#include "attention.h"

#include <cmath>
#include <memory>

#include "panels.h"
#include "parts.h"

namespace posdiff {
namespace {

constexpr int kKeysInABlock = 8 * kRows;  // whose gradients reach the queries together
constexpr int kLine = 16;                 // floats in a cache line

// One head of one set, and a thread's memory for it.
struct Part {
  const Attention& problem;
  int64_t start, count, head;
  float* unused;

  Rows of(const Heads& x) const { return {x.at(start, head), x.row_stride, count, x.size}; }
  float& log_sum(int64_t row) const { return problem.log_sums[(start + row) * problem.heads + head]; }
  int64_t stride() const {
    return round_up(count, kWidestTile) + kLine;
  }  // an odd number of lines spares the cache
  int64_t width() const { return round_up(std::max(problem.q.size, problem.v.size), kWidestTile); }

  // So many rows of `stride` floats.
  float* take(int64_t rows) { return (unused += rows * stride()) - rows * stride(); }
  int64_t most_rows() const { return 6 * width() + 2 * kKeysInABlock + 2 * kRows + 2; }
};

template <int Lanes, bool InBf16>
struct Kernel {
  using P = Panels<Lanes, InBf16>;
  using Floats = typename P::Floats;

  // Replaces each score by 2^(scale score - top), and returns their sum. NaN stays NaN.
  static INLINE float exponentiate(float* scores, int64_t count, float scale, float& top) {
    const int64_t vectors = round_up(count, Lanes) / Lanes;
    for (int64_t i = count; i < vectors * Lanes; ++i) scores[i] = -INFINITY;
    Floats* row = reinterpret_cast<Floats*>(scores);
    Floats tops = row[0], sums = {};
    for (int64_t i = 1; i < vectors; ++i) tops = row[i] > tops ? row[i] : tops;
    float largest = tops[0], sum = 0;
    for (int lane = 1; lane < Lanes; ++lane) largest = tops[lane] > largest ? tops[lane] : largest;
    for (int64_t i = 0; i < vectors; ++i) {
      Floats x = (row[i] - largest) * scale;
      Vectors<Lanes>::raise_two(x);
      sums += row[i] = x;
    }
    for (int lane = 0; lane < Lanes; ++lane) sum += sums[lane];
    top = largest * scale;
    return sum;
  }

  // P = softmax(q k^T / sqrt(size)), out = P v
  static INLINE void forward(Part part) {
    const Attention& x = part.problem;
    const int64_t count = part.count, stride = part.stride();
    float *keys = part.take(part.width()), *values = part.take(part.width());
    float *scores = part.take(kRows), *spare = part.take(kRows);
    P::pack_transposed(part.of(x.k), keys);
    P::pack(part.of(x.v), values);
    const float scale = kLog2E / std::sqrt(static_cast<float>(x.q.size));
    for (int64_t first = 0; first < count; first += kRows) {
      P::score(part.of(x.q), first, keys, scores, stride);
      float shares[kRows] = {};
      for (int r = 0; r < kRows && first + r < count; ++r) {
        float top, sum = exponentiate(scores + r * stride, count, scale, top);
        shares[r] = 1 / sum;
        part.log_sum(first + r) = top + std::log2(sum);
      }
      P::mix(scores, stride, shares, values, part.of(x.out), first, spare);
    }
  }

  // dS = P (d_out v^T - sum(d_out out)) / sqrt(size); d_v = P^T d_out; d_k = dS^T q; d_q = dS k
  // P and dS are made transposed, a few keys at a time.
  static INLINE void backward(Part part, const AttentionGradients& d) {
    const Attention& x = part.problem;
    const int64_t count = part.count, stride = part.stride(), width = part.width();
    const Rows q = part.of(x.q), k = part.of(x.k), out = part.of(x.out), d_out = part.of(d.out);
    float *q_transposed = part.take(width), *d_out_transposed = part.take(width), *queries = part.take(width),
          *upstream = part.take(width), *keys = part.take(width), *d_q = part.take(width);
    float *block = part.take(kKeysInABlock), *paired = part.take(kKeysInABlock), *weights = part.take(kRows),
          *spare = part.take(kRows), *log_sums = part.take(1), *deltas = part.take(1);
    P::pack_transposed(q, q_transposed);
    P::pack_transposed(d_out, d_out_transposed);
    P::pack(q, queries);
    P::pack(d_out, upstream);
    P::pack(k, keys);
    for (int64_t j = 0; j < stride; ++j) {
      log_sums[j] = j < count ? part.log_sum(j) : INFINITY;
      deltas[j] = j < count ? dot(out[j], d_out[j], out.size) : 0;
    }

    const float scale = 1 / std::sqrt(static_cast<float>(q.size));
    float ones[kRows], scales[kRows];
    for (int r = 0; r < kRows; ++r) ones[r] = 1, scales[r] = scale;
    for (int64_t begin = 0; begin < count; begin += kKeysInABlock) {
      const int64_t in_block = std::min<int64_t>(kKeysInABlock, count - begin);
      for (int64_t row = 0; row < in_block; row += kRows) {
        float* d_scores = block + row * stride;
        P::score(k, begin + row, q_transposed, weights, stride);
        P::score(part.of(x.v), begin + row, d_out_transposed, d_scores, stride);
        for (int64_t j = 0; j < count; j += Lanes) {
          for (int r = 0; r < kRows; ++r) {
            Floats chances = vector(weights + r * stride + j) * (scale * kLog2E) - vector(log_sums + j);
            Vectors<Lanes>::raise_two(chances);
            vector(weights + r * stride + j) = chances;
            vector(d_scores + r * stride + j) =
                chances * (vector(d_scores + r * stride + j) - vector(deltas + j));
          }
        }
        P::mix(weights, stride, ones, upstream, part.of(d.v), begin + row, spare);
        P::mix(d_scores, stride, scales, queries, part.of(d.k), begin + row, spare);
      }
      if (InBf16) pair_rows(block, P::words(in_block), stride, paired);
      for (int64_t first = 0; first < count; first += kRows) {
        const Word* columns[kRows];
        for (int r = 0; r < kRows; ++r)
          columns[r] = (InBf16 ? paired : block) + std::min(first + r, count - 1);
        for (int64_t channel = 0; channel < q.size; channel += P::kTile) {
          const float* panel = keys + channel * P::words(count) + P::words(begin) * P::kTile;
          P::multiply(columns, stride, panel, P::words(in_block), d_q + first * width + channel, width,
                      begin > 0);
        }
      }
    }
    for (int64_t j = 0; j < count; ++j) P::write(part.of(d.q)[j], d_q + j * width, q.size, scale);
  }

  static INLINE Floats& vector(float* at) { return *reinterpret_cast<Floats*>(at); }

  static INLINE float dot(const char* a, const char* b, int64_t size) {
    float sums[Lanes] = {}, sum = 0;
    int64_t i = 0;
    for (; i + Lanes <= size; i += Lanes) {
      for (int lane = 0; lane < Lanes; ++lane) sums[lane] += P::read(a, i + lane) * P::read(b, i + lane);
    }
    for (; i < size; ++i) sum += P::read(a, i) * P::read(b, i);
    for (int lane = 0; lane < Lanes; ++lane) sum += sums[lane];
    return sum;
  }

  // Each two rows become one row of words.
  static INLINE void pair_rows(const float* __restrict rows, int64_t pairs, int64_t stride,
                               float* __restrict paired) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const float *low = rows + 2 * pair * stride, *high = low + stride;
      for (int64_t j = 0; j < stride; ++j) {
        paired[pair * stride + j] = same_bits<float>(to_bf16(high[j]) << 16 | to_bf16(low[j]));
      }
    }
  }
};

struct Job {
  const Attention& problem;
  const AttentionGradients* gradients;  // none in the forward pass
  float* scratch;
  int64_t floats;  // of scratch, for each thread

  template <int Lanes>
  INLINE void run(int64_t number, int thread) const {
    const int64_t* span = &problem.offsets[number / problem.heads];
    const Part part{problem, span[0], span[1] - span[0], number % problem.heads, scratch + thread * floats};
    if constexpr (Lanes == 16) {
      if (problem.bf16) return run<Kernel<Lanes, true>>(part);
    }
    run<Kernel<Lanes, false>>(part);
  }

  template <class K>
  INLINE void run(const Part& part) const {
    gradients ? K::backward(part, *gradients) : K::forward(part);
  }
};

void run(const Attention& problem, const AttentionGradients* gradients, int threads, int lanes) {
  const int64_t sets = problem.offsets.size() - 1;
  Part largest{problem, 0, 0, 0, nullptr};
  for (int64_t set = 0; set < sets; ++set) {
    largest.count = std::max(largest.count, problem.offsets[set + 1] - problem.offsets[set]);
  }
  const int64_t floats = largest.most_rows() * largest.stride();
  const std::unique_ptr<float[]> scratch(new float[threads * floats + kLine]);
  // Vectors that straddle cache lines load at half the speed.
  float* const aligned = scratch.get() + -reinterpret_cast<uintptr_t>(scratch.get()) % 64 / sizeof(float);
  run_parts<16>(Job{problem, gradients, aligned, floats}, sets * problem.heads, threads, lanes);
}

}  // namespace

int widest_lanes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")) return 16;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 8;
#endif
  return 4;
}

bool has_bf16() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

void attend(const Attention& problem, int threads, int lanes) { run(problem, nullptr, threads, lanes); }

void attend_backward(const Attention& problem, const AttentionGradients& gradients, int threads, int lanes) {
  run(problem, &gradients, threads, lanes);
}

}  // namespace posdiff

#include "norm_silu.h"

#include <algorithm>
#include <vector>

#include "parts.h"

namespace posdiff {
namespace {

// Sums are taken over this many rows at a time, so that they do not depend on the threads.
constexpr int64_t kRowsPerPart = 256;

enum class Pass { kForward, kThroughSilu, kThroughNorm };

template <Pass Which>
struct Job {
  NormSilu p;
  float* out;
  const float* upstream = nullptr;
  float* sums = nullptr;  // [parts, 2, channels] to fill; for kThroughNorm, [2, channels] to read

  template <int Lanes>
  INLINE void run(int64_t part, int) const {
    using Floats = typename Vectors<Lanes>::Floats;
    const int64_t width = p.channels / Lanes, end = std::min((part + 1) * kRowsPerPart, p.rows);
    const Floats *input = (const Floats*)p.input, *mean = (const Floats*)p.mean,
                 *gain = (const Floats*)p.gain, *inverse_spread = (const Floats*)p.inverse_spread,
                 *bias = (const Floats*)p.bias, *incoming = (const Floats*)upstream;
    Floats *result = (Floats*)out,
           *totals = (Floats*)sums + (Which == Pass::kThroughSilu ? 2 * part * width : 0);
    const float per_row = 1.f / p.rows;
    for (int64_t row = part * kRowsPerPart; row < end; ++row) {
      for (int64_t c = 0, at = row * width; c < width; ++c, ++at) {
        const Floats normal = (input[at] - mean[c]) * inverse_spread[c];
        if constexpr (Which == Pass::kThroughNorm) {
          const Floats shared = (normal * totals[c] + totals[width + c]) * per_row;
          result[at] = (result[at] - shared) * (gain[c] * inverse_spread[c]);
        } else {
          const Floats z = normal * gain[c] + bias[c];
          Floats odds = z * -kLog2E;
          odds = odds > 100.f ? Floats{} + 100.f : odds;
          Vectors<Lanes>::raise_two(odds);
          const Floats sigmoid = 1.f / (1.f + odds);
          if constexpr (Which == Pass::kForward) {
            result[at] = z * sigmoid;
          } else {
            const Floats for_z = incoming[at] * sigmoid * (1.f + z * (1.f - sigmoid));
            result[at] = for_z;
            totals[c] += for_z * normal;
            totals[width + c] += for_z;
          }
        }
      }
    }
  }
};

int64_t parts_of(const NormSilu& problem) { return (problem.rows + kRowsPerPart - 1) / kRowsPerPart; }

}  // namespace

void norm_silu_forward(const NormSilu& problem, float* out, int threads, int lanes) {
  run_parts(Job<Pass::kForward>{problem, out}, parts_of(problem), threads, lanes);
}

void norm_silu_backward(const NormSilu& problem, const float* upstream, float* for_input,
                        float* for_parameters, int threads, int lanes) {
  const int64_t parts = parts_of(problem), width = 2 * problem.channels;
  std::vector<float> sums(parts * width);
  run_parts(Job<Pass::kThroughSilu>{problem, for_input, upstream, sums.data()}, parts, threads, lanes);
  std::vector<double> totals(width);
  for (int64_t part = 0; part < parts; ++part) {
    for (int64_t i = 0; i < width; ++i) totals[i] += sums[part * width + i];
  }
  std::copy(totals.begin(), totals.end(), for_parameters);
  run_parts(Job<Pass::kThroughNorm>{problem, for_input, nullptr, for_parameters}, parts, threads, lanes);
}

}  // namespace posdiff

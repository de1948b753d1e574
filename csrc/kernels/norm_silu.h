// Batch normalisation and SiLU as one step on the CPU, in fp32 with channels last.
#pragma once

#include <cstdint>

namespace posdiff {

constexpr int64_t kChannelMultiple = 8;

// silu((input - mean) * inverse_spread * gain + bias), where the mean and the spread are those of `input`.
struct NormSilu {
  int64_t rows, channels;
  const float* input;                                // [rows, channels]
  const float *mean, *inverse_spread, *gain, *bias;  // [channels]
};

void norm_silu_forward(const NormSilu& problem, float* out, int threads, int lanes);

// `for_parameters` is [2, channels]: the gradients of the gain and of the bias.
void norm_silu_backward(const NormSilu& problem, const float* upstream, float* for_input,
                        float* for_parameters, int threads, int lanes);

}  // namespace posdiff

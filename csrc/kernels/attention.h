// Attention within packed sets on the CPU, forward and backward, in fp32 or bf16, with no N x N matrix.
#pragma once

#include <cstdint>
#include <vector>

namespace posdiff {

// A [rows, heads, size] tensor whose last axis is dense. Strides count bytes.
struct Heads {
  char* data;
  int64_t row_stride, head_stride, size;

  char* at(int64_t row, int64_t head) const { return data + row * row_stride + head * head_stride; }
};

struct Attention {
  Heads q, k, v, out;
  int64_t heads;
  std::vector<int64_t> offsets;  // set s is the rows from offsets[s] to offsets[s + 1]
  float* log_sums;               // [rows, heads]: log2 of each softmax's denominator
  bool bf16;
};

struct AttentionGradients {
  Heads q, k, v, out;
};

// The floats in the widest vector that this processor has: 4, 8 or 16.
int widest_lanes();

// Whether it multiplies bf16 in vectors of 16 lanes.
bool has_bf16();

// Fills `out` and `log_sums`.
void attend(const Attention& problem, int threads, int lanes);

// Fills the gradients of q, k and v from that of `out`.
void attend_backward(const Attention& problem, const AttentionGradients& gradients, int threads, int lanes);

}  // namespace posdiff

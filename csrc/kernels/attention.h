// Attention within packed sets on the CPU: forward only, in fp32, with no N x N matrix.
#pragma once

#include <cstdint>
#include <vector>

namespace posdiff {

// A [rows, heads, size] tensor whose last axis is dense. Strides count floats.
struct Heads {
  const float* data;
  int64_t row_stride, head_stride, size;

  const float* at(int64_t row, int64_t head) const { return data + row * row_stride + head * head_stride; }
};

struct Attention {
  Heads q, k, v;
  int64_t heads;
  std::vector<int64_t> offsets;  // set s is the rows from offsets[s] to offsets[s + 1]
  float* out;                    // dense [rows, heads, v.size]
};

// The floats in the widest vector that this processor has: 4, 8 or 16.
int widest_lanes();

void attend(const Attention& problem, int threads, int lanes);

}  // namespace posdiff

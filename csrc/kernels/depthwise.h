// The gradients of a depthwise convolution on the CPU, in fp32 with channels last.
#pragma once

#include <cstdint>

namespace posdiff {

// Weight gradients are summed over this many images at a time, so that they do not depend on the threads.
constexpr int64_t kImagesPerPart = 32;

struct Depthwise {
  int64_t images, channels, height, width, out_height, out_width, taps, stride, padding;
  const float* input;     // [images, height, width, channels]
  const float* weights;   // [taps, taps, channels]
  const float* upstream;  // [images, out_height, out_width, channels]
  float* input_gradient;  // as `input`
  float* weight_parts;    // [parts(), taps, taps, channels]

  int64_t parts() const { return (images + kImagesPerPart - 1) / kImagesPerPart; }
};

void depthwise_backward(const Depthwise& problem, int threads, int lanes);

}  // namespace posdiff

#include "depthwise.h"

#include <algorithm>

#include "parts.h"

namespace posdiff {
namespace {

INLINE void one_tap(const float* __restrict input, const float* __restrict weight,
                    const float* __restrict upstream, float* __restrict input_gradient,
                    float* __restrict weight_gradient, int64_t channels) {
  for (int64_t c = 0; c < channels; ++c) {
    input_gradient[c] += upstream[c] * weight[c];
    weight_gradient[c] += upstream[c] * input[c];
  }
}

// Taps that fall on the padding are never visited: on a 2 x 2 map that is 21 of 25.
INLINE void one_image(const Depthwise& p, int64_t image, float* weight_gradient) {
  const int64_t size = p.height * p.width * p.channels;
  const float* upstream = p.upstream + image * p.out_height * p.out_width * p.channels;
  std::fill_n(p.input_gradient + image * size, size, 0.f);
  for (int64_t row = 0; row < p.out_height; ++row) {
    for (int64_t col = 0; col < p.out_width; ++col, upstream += p.channels) {
      const int64_t top = row * p.stride - p.padding, left = col * p.stride - p.padding;
      for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + p.taps, p.height); ++y) {
        for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + p.taps, p.width); ++x) {
          const int64_t pixel = image * size + (y * p.width + x) * p.channels;
          const int64_t tap = ((y - top) * p.taps + x - left) * p.channels;
          one_tap(p.input + pixel, p.weights + tap, upstream, p.input_gradient + pixel, weight_gradient + tap,
                  p.channels);
        }
      }
    }
  }
}

struct Job {
  Depthwise p;

  template <int>  // the compiler vectorises `one_tap` itself
  INLINE void run(int64_t part, int) const {
    const int64_t size = p.taps * p.taps * p.channels, end = std::min((part + 1) * kImagesPerPart, p.images);
    float* weight_gradient = p.weight_parts + part * size;
    std::fill_n(weight_gradient, size, 0.f);
    for (int64_t image = part * kImagesPerPart; image < end; ++image) one_image(p, image, weight_gradient);
  }
};

}  // namespace

void depthwise_backward(const Depthwise& problem, int threads, int lanes) {
  run_parts(Job{problem}, problem.parts(), threads, lanes);
}

}  // namespace posdiff

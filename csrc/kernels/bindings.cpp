#include "../bindings.h"

#include <array>
#include <optional>

#include "assignment.h"
#include "attention.h"
#include "depthwise.h"
#include "norm_silu.h"

namespace posdiff {
namespace {

using Out = py::array_t<float, py::array::c_style>;
using Shape = std::vector<int64_t>;

Shape shape_of(const py::array& array) { return {array.shape(), array.shape() + array.ndim()}; }

void require_processor(int threads, int lanes) {
  require(threads > 0 && threads <= 4096, "threads must be between 1 and 4096");
  require((lanes == 4 || lanes == 8 || lanes == 16) && lanes <= widest_lanes(),
          "this processor has no vectors of that many lanes");
}

// NumPy has no bf16, so its bits come as int16.
Heads checked_heads(const py::array& array, const py::array& queries, int64_t size) {
  require(array.ndim() == 3 && array.shape(0) == queries.shape(0) && array.shape(1) == queries.shape(1),
          "q, k and v must have matching shapes [rows, heads, size]");
  require(array.shape(2) == size, "q and k, and v and out, must have matching sizes");
  const bool bf16 = py::isinstance<py::array_t<int16_t>>(array);
  require((bf16 || py::isinstance<py::array_t<float>>(array)) && array.itemsize() == queries.itemsize(),
          "the arrays must all be float32, or all bf16");
  require(!bf16 || size % 2 == 0, "heads in bf16 must have an even size");
  const py::ssize_t step = array.itemsize();
  require(size == 1 || array.strides(2) == step || array.size() == 0, "the last axis must be dense");
  require(array.strides(0) % step == 0 && array.strides(1) % step == 0, "rows and heads must be aligned");
  return {static_cast<char*>(const_cast<void*>(array.data())), array.strides(0), array.strides(1), size};
}

using Four = std::array<py::array, 4>;  // q, k, v and out

void py_attend(Four arrays, Out log_sums, std::vector<int64_t> offsets, std::optional<Four> gradients,
               int threads, int lanes) {
  const py::array &q = arrays[0], &v = arrays[2];
  require(q.ndim() == 3 && v.ndim() == 3, "q, k and v must have matching shapes [rows, heads, size]");
  const auto heads = [&](const Four& of, int at) {
    return checked_heads(of[at], q, (at < 2 ? q : v).shape(2));
  };
  require(!offsets.empty() && offsets.front() == 0 && offsets.back() == q.shape(0) &&
              std::is_sorted(offsets.begin(), offsets.end()),
          "offsets must rise from 0, with a row for each element");
  require(shape_of(log_sums) == Shape{q.shape(0), q.shape(1)}, "log_sums must have the shape [rows, heads]");
  require_processor(threads, lanes);
  const Attention problem{heads(arrays, 0), heads(arrays, 1),   heads(arrays, 2),        heads(arrays, 3),
                          q.shape(1),       std::move(offsets), log_sums.mutable_data(), q.itemsize() == 2};
  require(!problem.bf16 || (has_bf16() && lanes == 16),
          "this processor has no bf16 in vectors of that many lanes");
  std::optional<AttentionGradients> d;
  if (gradients) d = {heads(*gradients, 0), heads(*gradients, 1), heads(*gradients, 2), heads(*gradients, 3)};
  py::gil_scoped_release release;
  d ? attend_backward(problem, *d, threads, lanes) : attend(problem, threads, lanes);
}

Array<float> py_depthwise_backward(Array<float> input, Array<float> weights, Array<float> upstream,
                                   Out for_input, int stride, int padding, int threads, int lanes) {
  require_processor(threads, lanes);
  require(stride > 0 && padding >= 0, "the stride must be positive, and the padding not negative");
  require(input.ndim() == 4 && weights.ndim() == 3,
          "input and weights must have shapes of four and three axes");
  const int64_t images = input.shape(0), height = input.shape(1), width = input.shape(2),
                channels = input.shape(3);
  const int64_t taps = weights.shape(0), margin = 2 * int64_t{padding} - taps + stride;
  const int64_t out_height = (height + margin) / stride, out_width = (width + margin) / stride;
  require(shape_of(weights) == Shape{taps, taps, channels} && shape_of(for_input) == shape_of(input) &&
              shape_of(upstream) == Shape{images, out_height, out_width, channels},
          "the shapes are not those of one depthwise convolution");
  Depthwise problem{images,
                    channels,
                    height,
                    width,
                    out_height,
                    out_width,
                    taps,
                    stride,
                    padding,
                    input.data(),
                    weights.data(),
                    upstream.data(),
                    for_input.mutable_data(),
                    nullptr};
  Array<float> parts(Shape{problem.parts(), taps, taps, channels});
  problem.weight_parts = parts.mutable_data();
  {
    py::gil_scoped_release release;
    depthwise_backward(problem, threads, lanes);
  }
  return parts;
}

NormSilu checked_norm(const Array<float>& input, const Array<float>& per_channel, const Out& out) {
  require(input.ndim() == 4 && input.size() > 0 && input.shape(3) % kChannelMultiple == 0,
          "the input must have the shape [images, height, width, a multiple of 8]");
  const int64_t channels = input.shape(3);
  require(shape_of(per_channel) == Shape{4, channels} && shape_of(out) == shape_of(input),
          "the shapes are not those of one normalisation");
  const float* rows = per_channel.data();
  return {input.size() / channels, channels,           input.data(), rows, rows + channels,
          rows + 2 * channels,     rows + 3 * channels};
}

void py_norm_silu(Array<float> input, Array<float> per_channel, Out out, int threads, int lanes) {
  require_processor(threads, lanes);
  const NormSilu problem = checked_norm(input, per_channel, out);
  float* result = out.mutable_data();
  py::gil_scoped_release release;
  norm_silu_forward(problem, result, threads, lanes);
}

Array<float> py_norm_silu_backward(Array<float> input, Array<float> per_channel, Array<float> upstream,
                                   Out for_input, int threads, int lanes) {
  require_processor(threads, lanes);
  const NormSilu problem = checked_norm(input, per_channel, for_input);
  require(shape_of(upstream) == shape_of(input), "upstream must have the shape of the input");
  Array<float> for_parameters(Shape{2, problem.channels});
  float *first = for_input.mutable_data(), *second = for_parameters.mutable_data();
  {
    py::gil_scoped_release release;
    norm_silu_backward(problem, upstream.data(), first, second, threads, lanes);
  }
  return for_parameters;
}

Array<int64_t> py_assign_greedy(Array<double> positions, Array<int64_t> sizes, Array<int64_t> grids) {
  require(positions.ndim() == 2 && positions.shape(1) == 2, "positions must have the shape [pieces, 2]");
  require(sizes.ndim() == 1, "sizes must have the shape [sets]");
  require(grids.ndim() == 2 && grids.shape(0) == sizes.size() && grids.shape(1) == 2,
          "grids must have the shape [sets, 2]");
  require(all_finite(positions), "positions hold NaN or infinity");
  const int64_t *size = sizes.data(), *grid = grids.data();
  const py::ssize_t sets = sizes.size();
  int64_t total = 0;
  for (py::ssize_t set = 0; set < sets; total += size[set++]) {
    require(size[set] >= 0, "sizes must not be negative");
    require_fit(size[set], grid[2 * set], grid[2 * set + 1]);
  }
  require(total == positions.shape(0), "sizes must add up to the number of positions");

  Array<int64_t> slots(total);
  int64_t* out = slots.mutable_data();
  {
    py::gil_scoped_release release;
    for (py::ssize_t set = 0, start = 0; set < sets; start += size[set++]) {
      assign_greedy(positions.data() + 2 * start, size[set], grid[2 * set], grid[2 * set + 1], out + start);
    }
  }
  return slots;
}

}  // namespace

void bind_kernels(py::module_& module) {
  using namespace py::literals;
  module.attr("WIDEST_LANES") = widest_lanes();
  module.attr("HAS_BF16") = has_bf16();
  module.attr("CHANNEL_MULTIPLE") = kChannelMultiple;
  module.def("assign_greedy", py_assign_greedy, "positions"_a, "sizes"_a, "grids"_a);
  const auto kernel = [&](const char* name, auto function, auto... arguments) {
    module.def(name, function, arguments..., "threads"_a, "lanes"_a = widest_lanes());
  };
  kernel("attend", py_attend, "arrays"_a.noconvert(), "log_sums"_a.noconvert(), "offsets"_a,
         "gradients"_a.noconvert());
  kernel("depthwise_backward", py_depthwise_backward, "input"_a, "weights"_a, "upstream"_a,
         "for_input"_a.noconvert(), "stride"_a, "padding"_a);
  kernel("norm_silu", py_norm_silu, "input"_a, "per_channel"_a, "out"_a.noconvert());
  kernel("norm_silu_backward", py_norm_silu_backward, "input"_a, "per_channel"_a, "upstream"_a,
         "for_input"_a.noconvert());
}

}  // namespace posdiff

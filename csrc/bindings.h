// What the bindings share. Each checks every argument, then runs without the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace posdiff {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

template <class T>
bool all_finite(const Array<T>& array) {
  return std::all_of(array.data(), array.data() + array.size(), [](T value) { return std::isfinite(value); });
}

inline void require_fit(int64_t pieces, int64_t rows, int64_t cols) {
  require(rows > 0 && cols > 0 && rows <= (1 << 24) / cols, "a grid needs between 1 and 2^24 cells");
  require(pieces <= rows * cols, "there are more pieces than cells");
}

void bind_kernels(py::module_& module);
void bind_puzzle(py::module_& module);
void bind_sequence(py::module_& module);

}  // namespace posdiff

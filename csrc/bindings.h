// What the two files of bindings share.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <stdexcept>

namespace posdiff {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

void bind_kernels(py::module_& module);

}  // namespace posdiff

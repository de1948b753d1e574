#include "bindings.h"

PYBIND11_MODULE(_C, module) {
  module.doc() = "CPU kernels, assignment, ordering and puzzle search. _C.pyi documents each function.";
  posdiff::bind_kernels(module);
  posdiff::bind_puzzle(module);
  posdiff::bind_sequence(module);
}

#include <chrono>

#include "bindings.h"
#include "interruption.h"

void posdiff::check_signals() {
  using Clock = std::chrono::steady_clock;
  constexpr auto kBetweenLooks = std::chrono::milliseconds(100);  // a look waits for the GIL
  thread_local Clock::time_point last_look = Clock::now();
  if (Clock::now() - last_look < kBetweenLooks) return;
  last_look = Clock::now();
  py::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

PYBIND11_MODULE(_C, module) {
  module.doc() = "CPU kernels, assignment, ordering and puzzle search. _C.pyi documents each function.";
  posdiff::bind_kernels(module);
  posdiff::bind_puzzle(module);
  posdiff::bind_sequence(module);
}

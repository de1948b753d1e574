#include "../bindings.h"

#include "linear_order.h"

namespace posdiff {
namespace {

std::vector<std::pair<std::vector<int>, double>> py_best_orders(Array<double> before, int wanted) {
  require(before.ndim() == 2 && before.shape(0) == before.shape(1), "scores must be a square matrix");
  require(before.shape(0) > 0 && before.shape(0) <= 4096, "scores must cover between 1 and 4096 elements");
  require(all_finite(before), "scores hold NaN or infinity");
  require(wanted > 0 && wanted <= 100, "wanted must be between 1 and 100");
  const int count = before.shape(0);
  py::gil_scoped_release release;
  std::vector<std::pair<std::vector<int>, double>> result;
  for (auto& found : best_orders(before.data(), count, wanted)) result.emplace_back(found.order, found.score);
  return result;
}

}  // namespace

void bind_sequence(py::module_& module) {
  module.attr("EXACT_ORDER_LIMIT") = kExactOrderLimit;
  module.def("best_orders", py_best_orders, py::arg("before"), py::arg("wanted"));
}

}  // namespace posdiff

#include "../bindings.h"

#include <numeric>

#include "linear_order.h"
#include "local_order.h"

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

std::vector<int> py_improved_order(std::vector<int> order, Array<double> next, Array<double> before) {
  const py::ssize_t count = order.size();
  require(count > 0 && count <= 4096, "an order must have between 1 and 4096 elements");
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  require(std::is_permutation(all.begin(), all.end(), order.begin()), "an order must hold each element once");
  require(before.ndim() == 2 && before.shape(0) == count && before.shape(1) == count && next.ndim() == 2 &&
              next.shape(0) == count + 1 && next.shape(1) == count + 1,
          "before must be N x N, and next one larger each way");
  require(all_finite(next) && all_finite(before), "scores hold NaN or infinity");
  py::gil_scoped_release release;
  return improved_order(std::move(order), next.data(), before.data());
}

}  // namespace

void bind_sequence(py::module_& module) {
  module.attr("EXACT_ORDER_LIMIT") = kExactOrderLimit;
  module.def("best_orders", py_best_orders, py::arg("before"), py::arg("wanted"));
  module.def("improved_order", py_improved_order, py::arg("order"), py::arg("next"), py::arg("before"));
}

}  // namespace posdiff

// The Python module: checks every argument, then runs without the GIL.
#include <cmath>
#include <string>

#include "assignment.h"
#include "bindings.h"
#include "classical/dissimilarity.h"
#include "classical/solvers.h"
#include "linear_order.h"
#include "refine.h"

namespace posdiff {
namespace {

constexpr int64_t kMaxCells = 1 << 24;
constexpr int64_t kMaxBoardSide = 1024;

template <class T>
bool all_finite(const Array<T>& array) {
  return std::all_of(array.data(), array.data() + array.size(), [](T value) { return std::isfinite(value); });
}

bool all_below(const Array<int64_t>& array, int64_t bound) {
  return std::all_of(array.data(), array.data() + array.size(),
                     [&](int64_t v) { return v >= 0 && v < bound; });
}

void require_fit(int64_t pieces, int64_t rows, int64_t cols) {
  require(rows > 0 && cols > 0 && rows <= kMaxCells / cols, "a grid needs between 1 and 2^24 cells");
  require(pieces <= rows * cols, "there are more pieces than cells");
}

Puzzle checked_puzzle(py::ssize_t pieces, int rows, int cols, bool rotation) {
  require_fit(pieces, rows, cols);
  require(pieces > 0, "a puzzle needs at least one piece");
  require(rows <= kMaxBoardSide && cols <= kMaxBoardSide, "a puzzle has at most 1024 rows and columns");
  return {static_cast<int>(pieces), rows, cols, rotation};
}

py::tuple slots_and_turns(const Board& board, int pieces) {
  Array<int64_t> slots(pieces), turns(pieces);
  for (int cell = 0; cell < board.cells(); ++cell) {
    const int pose = board.poses[cell];
    if (pose == kEmpty) continue;
    slots.mutable_at(piece_of(pose)) = cell;
    turns.mutable_at(piece_of(pose)) = pose & 3;
  }
  return py::make_tuple(slots, turns);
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

py::tuple py_refine(Array<int64_t> slots, Array<int64_t> turns, Array<bool> pinned, Array<int64_t> mates,
                    Array<float> gains, float toll, int rows, int cols, bool rotation, int patience) {
  const Puzzle puzzle = checked_puzzle(slots.size(), rows, cols, rotation);
  require(slots.ndim() == 1 && turns.size() == slots.size() && pinned.size() == slots.size(),
          "slots, turns and pinned must have the shape [pieces]");
  require(mates.ndim() == 2 && gains.ndim() == 2 && mates.shape(0) == 4 * slots.size() &&
              gains.shape(0) == mates.shape(0) && gains.shape(1) == mates.shape(1),
          "mates and gains must have the shape [4 * pieces, candidates]");
  require(all_below(slots, rows * cols), "a slot lies outside the grid");
  require(all_below(turns, rotation ? 4 : 1), "turns must be 0 to 3, and 0 without rotation");
  require(all_below(mates, 4 * slots.size()), "a mate is not a side of this puzzle");
  require(all_finite(gains) && std::isfinite(toll), "gains hold NaN or infinity");
  Board board(rows, cols);
  for (int piece = 0; piece < puzzle.pieces; ++piece) {
    require(board.poses[slots.data()[piece]] == kEmpty, "two pieces share a slot");
    board.poses[slots.data()[piece]] = 4 * piece + turns.data()[piece];
  }
  const Candidates candidates{mates.data(), gains.data(), static_cast<int>(mates.shape(1)), toll};
  const std::vector<char> fixed(pinned.data(), pinned.data() + puzzle.pieces);
  {
    py::gil_scoped_release release;
    board = refine(puzzle, board, candidates, fixed, patience);
  }
  return slots_and_turns(board, puzzle.pieces);
}

// Per piece, the share of its seams that join best buddies.
std::vector<float> buddy_shares(const Board& board, const SideTable& dissimilarity) {
  const std::vector<Closest> closest = closest_mates(dissimilarity);
  std::vector<float> shares(dissimilarity.sides() / 4), seams(shares.size());
  board.total([&](int a, int b) {
    for (int piece : {piece_of(a), piece_of(b)}) {
      shares[piece] += (best_buddies(closest, a, b) - shares[piece]) / ++seams[piece];
    }
    return 0;
  });
  return shares;
}

template <auto Measure, auto Place>
py::tuple py_classical(Array<float> pieces, int rows, int cols, bool rotation) {
  require(pieces.ndim() == 4 && pieces.shape(1) >= 2 && pieces.shape(2) >= 2 && pieces.shape(3) == 3,
          "pieces must have the shape [pieces, height >= 2, width >= 2, 3]");
  require(!rotation || pieces.shape(1) == pieces.shape(2), "rotation needs square pieces");
  require(
      std::all_of(pieces.data(), pieces.data() + pieces.size(), [](float v) { return std::abs(v) < 1e4f; }),
      "pieces hold NaN or values that are no colours");
  const Puzzle puzzle = checked_puzzle(pieces.shape(0), rows, cols, rotation);
  const Pixels pixels{pieces.data(), static_cast<int>(pieces.shape(1)), static_cast<int>(pieces.shape(2))};
  Board board(rows, cols);
  std::vector<float> confidence;
  {
    py::gil_scoped_release release;
    const SideTable dissimilarity = Measure(puzzle, pixels);
    board = Place(puzzle, dissimilarity);
    confidence = buddy_shares(board, dissimilarity);
  }
  const py::tuple placed = slots_and_turns(board, puzzle.pieces);
  return py::make_tuple(placed[0], placed[1], Array<float>(puzzle.pieces, confidence.data()));
}

}  // namespace
}  // namespace posdiff

PYBIND11_MODULE(_C, module) {
  using namespace posdiff;
  using namespace py::literals;
  module.doc() = "CPU kernels, assignment, ordering and puzzle search. _C.pyi documents each function.";
  module.attr("EXACT_ORDER_LIMIT") = kExactOrderLimit;
  bind_kernels(module);
  module.def("assign_greedy", py_assign_greedy, "positions"_a, "sizes"_a, "grids"_a);
  module.def("best_orders", py_best_orders, "before"_a, "wanted"_a);
  module.def("refine", py_refine, "slots"_a, "turns"_a, "pinned"_a, "mates"_a, "gains"_a, "toll"_a, "rows"_a,
             "cols"_a, "rotation"_a, "patience"_a);
  const auto classical = [&](const char* name, auto solve) {
    module.def(name, solve, "pieces"_a, "rows"_a, "cols"_a, "rotation"_a);
  };
  classical("pomeranz", py_classical<prediction_lpq, place_pomeranz>);
  classical("gallagher", py_classical<mahalanobis_gradient, place_gallagher>);
  classical("paikin_tal", py_classical<prediction_l1, place_paikin_tal>);
}

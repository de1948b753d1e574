#include "../bindings.h"

#include <pybind11/functional.h>

#include <optional>

#include "classical/dissimilarity.h"
#include "classical/solvers.h"
#include "refine.h"
#include "shortlist.h"

namespace posdiff {
namespace {

constexpr int64_t kMaxBoardSide = 1024;

bool all_below(const Array<int64_t>& array, int64_t bound) {
  return std::all_of(array.data(), array.data() + array.size(),
                     [&](int64_t v) { return v >= 0 && v < bound; });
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

py::list py_refine(Array<int64_t> slots, Array<int64_t> turns, Array<bool> pinned, Array<int64_t> mates,
                   Array<float> gains, float seam_cost, int rows, int cols, bool rotation, int patience,
                   bool square, std::optional<Array<float>> frame, std::optional<Array<float>> places,
                   int64_t moves, int islands, int threads, std::function<void()> report) {
  Puzzle puzzle = checked_puzzle(slots.size(), rows, cols, rotation);
  puzzle.transposes = rotation && square;
  require(slots.ndim() == 1 && turns.size() == slots.size() && pinned.size() == slots.size(),
          "slots, turns and pinned must have the shape [pieces]");
  require(mates.ndim() == 2 && gains.ndim() == 2 && mates.shape(0) == 4 * slots.size() &&
              gains.shape(0) == mates.shape(0) && gains.shape(1) == mates.shape(1),
          "mates and gains must have the shape [4 * pieces, candidates]");
  require(all_below(slots, rows * cols), "a slot lies outside the grid");
  require(all_below(turns, rotation ? 4 : 1), "turns must be 0 to 3, and 0 without rotation");
  require(all_below(mates, 4 * slots.size()), "a mate is not a side of this puzzle");
  require(all_finite(gains) && std::isfinite(seam_cost), "gains hold NaN or infinity");
  require(!frame || (frame->size() == 4 * slots.size() && all_finite(*frame)),
          "frame must hold a finite gain for each side");
  require(!places || (places->size() == (rows + cols) * slots.size() && all_finite(*places)),
          "places must hold finite gains of the shape [pieces, rows + cols]");
  require(islands > 0 && moves >= 0, "a search needs an island, and a count of moves");
  Board board(rows, cols);
  for (int piece = 0; piece < puzzle.pieces; ++piece) {
    require(board.poses[slots.data()[piece]] == kEmpty, "two pieces share a slot");
    board.poses[slots.data()[piece]] = 4 * piece + turns.data()[piece];
  }
  const Evidence evidence{mates.data(),
                          gains.data(),
                          static_cast<int>(mates.shape(1)),
                          seam_cost,
                          frame ? frame->data() : nullptr,
                          places ? places->data() : nullptr};
  const Effort effort{patience, moves, islands, threads, std::move(report)};
  const std::vector<char> fixed(pinned.data(), pinned.data() + puzzle.pieces);
  std::vector<Board> found;
  {
    py::gil_scoped_release release;
    found = refine(puzzle, board, Fitness(puzzle, evidence), fixed, effort);
  }
  py::list placed;
  for (const Board& one : found) placed.append(slots_and_turns(one, puzzle.pieces));
  return placed;
}

Shortlists checked_shortlists(int sides, int keep, float floor) {
  require(sides > 0 && keep > 0, "shortlists need sides, and room for a mate");
  return {sides, keep, floor};
}

void py_offer(Shortlists& lists, Array<float> logits, Array<int64_t> sides, Array<int64_t> others) {
  require(logits.ndim() == 2 && logits.shape(0) == sides.size() && logits.shape(1) == others.size(),
          "logits must have the shape [sides, others]");
  require(all_below(sides, lists.sides()) && all_below(others, lists.sides()), "a side is out of range");
  lists.offer(logits.data(), sides.data(), sides.size(), others.data(), others.size());
}

py::tuple py_kept(const Shortlists& lists) {
  Array<int64_t> mates({lists.sides(), lists.keep()});
  Array<float> logits({lists.sides(), lists.keep()});
  int64_t* next_mate = mates.mutable_data();
  float* next_logit = logits.mutable_data();
  for (int side = 0; side < lists.sides(); ++side) {
    for (const auto& [logit, mate] : lists.by_mate(side)) *next_logit++ = logit, *next_mate++ = mate;
  }
  return py::make_tuple(mates, logits);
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

Pixels checked_pixels(const Array<float>& pieces, bool rotation) {
  require(pieces.ndim() == 4 && pieces.shape(1) >= 2 && pieces.shape(2) >= 2 && pieces.shape(3) == 3,
          "pieces must have the shape [pieces, height >= 2, width >= 2, 3]");
  require(!rotation || pieces.shape(1) == pieces.shape(2), "rotation needs square pieces");
  require(
      std::all_of(pieces.data(), pieces.data() + pieces.size(), [](float v) { return std::abs(v) < 1e4f; }),
      "pieces hold NaN or values that are no colours");
  return {pieces.data(), static_cast<int>(pieces.shape(1)), static_cast<int>(pieces.shape(2))};
}

template <auto Measure>
Array<float> py_measure(Array<float> pieces, bool rotation) {
  const Pixels pixels = checked_pixels(pieces, rotation);
  const SideTable table = Measure(checked_puzzle(pieces.shape(0), 1, pieces.shape(0), rotation), pixels);
  Array<float> values({table.sides(), table.sides()});
  std::fill_n(values.mutable_data(), values.size(), kInfinity);
  table.each_pair([&](int side, int mate) { values.mutable_at(side, mate) = table(side, mate); });
  return values;
}

template <auto Measure, auto Place>
py::tuple py_classical(Array<float> pieces, int rows, int cols, bool rotation) {
  const Pixels pixels = checked_pixels(pieces, rotation);
  const Puzzle puzzle = checked_puzzle(pieces.shape(0), rows, cols, rotation);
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

void bind_puzzle(py::module_& module) {
  using namespace py::literals;
  module.def("refine", py_refine, "slots"_a, "turns"_a, "pinned"_a, "mates"_a, "gains"_a, "seam_cost"_a,
             "rows"_a, "cols"_a, "rotation"_a, "patience"_a, "square"_a = true, "frame"_a = py::none(),
             "places"_a = py::none(), "moves"_a = 0, "islands"_a = 1, "threads"_a = 1,
             "report"_a = py::none());
  py::class_<Shortlists>(module, "Shortlists")
      .def(py::init(&checked_shortlists), "sides"_a, "keep"_a, "floor"_a)
      .def("offer", py_offer, "logits"_a, "sides"_a, "others"_a)
      .def("kept", py_kept);
  const auto classical = [&](const char* name, auto solve) {
    module.def(name, solve, "pieces"_a, "rows"_a, "cols"_a, "rotation"_a);
  };
  classical("pomeranz", py_classical<prediction_lpq, place_pomeranz>);
  classical("gallagher", py_classical<mahalanobis_gradient, place_gallagher>);
  classical("paikin_tal", py_classical<prediction_l1, place_paikin_tal>);
  module.def("prediction_l1", py_measure<prediction_l1>, "pieces"_a, "rotation"_a);
  module.def("prediction_lpq", py_measure<prediction_lpq>, "pieces"_a, "rotation"_a);
  module.def("mahalanobis_gradient", py_measure<mahalanobis_gradient>, "pieces"_a, "rotation"_a);
}

}  // namespace posdiff

// Gallagher (2012): a minimum spanning tree whose pieces never overlap, trimmed to the frame and filled.
#include <map>
#include <numeric>
#include <tuple>

#include "solvers.h"

namespace posdiff {
namespace {

constexpr size_t kEdgesPerSide = 16;

using Spot = std::pair<int, int>;  // row, column
using Tree = std::map<Spot, int>;  // the pose at each spot

Spot turn_spot(Spot spot, int turns) {
  for (; turns > 0; --turns) spot = {-spot.second, spot.first};
  return spot;
}

class Forest {
 public:
  explicit Forest(int pieces) : trees_(pieces), tree_of_(pieces), spots_(pieces) {
    std::iota(tree_of_.begin(), tree_of_.end(), 0);
    for (int piece = 0; piece < pieces; ++piece) trees_[piece][{0, 0}] = 4 * piece;
  }

  // Joins two trees along a seam, unless pieces would overlap.
  void join(int side, int mate) {
    if (tree_of_[piece_of(side)] == tree_of_[piece_of(mate)]) return;
    if (tree(side).size() < tree(mate).size()) std::swap(side, mate);
    Tree &kept = tree(side), &moved = tree(mate);
    const int direction = direction_of(side), turns = (direction_of(mate) - opposite(direction)) & 3;
    const Spot anchor = spots_[piece_of(side)], pivot = turn_spot(spots_[piece_of(mate)], turns);
    const auto destination = [&](Spot from) {
      const Spot spot = turn_spot(from, turns);
      return Spot{spot.first - pivot.first + anchor.first + kRowStep[direction],
                  spot.second - pivot.second + anchor.second + kColStep[direction]};
    };
    for (const auto& [spot, pose] : moved) {
      if (kept.count(destination(spot))) return;
    }
    for (const auto& [spot, pose] : moved) {
      kept[spots_[piece_of(pose)] = destination(spot)] = turned(pose, turns);
      tree_of_[piece_of(pose)] = tree_of_[piece_of(side)];
    }
    moved.clear();
  }

  const Tree& largest() const {
    return *std::max_element(trees_.begin(), trees_.end(),
                             [](auto& a, auto& b) { return a.size() < b.size(); });
  }

 private:
  Tree& tree(int side) { return trees_[tree_of_[piece_of(side)]]; }
  int direction_of(int side) { return (side - tree(side).at(spots_[piece_of(side)])) & 3; }

  std::vector<Tree> trees_;
  std::vector<int> tree_of_;
  std::vector<Spot> spots_;
};

// The part of a tree inside the placing of the frame that holds most pieces.
Board trim(const Puzzle& puzzle, const Tree& tree) {
  Board best(puzzle.rows, puzzle.cols);
  int most = 0;
  for (int turns = 0; turns < (puzzle.rotation ? 2 : 1); ++turns) {
    std::vector<std::pair<Spot, int>> pieces;
    Spot low{1 << 30, 1 << 30}, high{-low.first, -low.second};
    for (const auto& [from, pose] : tree) {
      const Spot spot = turn_spot(from, turns);
      pieces.push_back({spot, turned(pose, turns)});
      low = {std::min(low.first, spot.first), std::min(low.second, spot.second)};
      high = {std::max(high.first, spot.first), std::max(high.second, spot.second)};
    }
    for (int top = low.first; top <= std::max(low.first, high.first - puzzle.rows + 1); ++top) {
      for (int left = low.second; left <= std::max(low.second, high.second - puzzle.cols + 1); ++left) {
        Board board(puzzle.rows, puzzle.cols);
        int inside = 0;
        for (const auto& [spot, pose] : pieces) {
          const int row = spot.first - top, col = spot.second - left;
          if (row < 0 || row >= puzzle.rows || col < 0 || col >= puzzle.cols) continue;
          board.poses[row * puzzle.cols + col] = pose;
          ++inside;
        }
        if (inside > most) std::tie(most, best) = std::tie(inside, board);
      }
    }
  }
  return best;
}

}  // namespace

Board place_gallagher(const Puzzle& puzzle, const SideTable& dissimilarity) {
  const std::vector<Closest> closest = closest_mates(dissimilarity);
  const auto ratio = [&](int a, int b) {
    return (closest[a].ratio(dissimilarity(a, b)) + closest[b].ratio(dissimilarity(a, b))) / 2;
  };

  std::vector<std::tuple<float, int, int>> edges, of_side;
  for (int side = 0; side < dissimilarity.sides(); ++side) {
    of_side.clear();
    dissimilarity.each_mate(side, [&](int mate) { of_side.emplace_back(ratio(side, mate), side, mate); });
    const auto end = of_side.begin() + std::min(kEdgesPerSide, of_side.size());
    std::partial_sort(of_side.begin(), end, of_side.end());
    edges.insert(edges.end(), of_side.begin(), end);
  }
  std::sort(edges.begin(), edges.end());
  Forest forest(puzzle.pieces);
  for (const auto& [weight, side, mate] : edges) forest.join(side, mate);

  const Board trimmed = trim(puzzle, forest.largest());
  Canvas canvas(puzzle);
  for (int cell = 0; cell < trimmed.cells(); ++cell) {
    if (trimmed.poses[cell] != kEmpty) canvas.copy(trimmed, {cell});
  }
  // With pieces missing, the best-surrounded holes are the true ones, so they must not go first.
  const bool complete = puzzle.pieces == trimmed.cells();
  canvas.grow([&](int at) {
    Proposal best = best_fit(puzzle, canvas, at, [&](int a, int b) { return -ratio(a, b); });
    best.priority = 1 / (1 - best.priority) + (complete ? count_neighbours(canvas, at) : 0);
    return best;
  });
  return canvas.board();
}

}  // namespace posdiff

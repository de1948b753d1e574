// Pomeranz, Shemesh and Ben-Shahar (2011): place greedily, keep the largest segment of best buddies,
// and regrow round it while the share of best-buddy seams rises.
#include <cmath>
#include <random>

#include "solvers.h"

namespace posdiff {
namespace {

constexpr int kSeeds = 10;

// exp(-dissimilarity / the side's first quartile), averaged over both sides.
SideTable quartile_compatibility(SideTable table) {
  std::vector<float> row;
  for (int side = 0; side < table.sides(); ++side) {
    row.clear();
    table.each_mate(side, [&](int mate) { row.push_back(table(side, mate)); });
    if (row.empty()) continue;
    std::nth_element(row.begin(), row.begin() + row.size() / 4, row.end());
    const float quartile = row[row.size() / 4] + 1e-6f;
    table.each_mate(side, [&](int mate) { table(side, mate) = std::exp(-table(side, mate) / quartile); });
  }
  table.symmetrise();
  return table;
}

template <class Holds>
std::vector<int> largest_segment(const Board& board, Holds holds) {
  std::vector<int> largest;
  std::vector<char> seen(board.cells());
  for (int cell = 0; cell < board.cells(); ++cell) {
    if (seen[cell] || board.poses[cell] == kEmpty) continue;
    const std::vector<int> segment = board.segment(cell, holds);
    for (int member : segment) seen[member] = true;
    if (segment.size() > largest.size()) largest = segment;
  }
  return largest;
}

}  // namespace

Board place_pomeranz(const Puzzle& puzzle, const SideTable& dissimilarity) {
  const std::vector<Closest> closest = closest_mates(dissimilarity);
  const SideTable compatibility = quartile_compatibility(dissimilarity);
  const auto buddies = [&](int a, int b) { return best_buddies(closest, a, b); };

  // With pieces missing, the best-surrounded holes are the true ones, so they must not go first.
  const bool complete = puzzle.pieces == puzzle.rows * puzzle.cols;
  Canvas canvas(puzzle);
  const auto propose = [&](int at) {
    Proposal best = best_fit(puzzle, canvas, at, [&](int a, int b) { return compatibility(a, b); });
    int agreeing = 0;
    for (int direction = 0; direction < 4; ++direction) {
      const int side = canvas.touching(at, direction);
      agreeing += side != kEmpty && buddies(side, side_facing(best.pose, direction));
    }
    best.priority += 2 * agreeing + (complete ? 0.1f * count_neighbours(canvas, at) : 0);
    return best;
  };

  std::mt19937 random(0);
  Board best(puzzle.rows, puzzle.cols);
  double best_score = -1;
  for (int seed = 0; seed < kSeeds; ++seed) {
    canvas.clear();
    canvas.put(canvas.spot(0, 0), 4 * static_cast<int>(random() % puzzle.pieces));
    for (double previous = -1;;) {
      canvas.grow(propose);
      const Board board = canvas.board();
      const double score = board.total(buddies);
      if (score <= previous) break;
      previous = score;
      if (score > best_score) {
        best = board;
        best_score = score;
      }
      canvas.clear();
      canvas.copy(board, largest_segment(board, buddies));
    }
  }
  return best;
}

}  // namespace posdiff

// Rolling a board: what leaves at one edge comes back at the other.
#pragma once

#include <algorithm>
#include <vector>

#include "fitness.h"

namespace posdiff {

// The fitness of each roll to the right (axis 0) or down (axis 1), but for a constant. A roll parts the two
// lines that it takes to the edges, and moves every piece; the other axis is untouched.
inline std::vector<double> roll_merits(const Board& board, const Fitness& fitness, int axis) {
  const int lines = axis ? board.rows : board.cols, stride = axis ? board.cols : 1;
  std::vector<double> merits(lines);
  for (int cell = 0; cell < board.cells(); ++cell) {
    const int pose = board.poses[cell], line = axis ? cell / board.cols : cell % board.cols;
    if (pose == kEmpty) continue;
    if (const int next = board.poses[cell + ((line + 1) % lines - line) * stride]; next != kEmpty) {
      merits[lines - 1 - line] -= fitness.of_seam(side_facing(pose, axis), side_facing(next, opposite(axis)));
    }
    for (int to = 0; to < lines; ++to) {
      merits[to < line ? to - line + lines : to - line] += fitness.of_line(pose, axis, to);
    }
  }
  return merits;
}

inline Board rolled(const Board& board, int down, int right) {
  Board result(board.rows, board.cols);
  for (int cell = 0; cell < board.cells(); ++cell) {
    const int row = (cell / board.cols + down) % board.rows, col = (cell % board.cols + right) % board.cols;
    result.poses[row * board.cols + col] = board.poses[cell];
  }
  return result;
}

inline Board best_roll(const Board& board, const Fitness& fitness) {
  const auto best = [&](int axis) {
    std::vector<double> merits = roll_merits(board, fitness, axis);
    merits[0] += kBetter;
    return static_cast<int>(std::max_element(merits.begin(), merits.end()) - merits.begin());
  };
  return rolled(board, best(1), best(0));
}

}  // namespace posdiff

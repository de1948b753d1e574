// The search for the board of most fitness. It is seeded, and never moves a pinned piece.
#pragma once

#include <functional>
#include <vector>

#include "fitness.h"

namespace posdiff {

struct Effort {
  int patience;                  // fruitless children in a row that end an evolution
  int64_t moves;                 // of each annealing
  int islands;                   // searches that do not see each other
  int threads;                   // the result does not depend on them
  std::function<void()> report;  // called as each search ends
};

// A board with at least the fitness of `start`; then, if there are several islands, what each of them found.
std::vector<Board> refine(const Puzzle& puzzle, const Board& start, const Fitness& fitness,
                          const std::vector<char>& pinned, const Effort& effort);

}  // namespace posdiff

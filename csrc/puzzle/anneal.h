// Simulated annealing of a board, with moves that carry whole clusters of well-joined pieces.
#pragma once

#include <cstdint>
#include <vector>

#include "fitness.h"

namespace posdiff {

// The best board met in so many moves, at its best roll. Pinned pieces stay as they are.
Board anneal(const Puzzle& puzzle, const Board& start, const Fitness& fitness,
             const std::vector<char>& pinned, int64_t moves, int seed);

}  // namespace posdiff

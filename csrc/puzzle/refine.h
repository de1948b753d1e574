// Seam-guided refinement of a placement.
#pragma once

#include <cstdint>
#include <vector>

#include "board.h"

namespace posdiff {

// Each side's likeliest mates: row-major [4 * pieces, per_side]. A seam that is not listed gains 0.
struct Candidates {
  const int64_t* mates;
  const float* gains;
  int per_side;
  float toll;  // charged for every seam, so that a piece gains nothing by moving into a hole
};

// A board whose seams gain at least as much as `start`'s. Pinned pieces stay as they are in `start`.
// The search is seeded, and ends after `patience` attempts in a row have found nothing better.
Board refine(const Puzzle& puzzle, const Board& start, Candidates candidates, const std::vector<char>& pinned,
             int patience);

}  // namespace posdiff

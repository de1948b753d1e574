// The classical puzzle solvers. docs/methods.md lists where each departs from its paper.
#pragma once

#include "side_table.h"

namespace posdiff {

Board place_pomeranz(const Puzzle& puzzle, const SideTable& dissimilarity);
Board place_gallagher(const Puzzle& puzzle, const SideTable& dissimilarity);
Board place_paikin_tal(const Puzzle& puzzle, const SideTable& dissimilarity);

}  // namespace posdiff

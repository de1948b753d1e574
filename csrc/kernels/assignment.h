// Greedy assignment of positions to grid cells.
#pragma once

#include <cstdint>

namespace posdiff {

// Matches the closest free (piece, cell) pair first; ties go to the lower piece, then the lower cell.
// `positions` holds `count` finite (row, column) pairs in cells, and count <= rows * cols.
void assign_greedy(const double* positions, int count, int rows, int cols, int64_t* slots);

}  // namespace posdiff

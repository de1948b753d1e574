// A local search for the order with the best score:
//
//   sum over places p of next[order[p]][order[p + 1]]  +  sum over places p < q of before[order[p]][order[q]]
//
// `next` has one more row and column, which stand for the start and the end.
#pragma once

#include <vector>

namespace posdiff {

// Exchanges two neighbouring runs, or reverses one, until no such move gains. Both matrices are row-major.
std::vector<int> improved_order(std::vector<int> order, const double* next, const double* before);

}  // namespace posdiff

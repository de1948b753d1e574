// The orders of a set that agree best with pairwise precedence scores.
#pragma once

#include <vector>

namespace posdiff {

constexpr int kExactOrderLimit = 16;

struct ScoredOrder {
  double score;            // sum of before[i][j] over all pairs with i placed before j
  std::vector<int> order;  // elements, first to last
};

// Up to `wanted` orders, best first: exact up to kExactOrderLimit elements, a local optimum and its
// best neighbours beyond. `before` is a row-major count x count matrix.
std::vector<ScoredOrder> best_orders(const double* before, int count, int wanted);

}  // namespace posdiff

#include "local_order.h"

#include <algorithm>

#include "../interruption.h"

namespace posdiff {
namespace {

constexpr double kLeastGain = 1e-6;

// Places count from 1, and the places 0 and count + 1 hold the start and the end.
class Search {
 public:
  Search(const std::vector<int>& order, const double* next, const double* before)
      : count_(order.size()), next_(next), before_(before), at_(order), turned_((count_ + 2) * (count_ + 2)) {
    at_.insert(at_.begin(), count_);
    at_.push_back(count_);
    tabulate();
  }

  std::vector<int> run() {
    for (bool gained = true; gained;) {
      gained = false;
      for (int first = 1; first < count_; ++first) {
        heed_interruption();
        while (move_from(first)) gained = true;
      }
    }
    return {at_.begin() + 1, at_.end() - 1};
  }

 private:
  double join(int from, int to) const { return next_[at_[from] * (count_ + 1) + at_[to]]; }
  double& turned(int rows, int cols) { return turned_[rows * (count_ + 2) + cols]; }

  // turned(r, c) sums what each pair of places p < q gains by changing sides, over p < r and q < c.
  void tabulate() {
    for (int p = 1; p <= count_; ++p) {
      double row = 0;
      for (int q = 1; q <= count_; ++q) {
        if (p < q) row += before_[at_[q] * count_ + at_[p]] - before_[at_[p] * count_ + at_[q]];
        turned(p + 1, q + 1) = turned(p, q + 1) + row;
      }
    }
  }

  // Of the pairs with p in [p0, p1) and q in [q0, q1).
  double gain_of_pairs(int p0, int p1, int q0, int q1) {
    return turned(p1, q1) - turned(p0, q1) - turned(p1, q0) + turned(p0, q0);
  }

  // Makes the best move that begins at this place, if it gains.
  bool move_from(int first) {
    double best = kLeastGain, backwards = 0;
    int best_middle = 0, best_end = 0;
    const auto offer = [&](double gain, int middle, int end) {
      if (gain > best) best = gain, best_middle = middle, best_end = end;
    };
    for (int end = first + 2; end <= count_ + 1; ++end) {
      const double parted = join(first - 1, first) + join(end - 1, end), closed = join(end - 1, first);
      backwards += join(end - 1, end - 2) - join(end - 2, end - 1);
      const double ends = join(first - 1, end - 1) + join(first, end) - parted;
      offer(ends + backwards + gain_of_pairs(first, end, first, end), first, end);
      for (int middle = first + 1; middle < end; ++middle) {
        const double joins =
            join(first - 1, middle) + closed + join(middle - 1, end) - join(middle - 1, middle);
        offer(joins - parted + gain_of_pairs(first, middle, middle, end), middle, end);
      }
    }
    if (best_end == 0) return false;
    const auto begin = at_.begin();
    if (best_middle == first) std::reverse(begin + first, begin + best_end);
    std::rotate(begin + first, begin + best_middle, begin + best_end);
    tabulate();
    return true;
  }

  int count_;
  const double *next_, *before_;
  std::vector<int> at_;
  std::vector<double> turned_;
};

}  // namespace

std::vector<int> improved_order(std::vector<int> order, const double* next, const double* before) {
  return Search(order, next, before).run();
}

}  // namespace posdiff

#include "linear_order.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace posdiff {
namespace {

constexpr int kRestarts = 30;

// Dynamic programming over subsets, keeping the `wanted` best ways to order each as a prefix.
std::vector<ScoredOrder> exact_orders(const double* before, int count, int wanted) {
  struct Prefix {
    double score;
    int last, parent;
  };
  std::vector<std::vector<Prefix>> best(size_t{1} << count);
  best[0] = {{0.0, -1, -1}};
  std::vector<Prefix> options;
  for (size_t subset = 1; subset < best.size(); ++subset) {
    options.clear();
    for (int last = 0; last < count; ++last) {
      if (!(subset >> last & 1)) continue;
      const size_t rest = subset ^ (size_t{1} << last);
      double gain = 0;
      for (int other = 0; other < count; ++other) {
        if (rest >> other & 1) gain += before[other * count + last];
      }
      for (int parent = 0; parent < static_cast<int>(best[rest].size()); ++parent) {
        options.push_back({best[rest][parent].score + gain, last, parent});
      }
    }
    std::stable_sort(options.begin(), options.end(), [](auto& a, auto& b) { return a.score > b.score; });
    best[subset].assign(options.begin(), options.begin() + std::min<size_t>(wanted, options.size()));
  }

  std::vector<ScoredOrder> orders;
  for (Prefix prefix : best.back()) {
    ScoredOrder found{prefix.score, std::vector<int>(count)};
    size_t subset = best.size() - 1;
    for (int place = count - 1; place >= 0; --place) {
      found.order[place] = prefix.last;
      subset ^= size_t{1} << prefix.last;
      prefix = best[subset][prefix.parent];
    }
    orders.push_back(std::move(found));
  }
  return orders;
}

struct Move {
  double gain;
  int from, to;
};

class LocalSearch {
 public:
  LocalSearch(const double* before, int count) : before_(before), count_(count) {}

  std::vector<ScoredOrder> run(int wanted) const {
    ScoredOrder best = climb(by_net_wins());
    std::mt19937 random(0);
    for (int restart = 0; restart < kRestarts; ++restart) {
      std::vector<int> shaken = best.order;
      for (int kick = 0; kick < count_ / 4; ++kick) {
        const int from = random() % count_, to = random() % count_;
        apply({0, from, to}, shaken);
      }
      const ScoredOrder other = climb(shaken);
      if (other.score > best.score) best = other;
    }
    return with_neighbours(best, wanted);
  }

 private:
  double margin(int first, int second) const {
    return before_[first * count_ + second] - before_[second * count_ + first];
  }

  std::vector<int> by_net_wins() const {
    std::vector<double> wins(count_);
    for (int i = 0; i < count_; ++i) {
      for (int j = 0; j < count_; ++j) wins[i] += margin(i, j);
    }
    std::vector<int> order(count_);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return wins[a] > wins[b]; });
    return order;
  }

  template <class Visit>
  void each_move(const std::vector<int>& order, int from, Visit visit) const {
    for (int step : {-1, 1}) {
      double gain = 0;
      for (int to = from + step; to >= 0 && to < count_; to += step) {
        gain -= step * margin(order[from], order[to]);
        visit(Move{gain, from, to});
      }
    }
  }

  static void apply(Move move, std::vector<int>& order) {
    const int element = order[move.from];
    order.erase(order.begin() + move.from);
    order.insert(order.begin() + move.to, element);
  }

  // Moves one element at a time to its best place, until none gains.
  ScoredOrder climb(std::vector<int> order) const {
    for (bool moved = true; moved;) {
      moved = false;
      for (int from = 0; from < count_; ++from) {
        Move best{1e-9, from, from};
        each_move(order, from, [&](Move move) { best = move.gain > best.gain ? move : best; });
        moved |= best.to != from;
        apply(best, order);
      }
    }
    double score = 0;
    for (int i = 0; i < count_; ++i) {
      for (int j = i + 1; j < count_; ++j) score += before_[order[i] * count_ + order[j]];
    }
    return {score, order};
  }

  std::vector<ScoredOrder> with_neighbours(const ScoredOrder& best, int wanted) const {
    std::vector<Move> moves;
    for (int from = 0; from < count_; ++from) {
      each_move(best.order, from, [&](Move move) {
        if (move.to != from - 1) moves.push_back(move);  // one step back repeats another's step forward
      });
    }
    std::stable_sort(moves.begin(), moves.end(), [](Move a, Move b) { return a.gain > b.gain; });
    moves.resize(std::min<size_t>(wanted - 1, moves.size()));
    std::vector<ScoredOrder> orders{best};
    for (Move move : moves) {
      orders.push_back({best.score + move.gain, best.order});
      apply(move, orders.back().order);
    }
    return orders;
  }

  const double* before_;
  int count_;
};

}  // namespace

std::vector<ScoredOrder> best_orders(const double* before, int count, int wanted) {
  if (count <= kExactOrderLimit) return exact_orders(before, count, wanted);
  return LocalSearch(before, count).run(wanted);
}

}  // namespace posdiff

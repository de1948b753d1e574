// Each side's likeliest mates, from a stream of scored seams.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "board.h"

namespace posdiff {

class Shortlists {
 public:
  using Entry = std::pair<float, int>;  // a logit, and the mate

  // A list that is never filled keeps entries of `floor`, with side 0.
  Shortlists(int sides, int keep, float floor)
      : keep_(keep), floor_(floor), heaps_(size_t{1} * sides * keep, {floor, 0}), thresholds_(sides, floor) {}

  int sides() const { return static_cast<int>(thresholds_.size()); }
  int keep() const { return keep_; }

  // Row-major logits of the seams between two groups of sides. Each is offered to both of its ends,
  // and may be offered again.
  void offer(const float* logits, const int64_t* sides, int rows, const int64_t* others, int cols) {
    for (int row = 0; row < rows; ++row, logits += cols) {
      for (int col = 0; col < cols; ++col) {
        if (logits[col] > thresholds_[sides[row]]) admit(sides[row], {logits[col], others[col]});
        if (logits[col] > thresholds_[others[col]]) admit(others[col], {logits[col], sides[row]});
      }
    }
  }

  std::vector<Entry> by_mate(int side) const {
    const auto first = heaps_.begin() + size_t{1} * side * keep_;
    std::vector<Entry> list(first, first + keep_);
    std::sort(list.begin(), list.end(), [](Entry a, Entry b) { return a.second < b.second; });
    return list;
  }

 private:
  void admit(int side, Entry entry) {
    const auto first = heaps_.begin() + size_t{1} * side * keep_, end = first + keep_;
    const auto is_same = [&](Entry kept) { return kept.second == entry.second && kept.first > floor_; };
    if (piece_of(side) == piece_of(entry.second) || std::any_of(first, end, is_same)) return;
    std::pop_heap(first, end, std::greater());
    end[-1] = entry;
    std::push_heap(first, end, std::greater());
    thresholds_[side] = first->first;
  }

  int keep_;
  float floor_;
  std::vector<Entry> heaps_;       // each side's, with its worst on top
  std::vector<float> thresholds_;  // those worst logits, side by side so that they stay in the cache
};

}  // namespace posdiff

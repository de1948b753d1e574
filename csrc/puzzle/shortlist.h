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
      : keep_(keep), heaps_(size_t{1} * sides * keep, {floor, 0}), bars_(sides, floor) {}

  int sides() const { return static_cast<int>(bars_.size()); }
  int keep() const { return keep_; }

  // Row-major logits of the seams between two groups of sides. Each is offered to both of its ends.
  // The groups share no side, or else are the same.
  void offer(const float* logits, const int64_t* own, int rows, const int64_t* others, int cols) {
    const bool same = rows > 0 && cols > 0 && own[0] == others[0];
    for (int row = 0; row < rows; ++row, logits += cols) {
      for (int col = same ? row : 0; col < cols; ++col) {
        if (logits[col] > bars_[own[row]]) admit(own[row], {logits[col], others[col]});
        if (logits[col] > bars_[others[col]]) admit(others[col], {logits[col], own[row]});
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
    if (piece_of(side) == piece_of(entry.second)) return;
    const auto first = heaps_.begin() + size_t{1} * side * keep_, end = first + keep_;
    std::pop_heap(first, end, std::greater());
    end[-1] = entry;
    std::push_heap(first, end, std::greater());
    bars_[side] = first->first;
  }

  int keep_;
  std::vector<Entry> heaps_;  // each side's, with its worst on top
  std::vector<float> bars_;   // those worst logits, side by side so that they stay in the cache
};

}  // namespace posdiff

// What a board is worth: the gains of its seams, and of where each piece lies.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "board.h"

namespace posdiff {

constexpr double kBetter = 1e-3;  // a smaller difference in fitness is rounding

// All are row-major.
struct Evidence {
  const int64_t* mates;  // [4 * pieces, per_side]: each side's likeliest
  const float* gains;    // likewise. A seam that is not listed gains 0.
  int per_side;
  float seam_cost;      // charged for every seam, so that a piece gains nothing by moving into a hole
  const float* frame;   // [4 * pieces]: a side's gain for facing the frame. May be null.
  const float* places;  // [pieces, rows + cols]: a piece's gain in each row, and column. May be null.
};

class Fitness {
 public:
  struct Seam {
    int mate;
    float gain;
  };

  // Makes the seams symmetric, and sorts each side's list by mate.
  Fitness(const Puzzle& puzzle, const Evidence& evidence)
      : rows_(puzzle.rows), cols_(puzzle.cols), evidence_(evidence), lists_(4 * puzzle.pieces) {
    for (int side = 0; side < 4 * puzzle.pieces; ++side) {
      for (int k = side * evidence.per_side; k < (side + 1) * evidence.per_side; ++k) {
        const int mate = static_cast<int>(evidence.mates[k]);
        if (evidence.gains[k] <= 0 || piece_of(mate) == piece_of(side)) continue;
        lists_[side].push_back({mate, evidence.gains[k]});
        lists_[mate].push_back({side, evidence.gains[k]});
        top_gain_ = std::max(top_gain_, evidence.gains[k]);
      }
    }
    for (auto& list : lists_) {
      std::sort(list.begin(), list.end(),
                [](Seam a, Seam b) { return a.mate != b.mate ? a.mate < b.mate : a.gain > b.gain; });
      list.erase(std::unique(list.begin(), list.end(), [](Seam a, Seam b) { return a.mate == b.mate; }),
                 list.end());
      add_draws(list);
    }
    if (puzzle.pieces <= kMostTabulated) tabulate();
  }

  const std::vector<Seam>& seams_of(int side) const { return lists_[side]; }
  // Given random bits: a mate of the side, with a chance in proportion to exp(gain / 2). Or kEmpty.
  int drawn_mate(int side, uint32_t bits) const { return draws_[side * kDraws + bits % kDraws]; }
  float top_gain() const { return top_gain_; }
  float seam_cost() const { return evidence_.seam_cost; }
  bool knows_places() const { return evidence_.frame || evidence_.places; }

  float gain(int side, int mate) const {
    if (!table_.empty()) return table_[side * lists_.size() + mate];
    const auto& list = lists_[side];
    const auto found =
        std::lower_bound(list.begin(), list.end(), mate, [](Seam a, int b) { return a.mate < b; });
    return found != list.end() && found->mate == mate ? found->gain : 0;
  }

  float of_seam(int side, int mate) const { return gain(side, mate) - seam_cost(); }

  // Of a pose in a column (axis 0, as the direction to the right) or in a row (axis 1).
  float of_line(int pose, int axis, int line) const {
    float sum = 0;
    if (evidence_.places) {
      sum += evidence_.places[size_t{1} * piece_of(pose) * (rows_ + cols_) + (axis ? 0 : rows_) + line];
    }
    if (evidence_.frame && line == 0) sum += evidence_.frame[side_facing(pose, opposite(axis))];
    if (evidence_.frame && line == (axis ? rows_ : cols_) - 1)
      sum += evidence_.frame[side_facing(pose, axis)];
    return sum;
  }

  float of_place(int pose, int cell) const {
    return knows_places() ? of_line(pose, 0, cell % cols_) + of_line(pose, 1, cell / cols_) : 0;
  }

  double of(const Board& board) const {
    double sum = board.total([&](int side, int mate) { return of_seam(side, mate); });
    for (int cell = 0; cell < board.cells(); ++cell) {
      if (board.poses[cell] != kEmpty) sum += of_place(board.poses[cell], cell);
    }
    return sum;
  }

 private:
  static constexpr int kDraws = 32, kMostTabulated = 512;

  void add_draws(const std::vector<Seam>& list) {
    const auto weight = [&](Seam seam) { return std::exp((seam.gain - top_gain_) / 2.0); };
    double total = 0, reached = 0;
    for (Seam seam : list) total += weight(seam);
    const size_t first = draws_.size();
    for (Seam seam : list) {
      reached += weight(seam);
      if (total > 0) draws_.resize(first + std::lround(kDraws * reached / total), seam.mate);
    }
    draws_.resize(first + kDraws, kEmpty);
  }

  void tabulate() {
    table_.resize(lists_.size() * lists_.size());
    for (size_t side = 0; side < lists_.size(); ++side) {
      for (Seam seam : lists_[side]) table_[side * lists_.size() + seam.mate] = seam.gain;
    }
  }

  int rows_, cols_;
  Evidence evidence_;
  std::vector<std::vector<Seam>> lists_;
  std::vector<int> draws_;
  std::vector<float> table_;  // [sides, sides], for a small puzzle
  float top_gain_ = 0;
};

}  // namespace posdiff

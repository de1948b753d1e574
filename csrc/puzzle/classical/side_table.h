// A number for every pair of sides that could meet.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "../board.h"
#include "../canvas.h"

namespace posdiff {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

class SideTable {
 public:
  explicit SideTable(const Puzzle& puzzle)
      : sides_(4 * puzzle.pieces),
        shift_(puzzle.rotation ? 0 : 2),
        values_(static_cast<size_t>(sides_) * (sides_ >> shift_)) {}

  int sides() const { return sides_; }
  float& operator()(int side, int mate) { return values_[index(side, mate)]; }
  float operator()(int side, int mate) const { return values_[index(side, mate)]; }

  template <class Visit>
  void each_mate(int side, Visit visit) const {
    heed_interruption();
    for (int mate = shift_ ? opposite(side & 3) : 0; mate < sides_; mate += 1 << shift_) {
      if (piece_of(mate) != piece_of(side)) visit(mate);
    }
  }

  template <class Visit>
  void each_pair(Visit visit) const {
    for (int side = 0; side < sides_; ++side) each_mate(side, [&](int mate) { visit(side, mate); });
  }

  // Replaces both directions of each pair by their mean.
  void symmetrise() {
    each_pair([&](int a, int b) {
      if (a < b) (*this)(a, b) = (*this)(b, a) = ((*this)(a, b) + (*this)(b, a)) / 2;
    });
  }

 private:
  size_t index(int side, int mate) const {
    return static_cast<size_t>(side) * (sides_ >> shift_) + (mate >> shift_);
  }

  int sides_, shift_;
  std::vector<float> values_;
};

// A side's two least dissimilarities.
struct Closest {
  int mate = kEmpty;
  float best = kInfinity, second = kInfinity;

  void offer(int other, float value) {
    second = std::min(second, std::max(value, best));
    if (value < best) {
      best = value;
      mate = other;
    }
  }

  // Below 1 only for the closest mate, and near 0 when that one has no rival.
  float ratio(float value) const { return (value + 1e-3f) / (second + 1e-3f); }
};

inline std::vector<Closest> closest_mates(const SideTable& dissimilarity) {
  std::vector<Closest> closest(dissimilarity.sides());
  dissimilarity.each_pair([&](int side, int mate) { closest[side].offer(mate, dissimilarity(side, mate)); });
  return closest;
}

// Sides that are each other's closest, with no tie.
inline bool best_buddies(const std::vector<Closest>& closest, int a, int b) {
  return closest[a].mate == b && closest[b].mate == a && closest[a].best < closest[a].second &&
         closest[b].best < closest[b].second;
}

// The unused pose with the highest mean of fit(neighbour's side, own side) at a spot.
template <class Fit>
Proposal best_fit(const Puzzle& puzzle, const Canvas& canvas, int at, Fit fit) {
  int sides[4], neighbours = 0;
  for (int direction = 0; direction < 4; ++direction) {
    sides[direction] = canvas.touching(at, direction);
    neighbours += sides[direction] != kEmpty;
  }
  Proposal best{-kInfinity, kEmpty};
  for (int pose = 0; pose < 4 * puzzle.pieces; pose += puzzle.rotation ? 1 : 4) {
    if (canvas.used(piece_of(pose))) continue;
    float sum = 0;
    for (int direction = 0; direction < 4; ++direction) {
      if (sides[direction] != kEmpty) sum += fit(sides[direction], side_facing(pose, direction));
    }
    if (best.pose == kEmpty || sum / neighbours > best.priority) best = {sum / neighbours, pose};
  }
  return best;
}

inline int count_neighbours(const Canvas& canvas, int at) {
  int neighbours = 0;
  for (int direction = 0; direction < 4; ++direction) neighbours += canvas.touching(at, direction) != kEmpty;
  return neighbours;
}

}  // namespace posdiff

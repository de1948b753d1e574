// Two points that are each other's nearest are matched by the greedy rule whatever else happens, so
// following chains of nearest neighbours gives its result without sorting all pairs: O(N) searches
// and O(N) memory.
#include "assignment.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "../interruption.h"

namespace posdiff {
namespace {

constexpr int kNone = -1;
constexpr int kSlowAbove = 2048;
constexpr int kScanBelow = 48;  // a plain scan of this few points beats walking the grid

struct Point {
  double row, col;
};

double squared_distance(Point a, Point b) {
  return (a.row - b.row) * (a.row - b.row) + (a.col - b.col) * (a.col - b.col);
}

int nearest_index(double position, int extent) {
  return static_cast<int>(std::clamp(position, 0.0, extent - 1.0) + 0.5);
}

struct Nearest {
  double distance = std::numeric_limits<double>::infinity();
  int id = kNone;

  void offer(double other_distance, int other) {
    if (other_distance < distance || id == kNone || (other_distance == distance && other < id)) {
      distance = other_distance;
      id = other;
    }
  }
};

// The unmatched pieces, or the unmatched cells, bucketed by the cell that each lies in.
class FreePoints {
 public:
  FreePoints(int ids, int rows, int cols)
      : rows_(rows), cols_(cols), place_(ids, kNone), next_(ids), first_(rows * cols, kNone) {
    free_.reserve(ids);
  }

  void add(int id, Point point) {
    int& first = first_[nearest_index(point.row, rows_) * cols_ + nearest_index(point.col, cols_)];
    next_[id] = first;
    first = id;
    place_[id] = size();
    free_.push_back({point, id});
  }

  void remove(int id) {
    const int place = place_[id];
    free_[place] = free_.back();
    place_[free_[place].id] = place;
    free_.pop_back();
    place_[id] = kNone;
  }

  int size() const { return static_cast<int>(free_.size()); }
  int any() const { return free_.back().id; }
  Point at(int id) const { return free_[place_[id]].point; }

  int nearest(Point to) const {
    Nearest best;
    if (size() < kScanBelow || !search_rings(to, best)) {
      for (const Entry& entry : free_) best.offer(squared_distance(to, entry.point), entry.id);
    }
    return best.id;
  }

 private:
  struct Entry {
    Point point;
    int id;
  };

  // Gives up, returning false, once it has cost as much as a scan would.
  bool search_rings(Point to, Nearest& best) const {
    const int row = nearest_index(to.row, rows_), col = nearest_index(to.col, cols_);
    int budget = size();
    for (int ring = 0; ring < std::max(rows_, cols_); ++ring) {
      if (ring > 0 && best.distance < (ring - 0.5) * (ring - 0.5)) return true;
      for (int r = std::max(row - ring, 0); r <= std::min(row + ring, rows_ - 1); ++r) {
        const int stride = (r == row - ring || r == row + ring) ? 1 : 2 * ring;
        for (int c = col - ring; c <= col + ring; c += stride) {
          if (--budget < 0) return false;
          if (c < 0 || c >= cols_) continue;
          for (int id = first_[r * cols_ + c]; id != kNone; id = next_[id]) {
            if (--budget < 0) return false;
            if (place_[id] != kNone) best.offer(squared_distance(to, at(id)), id);
          }
        }
      }
    }
    return true;
  }

  int rows_, cols_;
  std::vector<Entry> free_;
  std::vector<int> place_, next_, first_;
};

}  // namespace

void assign_greedy(const double* positions, int count, int rows, int cols, int64_t* slots) {
  const auto position = [&](int piece) { return Point{positions[2 * piece], positions[2 * piece + 1]}; };

  // Within half a cell of a centre, the closest piece can have no rival from another cell.
  std::vector<Nearest> claims(rows * cols);
  for (int piece = 0; piece < count; ++piece) {
    const Point point = position(piece);
    const int row = nearest_index(point.row, rows), col = nearest_index(point.col, cols);
    const double distance = squared_distance(point, {1.0 * row, 1.0 * col});
    if (distance < 0.25) claims[row * cols + col].offer(distance, piece);
    slots[piece] = kNone;
  }

  FreePoints pieces(count, rows, cols), cells(rows * cols, rows, cols);
  for (int row = 0, cell = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col, ++cell) {
      if (claims[cell].id == kNone) {
        cells.add(cell, {1.0 * row, 1.0 * col});
      } else {
        slots[claims[cell].id] = cell;
      }
    }
  }
  for (int piece = 0; piece < count; ++piece) {
    if (slots[piece] == kNone) pieces.add(piece, position(piece));
  }

  std::vector<int> chain;  // piece, cell, piece, ...: each is the nearest to the one before
  while (pieces.size() > 0) {
    if (pieces.size() > kSlowAbove) heed_interruption();
    if (chain.empty()) chain.push_back(pieces.any());
    const size_t length = chain.size();
    const bool ends_in_piece = length % 2 == 1;
    const int last = chain.back();
    const int nearest = ends_in_piece ? cells.nearest(pieces.at(last)) : pieces.nearest(cells.at(last));
    if (length < 2 || nearest != chain[length - 2]) {
      chain.push_back(nearest);
      continue;
    }
    const int piece = ends_in_piece ? last : nearest, cell = ends_in_piece ? nearest : last;
    slots[piece] = cell;
    pieces.remove(piece);
    cells.remove(cell);
    chain.resize(length - 2);
  }
}

}  // namespace posdiff

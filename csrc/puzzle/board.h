// What every puzzle solver shares: sides, poses and a finished board.
//
// Directions run clockwise: 0 right, 1 down, 2 left, 3 up. Side 4 * piece + d is the one that faces
// direction d as the piece was given. A pose is 4 * piece + turns, in quarter turns anticlockwise.
#pragma once

#include <cstddef>
#include <vector>

namespace posdiff {

using std::size_t;

constexpr int kEmpty = -1;
constexpr int kRowStep[4] = {0, 1, 0, -1};
constexpr int kColStep[4] = {1, 0, -1, 0};

inline int piece_of(int side_or_pose) { return side_or_pose >> 2; }
inline int opposite(int direction) { return direction ^ 2; }
inline int turned(int pose, int turns) { return (pose & ~3) | ((pose + turns) & 3); }
inline int side_facing(int pose, int direction) { return turned(pose, direction); }
inline int pose_with(int side, int facing) { return turned(side, 4 - facing); }

struct Puzzle {
  int pieces, rows, cols;
  bool rotation;
  bool transposes = rotation;  // whether the whole may be given a quarter turn; not if pieces are oblong
};

struct Board {
  int rows, cols;
  std::vector<int> poses;  // row-major; kEmpty where a piece is missing

  Board(int row_count, int col_count) : rows(row_count), cols(col_count), poses(rows * cols, kEmpty) {}

  int cells() const { return rows * cols; }

  // The next cell in a direction, or kEmpty beyond the frame.
  int beside(int cell, int direction) const {
    const int row = cell / cols + kRowStep[direction], col = cell % cols + kColStep[direction];
    return row < 0 || row >= rows || col < 0 || col >= cols ? kEmpty : row * cols + col;
  }

  // The side that touches the piece in `cell` from a direction, or kEmpty.
  int touching(int cell, int direction) const {
    const int other = beside(cell, direction);
    return other == kEmpty || poses[other] == kEmpty ? kEmpty
                                                     : side_facing(poses[other], opposite(direction));
  }

  // Sum of value(side, side) over every seam.
  template <class Value>
  double total(Value value) const {
    double sum = 0;
    for (int cell = 0; cell < cells(); ++cell) {
      if (poses[cell] == kEmpty) continue;
      for (int direction : {0, 1}) {
        const int other = touching(cell, direction);
        if (other != kEmpty) sum += value(side_facing(poses[cell], direction), other);
      }
    }
    return sum;
  }

  // The cells reached from `seed` across seams for which holds(side, side) is true.
  template <class Holds>
  std::vector<int> segment(int seed, Holds holds) const {
    std::vector<int> found{seed};
    std::vector<char> seen(cells());
    seen[seed] = true;
    for (size_t next = 0; next < found.size(); ++next) {
      const int cell = found[next];
      for (int direction = 0; direction < 4; ++direction) {
        const int other = touching(cell, direction);
        if (other == kEmpty || seen[beside(cell, direction)]) continue;
        if (!holds(side_facing(poses[cell], direction), other)) continue;
        found.push_back(beside(cell, direction));
        seen[found.back()] = true;
      }
    }
    return found;
  }
};

}  // namespace posdiff

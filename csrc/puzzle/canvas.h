// A board under construction. Its frame floats: growth is free until the pieces span the grid.
#pragma once

#include <algorithm>
#include <queue>
#include <vector>

#include "../interruption.h"
#include "board.h"

namespace posdiff {

struct Proposal {
  float priority;
  int pose;
};

class Canvas {
 public:
  explicit Canvas(const Puzzle& puzzle)
      : puzzle_(puzzle),
        reach_rows_(puzzle.transposes ? std::max(puzzle.rows, puzzle.cols) : puzzle.rows),
        reach_cols_(puzzle.transposes ? reach_rows_ : puzzle.cols),
        width_(3 * reach_cols_ + 2),
        poses_((3 * reach_rows_ + 2) * width_, kEmpty),
        versions_(poses_.size()),
        used_(puzzle.pieces) {
    clear();
  }

  void clear() {
    for (int spot : filled_) poses_[spot] = kEmpty;
    filled_.clear();
    std::fill(used_.begin(), used_.end(), false);
    box_ = {1 << 30, -1, 1 << 30, -1};
  }

  // The spot of the canvas where a board's (row, col) is put.
  int spot(int row, int col) const { return (row + reach_rows_ + 1) * width_ + col + reach_cols_ + 1; }

  // Holds the frame where a board's is, in place of letting it float.
  void fix_frame() { box_ = with(with(box_, spot(0, 0)), spot(puzzle_.rows - 1, puzzle_.cols - 1)); }

  void put(int at, int pose) {
    poses_[at] = pose;
    used_[piece_of(pose)] = true;
    filled_.push_back(at);
    box_ = with(box_, at);
  }

  void copy(const Board& board, const std::vector<int>& cells) {
    for (int cell : cells) put(spot(cell / board.cols, cell % board.cols), board.poses[cell]);
  }

  bool used(int piece) const { return used_[piece]; }
  bool done() const { return static_cast<int>(filled_.size()) == puzzle_.pieces; }
  bool open(int at) const { return poses_[at] == kEmpty && fits(with(box_, at)); }
  int pose_at(int at) const { return poses_[at]; }
  const std::vector<int>& filled() const { return filled_; }
  int beside(int at, int direction) const { return at + kRowStep[direction] * width_ + kColStep[direction]; }

  // The side that touches a spot from a direction, or kEmpty.
  int touching(int at, int direction) const {
    const int pose = poses_[beside(at, direction)];
    return pose == kEmpty ? kEmpty : side_facing(pose, opposite(direction));
  }

  // Places every piece, always at the open spot whose propose(spot) has the highest priority.
  // A proposal names an unused piece, and is made again when that piece or a neighbour is placed.
  template <class Propose>
  void grow(Propose propose) {
    struct Offer {
      Proposal proposal;
      int at;
      unsigned version;
      bool operator<(const Offer& other) const {
        if (proposal.priority != other.proposal.priority) return proposal.priority < other.proposal.priority;
        return version > other.version;
      }
    };
    if (done()) return;
    std::priority_queue<Offer> offers;
    const unsigned start = clock_;
    const auto offer = [&](int at) {
      if (clock_ % kOffersPerLook == 0) heed_interruption();
      offers.push({propose(at), at, versions_[at] = ++clock_});
    };
    for (int from : filled_) {
      for (int direction = 0; direction < 4; ++direction) {
        const int at = beside(from, direction);
        if (versions_[at] <= start && open(at)) offer(at);
      }
    }
    while (!offers.empty()) {
      const Offer best = offers.top();
      offers.pop();
      if (best.version != versions_[best.at] || !open(best.at)) continue;
      if (used(piece_of(best.proposal.pose))) {
        offer(best.at);
        continue;
      }
      put(best.at, best.proposal.pose);
      if (done()) return;
      for (int direction = 0; direction < 4; ++direction) {
        if (open(beside(best.at, direction))) offer(beside(best.at, direction));
      }
    }
  }

  // The pieces as a board, given a quarter turn if they grew across the grid.
  Board board() const {
    Board result(puzzle_.rows, puzzle_.cols);
    const bool across = box_.rows() > puzzle_.rows || box_.cols() > puzzle_.cols;
    for (int at : filled_) {
      const int row = at / width_ - box_.top, col = at % width_ - box_.left;
      if (across) {
        result.poses[(box_.cols() - 1 - col) * result.cols + row] = turned(poses_[at], 1);
      } else {
        result.poses[row * result.cols + col] = poses_[at];
      }
    }
    return result;
  }

 private:
  static constexpr unsigned kOffersPerLook = 64;

  struct Box {
    int top, bottom, left, right;
    int rows() const { return bottom - top + 1; }
    int cols() const { return right - left + 1; }
  };

  Box with(Box box, int at) const {
    const int row = at / width_, col = at % width_;
    return {std::min(box.top, row), std::max(box.bottom, row), std::min(box.left, col),
            std::max(box.right, col)};
  }

  bool fits(Box box) const {
    return (box.rows() <= puzzle_.rows && box.cols() <= puzzle_.cols) ||
           (puzzle_.transposes && box.rows() <= puzzle_.cols && box.cols() <= puzzle_.rows);
  }

  Puzzle puzzle_;
  int reach_rows_, reach_cols_, width_;
  std::vector<int> poses_, filled_;
  std::vector<unsigned> versions_;
  std::vector<char> used_;
  unsigned clock_ = 0;
  Box box_{};
};

}  // namespace posdiff

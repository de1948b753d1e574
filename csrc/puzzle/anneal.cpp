// A move draws a side and a mate that it likes, and brings the mate to it with all that is well joined to the
// mate. The board wraps round, and the pieces in the way go to the cells that were left. Only the cells that
// change are scored, and the move is kept with the chance exp(change in fitness / temperature).
#include "anneal.h"

#include <algorithm>
#include <cmath>

#include "../interruption.h"
#include "roll.h"

namespace posdiff {
namespace {

constexpr float kHottest = 3.5f, kColdest = 0.8f;
constexpr float kAlone = 0.3f;      // the share of moves that carry one piece
constexpr float kLoosestBond = 4;   // below the top gain
constexpr float kUsualCluster = 6;  // pieces
constexpr int kMovesPerTemperature = 256;

class Annealer {
 public:
  Annealer(const Puzzle& puzzle, const Board& start, const Fitness& fitness, const std::vector<char>& pinned,
           int seed)
      : board_(start),
        fitness_(fitness),
        pinned_(pinned),
        rotation_(puzzle.rotation),
        random_(seed),
        cell_of_(puzzle.pieces),
        role_(start.cells(), kStill),
        before_(start.cells()) {
    for (int cell = 0; cell < board_.cells(); ++cell) {
      if (board_.poses[cell] != kEmpty) cell_of_[piece_of(board_.poses[cell])] = cell;
      for (int direction = 0; direction < 4; ++direction) beside_.push_back(board_.beside(cell, direction));
    }
  }

  Board run(int64_t moves) {
    Board best = board_;
    double lead = 0;  // of the present board over the best
    for (int64_t made = 0; made < moves; made += kMovesPerTemperature) {
      heed_interruption();
      const float temperature = kHottest * std::pow(kColdest / kHottest, 1.0 * made / moves);
      for (int move = 0; move < kMovesPerTemperature; ++move) lead += attempt(temperature);
      if (lead > kBetter) best = board_, lead = 0;
    }
    // Without noise, to settle what the last temperature still shook.
    for (int64_t move = 0; move < moves / 16; ++move) {
      if (move % kMovesPerTemperature == 0) heed_interruption();
      lead += attempt(0);
    }
    return lead > kBetter ? board_ : best;
  }

 private:
  enum Role : char { kStill, kCarried, kDisplaced };

  uint32_t bits() {
    return (random_ = random_ * 6364136223846793005u + 1442695040888963407u) >> 32;
  }  // Knuth's
  int below(size_t bound) { return static_cast<int>(uint64_t{bits()} * bound >> 32); }
  float uniform() { return ((bits() >> 8) + 1) / 16777216.0f; }

  int touching(int cell, int direction) const {
    const int other = beside_[4 * cell + direction];
    if (other == kEmpty || board_.poses[other] == kEmpty) return kEmpty;
    return side_facing(board_.poses[other], opposite(direction));
  }

  // The change in fitness, which is 0 if the move was not kept.
  float attempt(float temperature) {
    const int piece = below(cell_of_.size()), direction = below(4), anchor = cell_of_[piece];
    const int mate = fitness_.drawn_mate(side_facing(board_.poses[anchor], direction), bits());
    const int to = beside_[4 * anchor + direction];
    if (mate == kEmpty || to == kEmpty) return 0;
    const int pose = pose_with(mate, opposite(direction)), from = cell_of_[piece_of(mate)];
    const bool turning = pose != board_.poses[from];
    if (pose == board_.poses[to] || (turning && !rotation_)) return 0;

    changed_.assign(1, from);
    role_[from] = kCarried;
    const bool gathered = turning || uniform() < kAlone || gather_cluster(anchor);
    const float change = gathered ? carry(from, to, pose, temperature) : 0;
    for (int cell : changed_) role_[cell] = kStill;
    return change;
  }

  // Follows seams that beat a random bar. Gives up at a random size, so that large moves are rare.
  bool gather_cluster(int anchor) {
    const float bar = fitness_.top_gain() - kLoosestBond * uniform(), most = kUsualCluster / uniform();
    for (size_t next = 0; next < changed_.size() && changed_.size() <= most; ++next) {
      const int cell = changed_[next];
      for (int direction = 0; direction < 4; ++direction) {
        const int other = beside_[4 * cell + direction], side = touching(cell, direction);
        if (side == kEmpty || other == anchor || role_[other] != kStill) continue;
        if (fitness_.gain(side_facing(board_.poses[cell], direction), side) < bar) continue;
        role_[other] = kCarried;
        changed_.push_back(other);
      }
    }
    return changed_.size() <= most;
  }

  float carry(int from, int to, int pose, float temperature) {
    const int rows = board_.rows, cols = board_.cols;
    const int down = to / cols - from / cols, right = to % cols - from % cols;
    const auto wrapped = [](int line, int lines) {
      return line + (line < 0 ? lines : line >= lines ? -lines : 0);
    };
    const auto moved = [&](int cell, int way) {
      return wrapped(cell / cols + way * down, rows) * cols + wrapped(cell % cols + way * right, cols);
    };
    const size_t carried = changed_.size();
    for (size_t index = 0; index < carried; ++index) {
      if (const int target = moved(changed_[index], 1); role_[target] == kStill) {
        role_[target] = kDisplaced;
        changed_.push_back(target);
      }
    }
    for (int cell : changed_) {
      before_[cell] = board_.poses[cell];
      if (before_[cell] != kEmpty && pinned_[piece_of(before_[cell])]) return 0;
    }

    const float old_merit = merit_of_changed();
    for (size_t index = 0; index < changed_.size(); ++index) {
      int target = moved(changed_[index], index < carried ? 1 : -1);
      while (index >= carried && role_[moved(target, -1)] == kCarried) target = moved(target, -1);
      board_.poses[target] = before_[changed_[index]];
    }
    board_.poses[to] = pose;
    const float change = merit_of_changed() - old_merit;
    const bool kept = change > kBetter || change > temperature * std::log(uniform());
    for (int cell : changed_) {
      if (!kept) board_.poses[cell] = before_[cell];
      if (kept && board_.poses[cell] != kEmpty) cell_of_[piece_of(board_.poses[cell])] = cell;
    }
    return kept ? change : 0;
  }

  float merit_of_changed() const {
    double sum = 0;
    for (int cell : changed_) {
      const int pose = board_.poses[cell];
      if (pose == kEmpty) continue;
      sum += fitness_.of_place(pose, cell);
      for (int direction = 0; direction < 4; ++direction) {
        const int side = touching(cell, direction);
        const bool counted_from_there =
            direction >= 2 && side != kEmpty && role_[beside_[4 * cell + direction]];
        if (side != kEmpty && !counted_from_there)
          sum += fitness_.of_seam(side_facing(pose, direction), side);
      }
    }
    return sum;
  }

  Board board_;
  const Fitness& fitness_;
  const std::vector<char>& pinned_;
  bool rotation_;
  uint64_t random_;
  std::vector<int> cell_of_, beside_, changed_;  // changed_ has the carried cells first
  std::vector<Role> role_;
  std::vector<int> before_;
};

}  // namespace

Board anneal(const Puzzle& puzzle, const Board& start, const Fitness& fitness,
             const std::vector<char>& pinned, int64_t moves, int seed) {
  if (moves == 0) return start;
  const Board best = Annealer(puzzle, start, fitness, pinned, seed).run(moves);
  return std::count(pinned.begin(), pinned.end(), true) > 0 ? best : best_roll(best, fitness);
}

}  // namespace posdiff

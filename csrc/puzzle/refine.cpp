// A small evolutionary search. A child keeps part of one board and regrows the rest best-first, with
// a bonus for the seams of its parents, so that sound segments move as a whole.
#include "refine.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "canvas.h"

namespace posdiff {
namespace {

constexpr int kPopulation = 12;
constexpr int kAttemptsPerPatience = 8;  // caps a search that keeps finding crumbs
constexpr double kBetter = 1e-3;

// Candidate seams made symmetric, with each side's list sorted by mate.
class SeamTable {
 public:
  struct Seam {
    int mate;
    float gain;
  };

  SeamTable(int sides, Candidates candidates) : lists_(sides) {
    for (int side = 0; side < sides; ++side) {
      for (int k = side * candidates.per_side; k < (side + 1) * candidates.per_side; ++k) {
        const int mate = static_cast<int>(candidates.mates[k]);
        if (candidates.gains[k] <= 0 || piece_of(mate) == piece_of(side)) continue;
        lists_[side].push_back({mate, candidates.gains[k]});
        lists_[mate].push_back({side, candidates.gains[k]});
        top_gain_ = std::max(top_gain_, candidates.gains[k]);
      }
    }
    for (auto& list : lists_) {
      std::sort(list.begin(), list.end(),
                [](Seam a, Seam b) { return a.mate != b.mate ? a.mate < b.mate : a.gain > b.gain; });
      list.erase(std::unique(list.begin(), list.end(), [](Seam a, Seam b) { return a.mate == b.mate; }),
                 list.end());
    }
  }

  const std::vector<Seam>& of(int side) const { return lists_[side]; }
  float top_gain() const { return top_gain_; }

  float gain(int side, int mate) const {
    const auto& list = lists_[side];
    const auto found =
        std::lower_bound(list.begin(), list.end(), mate, [](Seam a, int b) { return a.mate < b; });
    return found != list.end() && found->mate == mate ? found->gain : 0;
  }

 private:
  std::vector<std::vector<Seam>> lists_;
  float top_gain_ = 0;
};

struct Member {
  Board board;
  double score;
  std::vector<int> mates;  // by side
};

class Search {
 public:
  Search(const Puzzle& puzzle, Candidates candidates, const std::vector<char>& pinned)
      : puzzle_(puzzle),
        seams_(4 * puzzle.pieces, candidates),
        toll_(candidates.toll),
        pinned_(pinned),
        any_pinned_(std::count(pinned.begin(), pinned.end(), true) > 0),
        canvas_(puzzle),
        votes_(4 * puzzle.pieces) {}

  Board run(const Board& start, int patience) {
    std::vector<Member> members{judge(start)};
    Member best = members[0];
    for (int attempt = 0, idle = 0; idle < patience && attempt < kAttemptsPerPatience * patience; ++attempt) {
      const bool founding = members.size() < kPopulation && attempt < 2 * kPopulation;
      const Member& first = members[below(members.size())];
      const Member& second = members[below(members.size())];
      Member child = judge(breed(first, second, founding));
      ++idle;
      if (child.score > best.score + kBetter) {
        best = child;
        idle = 0;
      }
      admit(std::move(child), members);
    }
    return best.board;
  }

 private:
  int below(size_t bound) { return static_cast<int>(random_() % bound); }
  float uniform() { return (random_() >> 8) / 16777216.0f; }

  int random_filled_cell(const Board& board) {
    int cell = below(board.cells());
    while (board.poses[cell] == kEmpty) cell = (cell + 1) % board.cells();
    return cell;
  }

  Member judge(Board board) const {
    std::vector<int> mates(4 * puzzle_.pieces, kEmpty);
    const double score = board.total([&](int side, int mate) {
      mates[side] = mate;
      mates[mate] = side;
      return seams_.gain(side, mate) - toll_;
    });
    return {std::move(board), score, std::move(mates)};
  }

  static void admit(Member child, std::vector<Member>& members) {
    for (const Member& member : members) {
      if (std::abs(member.score - child.score) < kBetter) return;  // twins would crowd out variety
    }
    if (members.size() < kPopulation) return members.push_back(std::move(child));
    auto worst =
        std::min_element(members.begin(), members.end(), [](auto& a, auto& b) { return a.score < b.score; });
    if (child.score > worst->score) *worst = std::move(child);
  }

  Board breed(const Member& first, const Member& second, bool founding) {
    const Board& board = first.board;
    const bool patching = !founding && below(2) == 0;
    std::vector<int> kept = patching ? all_but_patches(board) : sound_segment(board, founding);
    if (any_pinned_) {
      if (!patching) kept.clear();
      for (int cell = 0; cell < board.cells(); ++cell) {
        if (board.poses[cell] != kEmpty && pinned_[piece_of(board.poses[cell])]) kept.push_back(cell);
      }
    }
    if (kept.empty()) kept.push_back(random_filled_cell(board));
    canvas_.clear();
    if (any_pinned_) canvas_.fix_frame();
    canvas_.copy(board, kept);
    const float bonus = founding || patching ? 0 : 0.3f * seams_.top_gain() * uniform();
    const float noise = 0.2f * seams_.top_gain() * uniform();
    canvas_.grow([&](int at) { return propose(at, first, second, bonus, noise); });
    return canvas_.board();
  }

  // The segment round a random piece whose seams all beat a random bar.
  std::vector<int> sound_segment(const Board& board, bool seed_only) {
    const float bar = seams_.top_gain() * (seed_only ? 2 : 0.85f + 0.2f * uniform());
    return board.segment(random_filled_cell(board), [&](int a, int b) { return seams_.gain(a, b) > bar; });
  }

  // Every unpinned piece but those in a few random rectangles round badly fitting ones.
  std::vector<int> all_but_patches(const Board& board) {
    std::vector<char> lifted(board.cells());
    for (int patches = 1 + below(4); patches > 0; --patches) {
      int centre = random_filled_cell(board);
      for (int tries = below(24); tries > 0; --tries) {
        const int other = random_filled_cell(board);
        if (mean_gain(board, other) < mean_gain(board, centre)) centre = other;
      }
      const int reach = 1 + below(4), row = centre / board.cols, col = centre % board.cols;
      const int top = std::max(row - below(reach), 0), bottom = std::min(row + below(reach), board.rows - 1);
      const int left = std::max(col - below(reach), 0), right = std::min(col + below(reach), board.cols - 1);
      for (int r = top; r <= bottom; ++r)
        std::fill_n(lifted.begin() + r * board.cols + left, right - left + 1, true);
    }
    std::vector<int> kept;
    for (int cell = 0; cell < board.cells(); ++cell) {
      const int pose = board.poses[cell];
      if (pose != kEmpty && !lifted[cell] && !pinned_[piece_of(pose)]) kept.push_back(cell);
    }
    return kept;
  }

  float mean_gain(const Board& board, int cell) const {
    float sum = 0;
    int seams = 0;
    for (int direction = 0; direction < 4; ++direction) {
      const int other = board.touching(cell, direction);
      if (other == kEmpty) continue;
      sum += seams_.gain(side_facing(board.poses[cell], direction), other);
      ++seams;
    }
    return sum / std::max(seams, 1);
  }

  // The pose that a spot's neighbours gain most from. A clear lead over the next raises its priority.
  Proposal propose(int at, const Member& first, const Member& second, float bonus, float noise) {
    voted_.clear();
    float tolls = 0;
    for (int direction = 0; direction < 4; ++direction) {
      const int side = canvas_.touching(at, direction);
      if (side == kEmpty) continue;
      tolls += toll_;
      for (const auto [mate, gain] : seams_.of(side)) {
        const int pose = pose_with(mate, direction);
        if (canvas_.used(piece_of(pose)) || (!puzzle_.rotation && pose % 4 != 0)) continue;
        if (votes_[pose] == 0) voted_.push_back(pose);
        votes_[pose] += gain + bonus * ((first.mates[side] == mate) + (second.mates[side] == mate));
      }
    }
    Proposal best{0, kEmpty};
    float runner_up = 0;
    for (int pose : voted_) {
      const float vote = votes_[pose] + noise * uniform();
      votes_[pose] = 0;
      runner_up = std::max(runner_up, std::min(vote, best.priority));
      if (vote > best.priority) best = {vote, pose};
    }
    if (best.pose != kEmpty) return {2 * best.priority - runner_up - tolls, best.pose};
    int piece = below(puzzle_.pieces);
    while (canvas_.used(piece)) piece = (piece + 1) % puzzle_.pieces;
    return {-tolls, 4 * piece};
  }

  Puzzle puzzle_;
  SeamTable seams_;
  float toll_;
  const std::vector<char>& pinned_;
  bool any_pinned_;
  Canvas canvas_;
  std::vector<float> votes_;
  std::vector<int> voted_;
  std::mt19937 random_{0};
};

}  // namespace

Board refine(const Puzzle& puzzle, const Board& start, Candidates candidates, const std::vector<char>& pinned,
             int patience) {
  return Search(puzzle, candidates, pinned).run(start, patience);
}

}  // namespace posdiff

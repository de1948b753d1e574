// A child keeps part of one board and regrows the rest best-first, with a bonus for the seams of its
// parents, so that sound segments move as a whole.
#pragma once

#include <algorithm>
#include <random>

#include "canvas.h"
#include "roll.h"

namespace posdiff {

struct Member {
  Board board;
  double fitness;
  std::vector<int> mates;  // by side

  Member(Board start, const Puzzle& puzzle, const Fitness& objective)
      : board(std::move(start)), fitness(objective.of(board)), mates(4 * puzzle.pieces, kEmpty) {
    board.total([&](int side, int mate) { return mates[side] = mate, mates[mate] = side, 0; });
  }
};

class Breeder {
 public:
  Breeder(const Puzzle& puzzle, const Fitness& fitness, const std::vector<char>& pinned, int seed)
      : puzzle_(puzzle),
        fitness_(fitness),
        pinned_(pinned),
        any_pinned_(std::count(pinned.begin(), pinned.end(), true) > 0),
        canvas_(puzzle),
        votes_(4 * puzzle.pieces),
        random_(seed) {}

  // A founder grows from one piece.
  Member child_of(const std::vector<Member>& members, bool founding) {
    const Member& first = members[below(members.size())];
    const Member& second = members[below(members.size())];
    Board board = breed(first, second, founding);
    if (fitness_.knows_places() && !any_pinned_) board = best_roll(board, fitness_);
    return {std::move(board), puzzle_, fitness_};
  }

 private:
  static constexpr int kLongestShift = 2;

  int below(size_t bound) { return static_cast<int>(random_() % bound); }
  float uniform() { return (random_() >> 8) / 16777216.0f; }

  int random_filled_cell(const Board& board) {
    int cell = below(board.cells());
    while (board.poses[cell] == kEmpty) cell = (cell + 1) % board.cells();
    return cell;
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
    const bool may_shift = fitness_.knows_places() && !any_pinned_ && !patching && !founding;
    if (!(may_shift && below(3) == 0 && copy_shifted(board, kept))) canvas_.copy(board, kept);
    const float bonus = founding || patching ? 0 : 0.3f * fitness_.top_gain() * uniform();
    const float noise = 0.2f * fitness_.top_gain() * uniform();
    canvas_.grow([&](int at) { return propose(at, first, second, bonus, noise); });
    return canvas_.board();
  }

  // Moves a segment within a fixed frame, and drops what leaves it. False if that is all of it.
  bool copy_shifted(const Board& board, const std::vector<int>& cells) {
    const auto shift = [&] { return below(2) ? 0 : below(2 * kLongestShift + 1) - kLongestShift; };
    const int down = shift(), right = shift();
    for (int cell : cells) {
      const int row = cell / board.cols + down, col = cell % board.cols + right;
      if (row < 0 || row >= board.rows || col < 0 || col >= board.cols) continue;
      canvas_.put(canvas_.spot(row, col), board.poses[cell]);
    }
    if (canvas_.filled().empty()) return false;
    canvas_.fix_frame();
    return true;
  }

  // The segment round a random piece whose seams all beat a random bar.
  std::vector<int> sound_segment(const Board& board, bool seed_only) {
    const float bar = fitness_.top_gain() * (seed_only ? 2 : 0.85f + 0.2f * uniform());
    return board.segment(random_filled_cell(board), [&](int a, int b) { return fitness_.gain(a, b) > bar; });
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
      sum += fitness_.gain(side_facing(board.poses[cell], direction), other);
      ++seams;
    }
    return sum / std::max(seams, 1);
  }

  // The pose that a spot's neighbours gain most from. A clear lead over the next raises its priority.
  Proposal propose(int at, const Member& first, const Member& second, float bonus, float noise) {
    voted_.clear();
    float seam_costs = 0;
    for (int direction = 0; direction < 4; ++direction) {
      const int side = canvas_.touching(at, direction);
      if (side == kEmpty) continue;
      seam_costs += fitness_.seam_cost();
      for (const auto [mate, gain] : fitness_.seams_of(side)) {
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
    if (best.pose != kEmpty) return {2 * best.priority - runner_up - seam_costs, best.pose};
    int piece = below(puzzle_.pieces);
    while (canvas_.used(piece)) piece = (piece + 1) % puzzle_.pieces;
    return {-seam_costs, 4 * piece};
  }

  Puzzle puzzle_;
  const Fitness& fitness_;
  const std::vector<char>& pinned_;
  bool any_pinned_;
  Canvas canvas_;
  std::vector<float> votes_;
  std::vector<int> voted_;
  std::mt19937 random_;
};

}  // namespace posdiff

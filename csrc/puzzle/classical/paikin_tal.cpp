// Paikin and Tal (2015): start from a distinctive piece in a distinctive region, and always place the
// most compatible best buddy. When the pool of buddies is empty, rank again among what is left.
#include <queue>
#include <tuple>

#include "solvers.h"

namespace posdiff {
namespace {

class Placer {
 public:
  Placer(const Puzzle& puzzle, const SideTable& dissimilarity)
      : puzzle_(puzzle),
        dissimilarity_(dissimilarity),
        closest_(closest_mates(dissimilarity)),
        canvas_(puzzle) {}

  Board run() {
    place(canvas_.spot(0, 0), 4 * first_piece());
    while (!canvas_.done()) {
      if (pool_.empty()) refill_pool();
      const auto [compatibility, at, pose] = pool_.top();
      pool_.pop();
      if (canvas_.open(at) && !canvas_.used(piece_of(pose))) place(at, pose);
    }
    return canvas_.board();
  }

 private:
  float mutual(int a, int b) const {
    return 1 - (closest_[a].ratio(dissimilarity_(a, b)) + closest_[b].ratio(dissimilarity_(b, a))) / 2;
  }

  int buddy(int side) const {
    const int mate = closest_[side].mate;
    return mate != kEmpty && best_buddies(closest_, side, mate) ? mate : kEmpty;
  }

  // The piece with most best buddies that have best buddies themselves, then with the surest ones.
  int first_piece() const {
    std::tuple<int, float, int> best{-1, 0, 0};
    for (int piece = 0; piece < puzzle_.pieces; ++piece) {
      int buddies = 0;
      float strength = 0;
      for (int side = 4 * piece; side < 4 * piece + 4; ++side) {
        if (buddy(side) == kEmpty) continue;
        strength += mutual(side, buddy(side));
        for (int turns = 0; turns < 4; ++turns) buddies += buddy(turned(buddy(side), turns)) != kEmpty;
      }
      best = std::max(best, {buddies, strength, piece});
    }
    return std::get<2>(best);
  }

  void place(int at, int pose) {
    canvas_.put(at, pose);
    offer_buddies(at);
  }

  void offer_buddies(int from) {
    for (int direction = 0; direction < 4; ++direction) {
      const int at = canvas_.beside(from, direction),
                mate = buddy(side_facing(canvas_.pose_at(from), direction));
      if (mate == kEmpty || canvas_.used(piece_of(mate)) || !canvas_.open(at)) continue;
      const int pose = pose_with(mate, opposite(direction));
      float sum = 0;
      for (int towards = 0; towards < 4; ++towards) {
        const int side = canvas_.touching(at, towards);
        if (side != kEmpty) sum += mutual(side, side_facing(pose, towards));
      }
      if (sum > 0) pool_.emplace(sum, at, pose);  // the spot's other neighbours may veto a buddy
    }
  }

  void refill_pool() {
    std::vector<char> exposed(dissimilarity_.sides());
    std::vector<int> frontier;
    for (int from : canvas_.filled()) {
      for (int direction = 0; direction < 4; ++direction) {
        if (!canvas_.open(canvas_.beside(from, direction))) continue;
        exposed[side_facing(canvas_.pose_at(from), direction)] = true;
        frontier.push_back(canvas_.beside(from, direction));
      }
    }
    const auto loose = [&](int side) { return !canvas_.used(piece_of(side)); };
    for (int side = 0; side < dissimilarity_.sides(); ++side) {
      if (!loose(side) && !exposed[side]) continue;
      Closest closest;
      dissimilarity_.each_mate(side, [&](int mate) {
        if (loose(mate) || (exposed[mate] && loose(side))) closest.offer(mate, dissimilarity_(side, mate));
      });
      if (closest.second < kInfinity) closest_[side] = closest;
    }
    for (int from : canvas_.filled()) offer_buddies(from);
    if (!pool_.empty()) return;

    std::tuple<float, int, int> best{-kInfinity, kEmpty, kEmpty};
    for (int at : frontier) {
      const Proposal fit = best_fit(puzzle_, canvas_, at, [&](int a, int b) { return mutual(a, b); });
      best = std::max(best, {fit.priority, at, fit.pose});
    }
    pool_.push(best);
  }

  Puzzle puzzle_;
  const SideTable& dissimilarity_;
  std::vector<Closest> closest_;
  Canvas canvas_;
  std::priority_queue<std::tuple<float, int, int>> pool_;  // compatibility, spot, pose
};

}  // namespace

Board place_paikin_tal(const Puzzle& puzzle, const SideTable& dissimilarity) {
  return Placer(puzzle, dissimilarity).run();
}

}  // namespace posdiff

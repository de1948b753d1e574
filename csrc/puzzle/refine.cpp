// Each island evolves a small population and anneals its best board. A last one starts from all of those.
#include "refine.h"

#include <algorithm>
#include <cmath>

#include "../interruption.h"
#include "anneal.h"
#include "breeder.h"

namespace posdiff {
namespace {

constexpr int kPopulation = 12;
constexpr int kAttemptsPerPatience = 8;      // caps a search that keeps finding small gains
constexpr int kPiecesPerIgnoredSeam = 2000;  // a large board always has one more seam to mend

void admit(Member child, std::vector<Member>& members) {
  for (const Member& member : members) {
    if (std::abs(member.fitness - child.fitness) < kBetter) return;  // twins would crowd out variety
  }
  if (members.size() < kPopulation) return members.push_back(std::move(child));
  auto worst = std::min_element(members.begin(), members.end(),
                                [](auto& a, auto& b) { return a.fitness < b.fitness; });
  if (child.fitness > worst->fitness) *worst = std::move(child);
}

Board evolve(Breeder breeder, std::vector<Member> members, int patience, double least_gain) {
  const int founders = members.size() == 1 ? 2 * kPopulation : 0;
  Member best = *std::max_element(members.begin(), members.end(),
                                  [](auto& a, auto& b) { return a.fitness < b.fitness; });
  for (int attempt = 0, idle = 0; idle < patience && attempt < kAttemptsPerPatience * patience; ++attempt) {
    Member child = breeder.child_of(members, members.size() < kPopulation && attempt < founders);
    ++idle;
    if (child.fitness > best.fitness + kBetter + least_gain) idle = 0;
    if (child.fitness > best.fitness + kBetter) best = child;
    admit(std::move(child), members);
  }
  return best.board;
}

}  // namespace

std::vector<Board> refine(const Puzzle& puzzle, const Board& start, const Fitness& fitness,
                          const std::vector<char>& pinned, const Effort& effort) {
  const double least_gain = fitness.top_gain() * (puzzle.pieces / kPiecesPerIgnoredSeam);
  const auto search = [&](const std::vector<Board>& boards, int seed) {
    std::vector<Member> members;
    for (const Board& board : boards) members.emplace_back(board, puzzle, fitness);
    const Board bred =
        evolve({puzzle, fitness, pinned, seed}, std::move(members), effort.patience, least_gain);
    const Board annealed = anneal(puzzle, bred, fitness, pinned, effort.moves, seed);
    if (effort.report) effort.report();
    return annealed;
  };
  std::vector<Board> found(effort.islands, start);
  side_by_side(effort.islands, effort.threads, [&](int island) { found[island] = search({start}, island); });
  if (effort.islands > 1) found.insert(found.begin(), search(found, effort.islands));
  return found;
}

}  // namespace posdiff

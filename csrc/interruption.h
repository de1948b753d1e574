// Lets long loops answer Ctrl-C, on any thread.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <vector>

namespace posdiff {

// Throws what Python's signal handlers raise. They run on the main thread only.
void check_signals();

struct Abandoned {};
inline thread_local const std::atomic<bool>* abandonment = nullptr;  // set on the threads of `side_by_side`

// Cheap enough to call every few microseconds. Never call it within `on_each_thread`, where nothing may
// throw.
inline void heed_interruption() {
  if (!abandonment) return check_signals();
  if (*abandonment) throw Abandoned();
}

// Calls work(0) to work(count - 1) on other threads, while this one listens for signals.
template <class Work>
void side_by_side(int count, int threads, Work work) {
  std::atomic<int> next{0};
  std::atomic<bool> abandoned{false};
  const auto share = [&] {
    for (int index; (index = next++) < count;) work(index);
  };
  if (std::min(count, threads) < 2) return share();
  std::vector<std::future<void>> shares;
  try {
    for (int thread = 0; thread < std::min(count, threads); ++thread) {
      shares.push_back(std::async(std::launch::async, [&] { abandonment = &abandoned, share(); }));
    }
    for (std::future<void>& running : shares) {
      while (running.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) check_signals();
      running.get();
    }
  } catch (...) {
    abandoned = true;
    throw;
  }
}

}  // namespace posdiff

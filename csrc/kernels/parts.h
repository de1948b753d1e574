// Runs the numbered parts of a job on torch's threads, in the widest vectors that both allow.
#pragma once

#include <atomic>

#include "threads.h"
#include "vectors.h"

namespace posdiff {

#ifdef __x86_64__
template <class Job>
__attribute__((target("avx2,fma"))) void run_part_avx2(const Job& job, int64_t part, int thread) {
  job.template run<8>(part, thread);
}

template <int Lanes, class Job>
__attribute__((target("avx512f,avx512bw"))) void run_part_avx512(const Job& job, int64_t part, int thread) {
  job.template run<Lanes>(part, thread);
}
#endif

// `Job` has an INLINE method `run<Lanes>(part, thread)`, for up to `Widest` lanes.
template <int Widest = 8, class Job>
void run_parts(const Job& job, int64_t parts, int threads, [[maybe_unused]] int lanes) {
  auto run = +[](const Job& task, int64_t part, int thread) { task.template run<4>(part, thread); };
#ifdef __x86_64__
  if (lanes >= 8) run = run_part_avx2<Job>;
  if (lanes >= 16 && Widest >= 16) run = run_part_avx512<Widest, Job>;
#endif
  std::atomic<int64_t> next_part{0}, next_thread{0};
  auto work = [&] {
    for (int64_t thread = next_thread++, part; (part = next_part++) < parts;) run(job, part, thread);
  };
  on_each_thread(threads, work);
}

}  // namespace posdiff

// Runs the numbered parts of a job on torch's threads, in AVX2 where the processor has it.
#pragma once

#include <atomic>

#include "threads.h"
#include "vectors.h"

namespace posdiff {

#ifdef __x86_64__
template <class Job>
__attribute__((target("avx2,fma"))) void run_part_avx2(const Job& job, int64_t part) {
  job.template run<8>(part);
}
#endif

// `Job` has an INLINE method `run<Lanes>(part)`.
template <class Job>
void run_parts(const Job& job, int64_t parts, int threads, [[maybe_unused]] int lanes) {
  std::atomic<int64_t> next{0};
  auto work = [&] {
    for (int64_t part; (part = next++) < parts;) {
#ifdef __x86_64__
      if (lanes >= 8) {
        run_part_avx2(job, part);
        continue;
      }
#endif
      job.template run<4>(part);
    }
  };
  on_each_thread(threads, work);
}

}  // namespace posdiff

// Runs work on torch's OpenMP threads. They spin between operations, so threads of our own would fight them.
#pragma once

#if __has_include(<dlfcn.h>)
#include <dlfcn.h>
#endif

namespace posdiff {

// `work` must not throw, and must finish the job even if it is called only once.
template <class Work>
void on_each_thread([[maybe_unused]] int threads, Work& work) {
#if __has_include(<dlfcn.h>)
  // Looked up, not linked: the build needs no OpenMP, and a second runtime is never loaded.
  using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);
  static const auto parallel = reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  if (parallel && threads > 1) {
    return parallel([](void* shared) { (*static_cast<Work*>(shared))(); }, &work, threads, 0);
  }
#endif
  work();
}

}  // namespace posdiff

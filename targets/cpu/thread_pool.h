#pragma once

#include <cstdint>
#include <memory>

#include <sys/types.h>

namespace kiln::cpu {

/// Work that can be split into ranges of items, which run in any order.
class Job {
 public:
  virtual void run(std::int64_t begin, std::int64_t end) const noexcept = 0;

 protected:
  ~Job() = default;
};

/// Threads that help the caller with a job, and sleep between jobs.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// Returns when items `[0, count)` are done. The caller works alone if the pool is busy with
  /// another job, or if the process has forked and left the pool's threads behind.
  void run(const Job& job, std::int64_t count);

 private:
  class Crew;

  std::unique_ptr<Crew> crew_;
  pid_t process_;
};

}  // namespace kiln::cpu

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include <unistd.h>

#include "kiln/device.h"

namespace kiln::cpu {

/// Threads that help a caller, and sleep while there is nothing to do.
class Crew {
 public:
  explicit Crew(int helpers);
  ~Crew();
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  /// Calls `work`, as does each helper that is free before that call returns, and waits for those.
  /// It never waits for a helper to start, so more threads than cores cost little.
  void run(const std::function<void()>& work);

  /// A fork leaves the threads behind.
  bool is_in_this_process() const { return getpid() == process_; }

 private:
  static constexpr unsigned kOpen = 1U << 31;

  void help();
  bool enter();
  void stop();

  pid_t process_ = getpid();
  std::atomic_flag in_use_;
  const std::function<void()>* work_ = nullptr;
  std::atomic<unsigned> calls_ = 0;  // Helpers wake when it changes.
  std::atomic<unsigned> gate_ = 0;   // `kOpen` while helpers may enter, plus those that have.
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> helpers_;
};

/// Work that can be split into ranges of items, which run in any order.
class Job {
 public:
  virtual void run(std::int64_t begin, std::int64_t end) const noexcept = 0;

 protected:
  ~Job() = default;
};

/// Jobs that run one after another.
class JobChain {
 public:
  explicit JobChain(int threads) : threads_(threads) {}

  /// `job` must outlive the chain.
  void add(const Job& job, std::int64_t count);

 private:
  friend class ThreadPool;

  struct Range {
    const Job* job;
    std::int64_t begin;
    std::int64_t end;
    std::size_t after;  // How many ranges the earlier jobs have.
  };

  int threads_;
  std::vector<std::pair<const Job*, std::int64_t>> jobs_;
  std::vector<Range> ranges_;
};

/// The threads that run jobs: the host's, or else the caller and a crew of Kiln's own.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  ThreadPool(int threads, ParallelFor host_threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// Returns when items `[0, count)` are done. The caller works alone if the crew is busy with
  /// another job.
  void run(const Job& job, std::int64_t count);
  /// Kiln's own threads stay with a chain from its start to its end.
  void run(const JobChain& chain);

 private:
  Crew& crew_of_this_process();

  int threads_;
  ParallelFor host_threads_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace kiln::cpu

#include "targets/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include <unistd.h>

#include "lib/support/error.h"

namespace kiln::cpu {

class ThreadPool::Crew {
 public:
  explicit Crew(int helpers) {
    for (int i = 0; i < helpers; ++i) {
      helpers_.emplace_back([this](const std::stop_token& stop) { help(stop); });
    }
  }

  bool try_run(const Job& job, std::int64_t count) {
    const std::unique_lock exclusive(in_use_, std::try_to_lock);
    if (!exclusive) return false;
    // Several ranges for each thread, so that a slow or late one holds nobody up for long.
    Shares shares{job, count, std::max<std::int64_t>(count / (8 * (std::ssize(helpers_) + 1)), 1)};
    std::unique_lock lock(mutex_);
    offered_ = &shares;
    lock.unlock();
    work_offered_.notify_all();
    shares.take_all();
    lock.lock();
    offered_ = nullptr;
    helpers_done_.wait(lock, [&] { return working_ == 0; });
    return true;
  }

 private:
  struct Shares {
    const Job& job;
    std::int64_t count;
    std::int64_t size;
    std::atomic<std::int64_t> next = 0;

    void take_all() {
      for (std::int64_t begin = next.fetch_add(size); begin < count; begin = next.fetch_add(size)) {
        job.run(begin, std::min(begin + size, count));
      }
    }
  };

  void help(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (work_offered_.wait(lock, stop, [&] { return offered_ != nullptr; })) {
      Shares& shares = *offered_;
      ++working_;
      lock.unlock();
      shares.take_all();
      lock.lock();
      offered_ = nullptr;  // Nothing is left to take.
      if (--working_ == 0) helpers_done_.notify_one();
    }
  }

  std::mutex in_use_;
  std::mutex mutex_;
  std::condition_variable_any work_offered_;
  std::condition_variable helpers_done_;
  Shares* offered_ = nullptr;
  int working_ = 0;
  std::vector<std::jthread> helpers_;  // Last, so that they stop before the rest is destroyed.
};

ThreadPool::ThreadPool(int threads) : process_(getpid()) {
  try {
    if (threads > 1) crew_ = std::make_unique<Crew>(threads - 1);
  } catch (const std::system_error& error) {
    fail(ErrorCode::Device, "cannot start {} threads: {}; ask for fewer", threads, error.what());
  }
}

ThreadPool::~ThreadPool() {
  // After a fork, joining the threads would wait for ever.
  if (getpid() != process_) [[maybe_unused]]
    const Crew* abandoned = crew_.release();
}

void ThreadPool::run(const Job& job, std::int64_t count) {
  const bool shared = crew_ && count > 1 && getpid() == process_ && crew_->try_run(job, count);
  if (!shared) job.run(0, count);
}

}  // namespace kiln::cpu

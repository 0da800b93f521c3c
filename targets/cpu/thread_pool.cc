#include "targets/cpu/thread_pool.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace kiln::cpu {
namespace {

// Several ranges for each thread, so that a slow or late one holds nobody up for long.
class Shares {
 public:
  Shares(const Job& job, std::int64_t count, int threads)
      : job_(job), count_(count), size_(std::max<std::int64_t>(count / threads / 16, 1)) {}

  void take_all() {
    for (std::int64_t begin = 0; (begin = next_.fetch_add(size_)) < count_;) {
      job_.run(begin, std::min(begin + size_, count_));
    }
  }

 private:
  const Job& job_;
  std::int64_t count_;
  std::int64_t size_;
  std::atomic<std::int64_t> next_ = 0;
};

}  // namespace

ThreadPool::ThreadPool(int threads, ParallelFor host_threads)
    : threads_(threads), host_threads_(std::move(host_threads)) {
  if (threads > 1 && !host_threads_) crew_ = new Crew(threads - 1);
}

// After a fork, joining the parent's threads would wait for ever.
ThreadPool::~ThreadPool() {
  if (const Crew* crew = crew_; crew != nullptr && crew->is_in_this_process()) delete crew;
}

void ThreadPool::run(const Job& job, std::int64_t count) {
  const auto tasks = static_cast<int>(std::min<std::int64_t>(threads_, count));
  if (tasks <= 1) return job.run(0, count);
  Shares shares(job, count, tasks);
  if (host_threads_) return host_threads_(tasks, [&](int /*index*/) { shares.take_all(); });
  crew_of_this_process().run([&] { shares.take_all(); });
}

// Long ranges read memory best, and short ones at the end let the threads finish together.
void JobChain::add(const Job& job, std::int64_t count) {
  jobs_.emplace_back(&job, count);
  const std::size_t after = ranges_.size();
  const std::int64_t least = std::max<std::int64_t>(count / threads_ / 16, 1);
  for (std::int64_t begin = 0; begin < count; begin = ranges_.back().end) {
    const std::int64_t size = std::max((count - begin) / threads_ / 2, least);
    ranges_.push_back({&job, begin, std::min(begin + size, count), after});
  }
}

// Ranges are taken in order, so a thread waits only for ones that other threads are running.
void ThreadPool::run(const JobChain& chain) {
  if (crew_ == nullptr) {
    for (const auto& [job, count] : chain.jobs_) run(*job, count);
    return;
  }
  constexpr int kSpins = 1 << 12;  // After so many, the other thread may well need this core.
  alignas(64) std::atomic<std::size_t> next = 0;
  alignas(64) std::atomic<std::size_t> done = 0;
  const auto work = [&] {
    for (std::size_t i = 0; (i = next++) < chain.ranges_.size(); ++done) {
      const auto& [job, begin, end, after] = chain.ranges_[i];
      for (std::int64_t spins = 0; done < after; ++spins) {
        if (spins >= kSpins) std::this_thread::yield();
      }
      job->run(begin, end);
    }
  };
  crew_of_this_process().run(std::ref(work));
}

Crew& ThreadPool::crew_of_this_process() {
  Crew* crew = crew_;
  if (crew->is_in_this_process()) return *crew;
  auto fresh = std::make_unique<Crew>(threads_ - 1);
  return crew_.compare_exchange_strong(crew, fresh.get()) ? *fresh.release() : *crew;
}

}  // namespace kiln::cpu

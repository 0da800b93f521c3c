#pragma once

#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "runtime/jit/jit.h"

namespace kiln::runtime {

/// Compiles the programs of a plan on as many threads as there are cores. The helpers start at the
/// first cache miss and end with this object. They only compile: the caller does all loading.
class ParallelCompilation {
 public:
  /// Both arguments must outlive it.
  ParallelCompilation(const ops::Plan& plan, const Target& target);

  /// What `compile` gives or throws for one of the plan's programs. Ask once for each.
  CompiledProgram get(const ops::Program& program);

 private:
  struct Job {
    const ops::Program* program;
    std::packaged_task<CompiledProgram()> task;
    std::future<CompiledProgram> result = task.get_future();
  };

  /// Runs the next job. Returns false if there is none left.
  bool take_job();
  void start_helpers();

  std::vector<Job> jobs_;
  std::atomic<std::size_t> next_ = 0;
  bool started_ = false;  // Set before any helper exists, so it needs no lock.
  std::vector<std::jthread> helpers_;
};

}  // namespace kiln::runtime

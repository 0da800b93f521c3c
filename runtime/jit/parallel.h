#pragma once

#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "runtime/jit/jit.h"

namespace kiln::runtime {

/// Compiles the programs of a plan on as many threads as there are cores. The threads end with it,
/// and use the compiler alone: the caller's thread does all loading.
class ParallelCompilation {
 public:
  /// It refers to both.
  ParallelCompilation(const ops::Plan& plan, const Driver& driver);

  /// What `compile` gives or throws for one of the plan's programs. Ask once for each.
  CompiledProgram get(const ops::Program& program);

 private:
  struct Job {
    const ops::Program* program;
    std::packaged_task<CompiledProgram()> task;
    std::future<CompiledProgram> result = task.get_future();
  };

  /// Returns false if there is none left.
  bool take_job();

  std::vector<Job> jobs_;
  std::atomic<std::size_t> next_ = 0;
  std::vector<std::jthread> helpers_;
};

}  // namespace kiln::runtime

#include "runtime/jit/parallel.h"

#include <algorithm>
#include <system_error>

namespace kiln::runtime {

ParallelCompilation::ParallelCompilation(const ops::Plan& plan, const Driver& driver) {
  std::size_t to_compile = 0;
  for (const ops::SizeClass& each : plan.classes) {
    for (const ops::Program& program : each.stages) {
      const auto task = [&program, &driver] { return compile(program, driver.target()); };
      jobs_.push_back({&program, std::packaged_task<CompiledProgram()>(task)});
      to_compile += program.bundled_code || driver.interprets() ? 0 : 1;
    }
  }
  if (to_compile < 2) return;
  const std::size_t threads = std::min<std::size_t>(to_compile, Target::host().cpu().cores);
  try {
    while (helpers_.size() + 1 < threads) {
      helpers_.emplace_back([this](const std::stop_token& stop) {
        while (!stop.stop_requested() && take_job()) continue;
      });
    }
  } catch (const std::system_error&) {
    return;  // The process may have no more threads, and the caller's can do it all.
  }
}

CompiledProgram ParallelCompilation::get(const ops::Program& program) {
  std::future<CompiledProgram>& result = std::ranges::find(jobs_, &program, &Job::program)->result;
  while (result.wait_for(std::chrono::seconds(0)) != std::future_status::ready && take_job())
    continue;
  return result.get();
}

bool ParallelCompilation::take_job() {
  const std::size_t index = next_++;
  if (index < jobs_.size()) jobs_[index].task();
  return index < jobs_.size();
}

}  // namespace kiln::runtime

#include "runtime/jit/parallel.h"

#include <algorithm>
#include <system_error>

namespace kiln::runtime {

ParallelCompilation::ParallelCompilation(const ops::Plan& plan, const Target& target) {
  for (const ops::SizeClass& each : plan.classes) {
    for (const ops::Program& program : each.stages) {
      const auto task = [this, &program, &target] {
        return compile(program, target, [this] { start_helpers(); });
      };
      jobs_.push_back({&program, std::packaged_task<CompiledProgram()>(task)});
    }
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

void ParallelCompilation::start_helpers() {
  if (started_) return;
  started_ = true;
  const std::size_t waiting = jobs_.size() - next_;
  if (waiting == 0) return;
  const std::size_t count = std::min<std::size_t>(waiting, Target::host().cpu().cores - 1);
  try {
    while (helpers_.size() < count) {
      helpers_.emplace_back([this](const std::stop_token& stop) {
        while (!stop.stop_requested() && take_job()) continue;
      });
    }
  } catch (const std::system_error&) {
    return;  // The process is out of threads, so the caller's does the rest.
  }
}

}  // namespace kiln::runtime

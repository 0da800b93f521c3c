#include "lib/tuning/entry.h"

#include <ranges>

#include "lib/io/diagnostics.h"
#include "lib/ops/definition.h"
#include "lib/support/error.h"
#include "lib/support/inside.h"

namespace kiln::tuning {

namespace {

// All of a key but its operation, whose text takes much longer to make.
bool is_same_place(const Key& a, const Key& b) {
  return a.size_class == b.size_class && a.family == b.family && a.overlap == b.overlap &&
         a.device_name == b.device_name;
}

}  // namespace

bool Key::operator==(const Key& other) const {
  return is_same_place(*this, other) && to_string(op) == to_string(other.op);
}

void apply(const Key& key, const CompileOptions& options, ops::SizeClass& size_class) {
  const ops::ScheduleSpace& space = size_class.space;
  Choices choices = options.choices;
  Tuning tuning = Tuning::None;
  if (!choices.empty()) {
    const std::optional<std::string> objection = space.objection(choices);
    require(!objection, "the choices {:.200} do not suit the {} family's size class of {} rows: {}",
            io::printable(to_string(choices)), to_string(key.family), key.size_class,
            objection.value_or(""));
  } else if (const auto* const table = Inside::contents(options.tuning)) {
    const auto found = table->by_operation.equal_range(to_string(key.op));
    for (const auto& [text, entry] : std::ranges::subrange(found.first, found.second)) {
      if (!is_same_place(entry.key, key)) continue;
      const std::optional<std::string> objection = space.objection(entry.choices);
      if (objection && tuning == Tuning::Applied) continue;  // An earlier entry stands.
      if (!objection) choices = entry.choices;
      tuning = objection ? Tuning::Ignored : Tuning::Applied;
      size_class.objection = objection.value_or("");
    }
  }
  if (!choices.empty()) size_class.stages = space.stages(choices);
  for (ops::Program& stage : size_class.stages) stage.tuning = tuning;
  choices.insert(space.defaults.begin(), space.defaults.end());
  size_class.choices = choices;
}

void record(Entries& entries, const Key& key, const ops::ScheduleSpace& space,
            const std::optional<Choices>& winner) {
  std::erase_if(entries, [&](const Entry& entry) {
    return entry.key == key && !space.objection(entry.choices);
  });
  if (winner) entries.push_back({key, *winner});
}

}  // namespace kiln::tuning

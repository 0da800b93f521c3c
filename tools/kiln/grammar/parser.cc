#include "tools/kiln/grammar/parser.h"

#include <sstream>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "lib/support/error.h"

namespace kiln::cli {
namespace {

// The help is 100 columns wide, of which the names of the options take 30.
constexpr std::size_t kHelpWidth = 100;
constexpr std::size_t kDescriptionWidth = 70;

// Breaks long lines at spaces, which not every version of CLI11 does.
std::string wrapped(std::string text, std::size_t width = kDescriptionWidth) {
  std::size_t line = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\n') line = i + 1;
    if (i < line + width) continue;
    const std::size_t space = text.rfind(' ', i);
    if (space == std::string::npos || space < line) continue;
    text[space] = '\n';
    line = space + 1;
  }
  return text;
}

// How far the arguments led into the tree of commands.
struct Reached {
  const CLI::App* app;
  std::string words;
};

Reached innermost(const CLI::App& root) {
  Reached reached{&root, root.get_name()};
  while (!reached.app->get_subcommands().empty()) {
    reached.app = reached.app->get_subcommands().front();
    reached.words += " " + reached.app->get_name();
  }
  return reached;
}

[[noreturn]] void refuse_missing_command(const Reached& reached) {
  std::vector<std::string> names;
  for (const CLI::App* command : reached.app->get_subcommands({})) {
    names.push_back(command->get_name());
  }
  fail(ErrorCode::InvalidArgument, "'{0}' needs one of the commands {1}; see '{0} --help'",
       reached.words, fmt::join(names, ", "));
}

}  // namespace

Option Option::required() const { return Option(option_->required()); }

Option Option::needs(Option other) const { return Option(option_->needs(other.option_)); }

Option Option::excludes(Option other) const { return Option(option_->excludes(other.option_)); }

bool Option::is_given() const { return option_->count() > 0; }

Command Command::add(const std::string& name, const std::string& description) const {
  return {*app_.add_subcommand(name, description), invocation_};
}

void Command::footer(const std::string& text) const { app_.footer(wrapped(text, kHelpWidth)); }

Option Command::flag(const std::string& name, const std::string& description,
                     const std::function<void()>& action) const {
  return Option(app_.add_flag_callback(name, action, wrapped(description)));
}

Option Command::flag(const std::string& name, bool& field, const std::string& description) const {
  return flag(name, description, [&field] { field = true; });
}

void Command::set_work(const std::function<ExitStatus()>& work) const {
  app_.callback([work, &app = app_, &invocation = invocation_] {
    if (app.get_subcommands().empty()) {
      invocation.command = work;
      return;
    }
    // The command that follows would ignore them.
    for (const CLI::Option* option : app.get_options()) {
      if (option->count() > 0)
        throw CLI::ValidationError(option->get_name(), "it does not apply to this command");
    }
  });
}

Command::Take Command::taking(const std::string& name, const std::string& kind,
                              const Take& take) const {
  return [=, &files = invocation_.files](const std::string& text) {
    try {
      take(text);
    } catch (const Error& error) {
      throw CLI::ValidationError(name.substr(0, name.find(',')), error.what());
    }
    files.add(kind, text);
  };
}

Option Command::add_option(const std::string& name, const std::string& kind,
                           const std::string& description, const Take& take) const {
  return Option(
      app_.add_option_function<std::string>(name, taking(name, kind, take), wrapped(description))
          ->type_name(kind));
}

Option Command::add_repeated(const std::string& name, const std::string& kind,
                             const std::string& description, const Take& take) const {
  const auto take_each = [take_one =
                              taking(name, kind, take)](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) take_one(text);
  };
  return Option(
      app_.add_option_function<std::vector<std::string>>(name, take_each, wrapped(description))
          ->type_name(kind)
          ->allow_extra_args(false));
}

Invocation parse(void (*declare)(const Command& kiln), int argc, const char* const* argv) {
  Invocation invocation;
  CLI::App app("Kiln compiles and runs kernels for LLM decoding.", "kiln");
  // Commands inherit these: at most one command follows, and -v may come after it.
  app.require_subcommand(0, 1)->fallthrough();
  app.set_version_flag("--version", "kiln " KILN_VERSION);
  app.add_flag("-v,--verbose", invocation.verbosity, "Log to stderr; twice for more detail");
  declare({app, invocation});
  app.footer("In the Python package, 'kiln generate MODEL PROMPT' streams a model's answer.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    invocation.command = [help = text.str()] {
      fmt::print("{}", help);
      return ExitStatus::Success;
    };
  } catch (const CLI::ParseError& error) {
    fail(ErrorCode::InvalidArgument, "{}; see '{} --help'", error.what(), innermost(app).words);
  }
  if (!invocation.command) refuse_missing_command(innermost(app));
  return invocation;
}

}  // namespace kiln::cli

#pragma once

// The terms in which commands and their options are declared. CLI11 is slow to compile, so only
// parser.cc includes it.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/kiln/named_files.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace kiln::cli {

enum class ExitStatus { Success = 0, Failed = 1, BadInput = 2, Unavailable = 3 };

struct Invocation {
  int verbosity = 0;
  NamedFiles files;
  std::function<ExitStatus()> command;  ///< Bound to its options. It may just print the help.
};

class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  Option required() const;
  Option needs(Option other) const;
  Option excludes(Option other) const;
  /// It may be asked once options have begun to act.
  bool is_given() const;

 private:
  CLI::Option* option_;
};

/// A command, or a group of them, while its options are declared. Options act in the order of
/// their declaration.
class Command {
 public:
  Command(CLI::App& app, Invocation& invocation) : app_(app), invocation_(invocation) {}

  Command add(const std::string& name, const std::string& description) const;
  /// Ends the help with `text`. Commands that are added later inherit it.
  void footer(const std::string& text) const;

  /// Makes `function` the work of this command. Returns the options that it will be given.
  template <typename Options>
  Options& calls(ExitStatus (*function)(const Options&)) const {
    const auto options = std::make_shared<Options>();
    set_work([=] { return function(*options); });
    return *options;
  }

  Option flag(const std::string& name, const std::string& description,
              const std::function<void()>& action) const;
  Option flag(const std::string& name, bool& field, const std::string& description) const;

  /// An option, or without dashes in its name a positional argument, that sets `field` to
  /// `parse(text)`. `kind` stands for the value in the help.
  template <typename Field, typename Parse = std::identity>
  Option option(const std::string& name, const std::string& kind, Field& field,
                const std::string& description, Parse parse = {}) const {
    return add_option(
        name, kind, description,
        [&field, parse = std::move(parse)](const std::string& text) { field = parse(text); });
  }

  /// An option that appends `parse(text)` to `list` each time that it is given.
  template <typename Value, typename Parse = std::identity>
  Option repeated(const std::string& name, const std::string& kind, std::vector<Value>& list,
                  const std::string& description, Parse parse = {}) const {
    return add_repeated(name, kind, description,
                        [&list, parse](const std::string& text) { list.push_back(parse(text)); });
  }

  /// An optional tensor. A command that runs a kernel takes its file; the others take a flag.
  Option operand(const std::string& name, std::optional<std::string>& tensor,
                 const std::string& description) const {
    return option(name, kTensor, tensor, description);
  }

  Option operand(const std::string& name, bool& present, const std::string& description) const {
    return flag(name, present, description);
  }

  using Take = std::function<void(const std::string&)>;
  /// An option whose text goes to `take`.
  Option add_option(const std::string& name, const std::string& kind,
                    const std::string& description, const Take& take) const;

 private:
  void set_work(const std::function<ExitStatus()>& work) const;
  /// `take`, which also notes a file and names the option in its errors.
  Take taking(const std::string& name, const std::string& kind, const Take& take) const;
  Option add_repeated(const std::string& name, const std::string& kind,
                      const std::string& description, const Take& take) const;

  CLI::App& app_;
  Invocation& invocation_;
};

/// Parses the arguments by the grammar that `declare` gives the program.
Invocation parse(void (*declare)(const Command& kiln), int argc, const char* const* argv);

}  // namespace kiln::cli

#pragma once

#include <string>
#include <vector>

namespace hangtrap::analysis {

/// One command-line argument, split into the option name, which is safe to share, and the value.
struct Argument {
  /// The option name including its "=", or empty.
  std::string name;
  std::string value;

  enum class Kind {
    safe,    ///< a number or a size, or no value at all
    secret,  ///< the value of an option such as --password or --pin
    /// The value of an option such as -p or --account, which is a secret only in some programs.
    sensitive,
    other,
  };
  Kind kind = Kind::other;
};

/// `tokens` are the arguments after the program name. A {NAME} parameter counts as a number, since its values
/// are classified separately.
std::vector<Argument> classify_arguments(const std::vector<std::string>& tokens);

}  // namespace hangtrap::analysis

#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace hangtrap {

/// The origin of a string. Redaction depends only on this.
enum class RedactionClass {
  system,    ///< hangtrap's own text, or fixed names from the kernel
  identity,  ///< the name of a user, host or home directory
  host,      ///< the name of a node; a bundle must keep different nodes distinguishable
  program,   ///< from the user's program: a function, type or argument
  label,     ///< a name that the program chose at run time: of a process, thread, phase or test
  message,   ///< one of the few lines of the program's output that a vendor needs
  status,    ///< a word of the program's output that looks like a GPU runtime error
  path,      ///< the path of a module, source file or open file, which can be private
  setting,   ///< a machine configuration value, which can contain a user or host name
  free,      ///< arbitrary text, such as output
};

/// A string with a RedactionClass. It converts implicitly to no other class except `free`, which a bundle
/// never includes. `system` text, which a bundle always includes, converts implicitly only from a C string,
/// since a std::string can contain anything.
template <RedactionClass redaction_class>
struct Text : std::string {
  Text() = default;
  explicit(redaction_class == RedactionClass::system) Text(std::string text) : std::string(std::move(text)) {}
  explicit(redaction_class == RedactionClass::system) Text(std::string_view text) : std::string(text) {}
  Text(const char* text) : std::string(text) {}

  template <RedactionClass other_class>
  requires(other_class != redaction_class && other_class != RedactionClass::system &&
           redaction_class != RedactionClass::free) Text(const Text<other_class>&)
  = delete;

  template <class Suffix>
  requires std::is_convertible_v<const Suffix&, Text> || std::is_same_v<Suffix, char> Text& operator+=(
      const Suffix& suffix) {
    std::string::operator+=(suffix);
    return *this;
  }

 private:
  // Hidden, because they would accept text of any class.
  using std::string::append;
  using std::string::assign;
};

using SystemText = Text<RedactionClass::system>;
using IdentityText = Text<RedactionClass::identity>;
using HostText = Text<RedactionClass::host>;
using ProgramText = Text<RedactionClass::program>;
using LabelText = Text<RedactionClass::label>;
using MessageText = Text<RedactionClass::message>;
using StatusText = Text<RedactionClass::status>;
using PathText = Text<RedactionClass::path>;
using SettingText = Text<RedactionClass::setting>;
using FreeText = Text<RedactionClass::free>;

/// A command line. It is redacted as a whole, because an option can mark the next argument as a secret.
struct CommandLine : std::vector<ProgramText> {
  using std::vector<ProgramText>::vector;
};

}  // namespace hangtrap

template <hangtrap::RedactionClass redaction_class>
struct fmt::formatter<hangtrap::Text<redaction_class>> : fmt::formatter<std::string_view> {};

#pragma once

#include "tests/support/doubles.hpp"

namespace hangtrap::test {

/// Bundles `directory` into sent.zip and returns all of its file names and contents.
inline std::string create_bundle(const std::string& directory, const StringList& options = {}) {
  const ProcessResult result = run_hangtrap(StringList{"bundle", directory, "-o", "sent.zip"} + options);
  INFO(result.err);
  REQUIRE(result.exit_status == 0);
  return run_shell("unzip -Z1 sent.zip; unzip -p sent.zip");
}

inline std::string read_bundle_file(const std::string& name) {
  return run_shell("unzip -p sent.zip 'hangtrap-bundle/" + name + "'");
}

inline const StringList no_leaks;

/// Returns up to 5 excerpts around occurrences of `marker`, so that a failure does not print the whole
/// bundle.
inline StringList find_leaks(const std::string& marker, std::string bundle_text) {
  std::ranges::transform(bundle_text, bundle_text.begin(),
                         [](unsigned char character) { return std::tolower(character); });
  StringList excerpts;
  for (size_t position = bundle_text.find(marker); position != std::string::npos && excerpts.size() < 5;
       position = bundle_text.find(marker, position + 1))
    excerpts.push_back(bundle_text.substr(position - std::min<size_t>(position, 60), 120));
  return excerpts;
}

}  // namespace hangtrap::test

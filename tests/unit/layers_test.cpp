#include <regex>

#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

TEST_CASE("layers: each directory includes only its allowed dependencies") {
  const std::map<std::string, std::string> allowed{
      {"os", ""},
      {"probes", "recorder"},
      {"evidence", "os"},
      {"symbolizer", "evidence os"},
      {"analysis", "evidence os"},
      {"reproducer", "reports analysis evidence os"},
      {"reports", "analysis evidence os"},
      {"watchdog", "analysis evidence os"},
      {"capture", "watchdog symbolizer recorder analysis scenarios evidence os"},
      {"recorder", "analysis evidence os"},
      {"harness", "capture watchdog recorder symbolizer analysis probes evidence os"}};
  const std::regex include("#include \"(\\w+)/");
  for (const auto& [directory, dependencies] : allowed) {
    for (const auto& file : std::filesystem::recursive_directory_iterator(SOURCE_DIRECTORY "/" + directory)) {
      const std::string text = read_file_or_empty(file.path());
      CAPTURE(file.path());
      for (const std::string& included_directory :
           StringList(std::sregex_token_iterator(text.begin(), text.end(), include, 1), {})) {
        if (included_directory != directory && included_directory != "templates")
          CHECK_THAT(dependencies, Contains(included_directory));
      }
    }
  }
}

}  // namespace
}  // namespace hangtrap::test

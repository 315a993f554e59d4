#include "harness/plan/program_fingerprints.hpp"

#include <sys/stat.h>
#include <xxhash.h>

#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "capture/system/library_info_cache.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::harness {
namespace {

std::string hash_file_content(const std::string& path) {
  const auto file = os::open_regular_file(path);
  XXH64_hash_t hash = 0;
  std::string block(os::MiB, '\0');
  for (ssize_t size = 0; file && (size = ::read(file->get(), block.data(), block.size())) > 0;)
    hash = XXH3_64bits_withSeed(block.data(), static_cast<size_t>(size), hash);
  return file ? fmt::format("{:016x}", hash) : "";
}

[[noreturn]] void throw_program_changed_error(const std::string& name) {
  throw std::runtime_error(name +
                           " has changed since the campaign started, so new runs would not test the same "
                           "program; start another campaign, and compare the two");
}

/// Decides by name and mode only: reading an arbitrary argument, such as a driver file, can have side
/// effects.
bool is_code_file(const std::string& path) {
  static const analysis::Regex script(R"(\.(py|sh|bash|pl|rb|jl|R|lua|tcl|cl|spv|hsaco)$)");
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
         (script.is_found_in(path) || (status.st_mode & 0111) != 0);
}

}  // namespace

std::vector<Assignment> compute_fingerprints(const ConfigurationMatrix& matrix) {
  std::set<std::string> words;
  XXH64_hash_t arguments_hash = 0;
  for (const ResolvedConfiguration& configuration : matrix.resolved_configurations) {
    words.insert(configuration.command.executable);
    for (std::string_view word : configuration.command.arguments) {
      arguments_hash = XXH3_64bits_withSeed(word.data(), word.size(), arguments_hash);
      words.emplace(word);
      // Splits a scenario's kernel=FILE and a shell's command string.
      while (!word.empty()) {
        const size_t end = std::min(word.find_first_of(" =;\n"), word.size());
        words.emplace(word.substr(0, end));
        // For "python -m NAME".
        words.emplace(boost::replace_all_copy(std::string(word.substr(0, end)), ".", "/") + ".py");
        word.remove_prefix(std::min(end + 1, word.size()));
      }
    }
  }
  const std::vector<std::string> paths(words.begin(), words.end());
  const auto hashes = os::map_with_timeout(paths.size(), {20s}, [paths](size_t index) {
    return is_code_file(paths[index]) ? hash_file_content(paths[index]) : "";
  });
  std::vector<Assignment> fingerprints;
  for (size_t index = 0; index < paths.size(); ++index) {
    if (hashes[index] && !hashes[index]->empty()) fingerprints.push_back({paths[index], *hashes[index]});
  }
  fingerprints.push_back({"the command line", std::to_string(arguments_hash)});
  return fingerprints;
}

void check_libraries(const PostRunState& post_run_state, const analysis::Rules& rules) {
  std::vector<Module> program_libraries;
  for (const Module& library : post_run_state.libraries) {
    const bool is_system_library = library.path.starts_with("/usr/lib") || library.path.starts_with("/lib") ||
                                   library.path.starts_with("/usr/bin/");
    if (!is_system_library && !library.build_id.empty() &&
        rules.get_module_layer(library.path) == analysis::CodeLayer::program)
      program_libraries.push_back(library);
  }
  std::vector<Module> current(program_libraries.size());
  std::ranges::transform(program_libraries, current.begin(),
                         [](const Module& library) { return Module{library.path}; });
  std::vector<MissingEvidence> ignored;
  capture::LibraryInfoCache().add_library_info(current, 0, ignored);
  for (size_t index = 0; index < program_libraries.size(); ++index) {
    if (!current[index].build_id.empty() && current[index].build_id != program_libraries[index].build_id)
      throw_program_changed_error(program_libraries[index].path);
  }
}

void check_fingerprints(const Plan& plan, const ConfigurationMatrix& matrix) {
  const std::vector<Assignment> current = compute_fingerprints(matrix);
  for (const Assignment& stored : plan.fingerprints) {
    if (std::ranges::count(current, stored.value, &Assignment::value) == 0)
      throw_program_changed_error(stored.name);
  }
}

}  // namespace hangtrap::harness

#include "capture/process/live_environment.hpp"

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "symbolizer/memory_page_cache.hpp"

namespace hangtrap::capture {

std::optional<std::vector<std::string>> read_live_environment(const symbolizer::ProcessImage& process,
                                                              symbolizer::Symbolizer& symbolizer) {
  constexpr size_t max_variable_count = 10'000;
  constexpr size_t max_variable_length = 16 * os::KiB;
  const uint64_t environ_address = process.memory ? symbolizer.find_variables(process, {"__environ"})[0] : 0;
  if (environ_address == 0) return std::vector<std::string>();
  const auto read = [process, environ_address] {
    symbolizer::MemoryPageCache memory(process);
    std::vector<std::string> variables;
    for (uint64_t slot = memory.read_value(environ_address).value_or(0);
         variables.size() < max_variable_count; slot += sizeof slot) {
      const uint64_t text = memory.read_value(slot).value_or(0);
      if (text == 0) break;
      variables.emplace_back(symbolizer::read_c_string(memory.read_bytes(text, max_variable_length)));
    }
    return variables;
  };
  return os::run_with_timeout(500ms, read);
}

}  // namespace hangtrap::capture

#include "capture/process/running_test_reader.hpp"

#include "analysis/failures/reported_failure.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/process/environment.hpp"
#include "symbolizer/memory_page_cache.hpp"

namespace hangtrap::capture {
namespace {

// The layouts of Catch2's classes differ between versions, so members are found by their contents.
constexpr uint64_t catch2_word_size = 8;
constexpr uint64_t max_catch2_context_size = 6 * catch2_word_size;
constexpr uint64_t max_active_test_offset = 16 * catch2_word_size;

/// Returns "" unless `address` is that of a libstdc++ std::string.
std::string read_std_string(symbolizer::MemoryPageCache& memory, uint64_t address) {
  const uint64_t size = memory.read_value(address + catch2_word_size).value_or(0);
  if (size == 0 || size > symbolizer::page_size) return {};
  const std::string text = memory.read_bytes(memory.read_value(address).value_or(0), size + 1);
  return text.find('\0') == size ? text.substr(0, size) : "";
}

/// Returns the address of the RunContext that the Context at `context` refers to, or 0.
uint64_t find_catch2_run_context(symbolizer::MemoryPageCache& memory, uint64_t context, uint64_t vtable) {
  for (uint64_t offset = 0; offset < max_catch2_context_size; offset += catch2_word_size) {
    const uint64_t object = memory.read_value(context + offset).value_or(0);
    // An object points past the vtable's offset and type information.
    if (memory.read_value(object) == vtable + 2 * catch2_word_size) return object;
  }
  return 0;
}

std::string read_active_catch2_test(symbolizer::MemoryPageCache& memory, uint64_t variable, uint64_t vtable) {
  // The variable is a pointer to the Context, or in recent versions the Context itself.
  uint64_t run_context = find_catch2_run_context(memory, memory.read_value(variable).value_or(0), vtable);
  if (run_context == 0) run_context = find_catch2_run_context(memory, variable, vtable);
  for (uint64_t offset = 0; run_context != 0 && offset < max_active_test_offset; offset += catch2_word_size) {
    // m_activeTestCase points to an object that starts with the name, in version 3 through a handle.
    const uint64_t test = memory.read_value(run_context + offset).value_or(0);
    for (const uint64_t address : {test, memory.read_value(test).value_or(0)}) {
      if (const std::string name = read_std_string(memory, address); !name.empty())
        return analysis::trim_reported_text(name);
    }
  }
  return {};
}

}  // namespace

std::string find_pytest_test(const std::vector<std::string>& live_environment,
                             const std::vector<std::string>& initial_environment) {
  constexpr const char* name = "PYTEST_CURRENT_TEST";
  const auto value = os::find_variable(live_environment, name);
  if (!value || value == os::find_variable(initial_environment, name)) return {};
  // The value ends with the stage, as in "test_io.py::test_read (call)".
  return analysis::trim_reported_text(value->substr(0, value->rfind(" (")));
}

std::string read_catch2_test(const symbolizer::ProcessImage& process, const std::vector<Frame>& frames,
                             symbolizer::Symbolizer& symbolizer) {
  const auto is_running_test = [](const Frame& frame) {
    return frame.function.starts_with("Catch::RunContext::run");
  };
  if (!process.memory || std::ranges::none_of(frames, is_running_test)) return {};
  const std::vector<uint64_t> addresses = symbolizer.find_variables(
      process, {"_ZTVN5Catch10RunContextE", "_ZN5Catch15IMutableContext14currentContextE",
                "_ZN5Catch7Context14currentContextE"});
  const uint64_t vtable = addresses[0];
  const uint64_t variable = addresses[1] != 0 ? addresses[1] : addresses[2];
  if (vtable == 0 || variable == 0) return {};
  const auto read = [process, variable, vtable] {
    symbolizer::MemoryPageCache memory(process);
    return read_active_catch2_test(memory, variable, vtable);
  };
  return os::run_with_timeout(500ms, read).value_or("");
}

}  // namespace hangtrap::capture

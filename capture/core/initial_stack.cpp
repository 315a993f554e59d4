#include "capture/core/initial_stack.hpp"

#include "os/files/file_io.hpp"

// In ascending order, the stack has: argc, argv, envp, the auxiliary vector, the bytes of AT_RANDOM, the
// string of AT_PLATFORM, zeros, the arguments, the environment, and the string of AT_EXECFN.
namespace hangtrap::capture {
namespace {

/// The kernel allows 6 MiB for the strings and their pointers.
constexpr uint64_t max_initial_stack_size = 8 * os::MiB;

/// Returns the entries of argv. `end` is the address of AT_RANDOM.
std::optional<std::vector<uint64_t>> read_argument_pointers(const symbolizer::CoreMemory& memory,
                                                            uint64_t end) {
  constexpr uint64_t word_size = sizeof(uint64_t);
  const std::string& auxiliary_vector = memory.get_contents().auxiliary_vector;
  const uint64_t search_start = end - auxiliary_vector.size() - 8 * word_size;
  // The loader rewrites some later entries when it is run as a program.
  const size_t vector_offset =
      memory.read_bytes(search_start, end - search_start).find(auxiliary_vector.substr(0, 2 * word_size));
  if (vector_offset == std::string::npos) return std::nullopt;
  const uint64_t vector_address = search_start + vector_offset;
  // unsetenv leaves several null pointers, so only its small value identifies argc.
  std::vector<uint64_t> words;
  while (words.size() < max_initial_stack_size / word_size) {
    const auto word = memory.read_value<uint64_t>(vector_address - (words.size() + 1) * word_size);
    if (!word) break;
    if (*word != 0 && *word < words.size())
      return std::vector(words.rbegin(), words.rbegin() + static_cast<ptrdiff_t>(*word));
    words.push_back(*word);
  }
  return std::nullopt;
}

}  // namespace

std::optional<InitialStrings> read_initial_strings(const symbolizer::CoreMemory& memory) {
  const symbolizer::CoreContents& contents = memory.get_contents();
  const uint64_t platform_address = contents.get_auxiliary_value(AT_PLATFORM);
  const uint64_t end = contents.get_auxiliary_value(AT_EXECFN);
  if (platform_address == 0 || end - platform_address > max_initial_stack_size) return std::nullopt;
  const std::string strings = memory.read_bytes(platform_address, end - platform_address);
  const auto pointers = read_argument_pointers(memory, contents.get_auxiliary_value(AT_RANDOM));
  const size_t start = strings.find_first_not_of('\0', strings.find('\0'));
  if (strings.size() != end - platform_address || !pointers || start == std::string::npos)
    return std::nullopt;
  // A program can permute argv or overwrite its strings. Counting strings could then run into the
  // environment.
  size_t last_argument_start = start;
  for (const uint64_t pointer : *pointers) {
    if (pointer - platform_address < strings.size())
      last_argument_start = std::max(last_argument_start, pointer - platform_address);
  }
  const size_t environment_start = std::min(strings.find('\0', last_argument_start), strings.size() - 1) + 1;
  return InitialStrings{strings.substr(start, environment_start - start), strings.substr(environment_start)};
}

}  // namespace hangtrap::capture

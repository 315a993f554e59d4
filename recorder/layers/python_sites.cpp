// A thread's Python frames cannot change while it is in a GPU call, so it can read them without the GIL.
#include <cstdlib>
#include <cstring>

#include "recorder/layers/call_sites.hpp"
#include "recorder/layers/entry_writer.hpp"
#include "recorder/layers/handle_map.hpp"
#include "recorder/layers/object_names.hpp"
#include "recorder/layers/symbol_lookup.hpp"

namespace hangtrap::probes {
namespace {

/// Offsets within CPython's structures on 64-bit Linux.
struct PythonFrameLayout {
  long minor;
  uint16_t current_frame;
  /// In 3.11 and 3.12 `current_frame` points to a record that has the frame at this offset; otherwise -1.
  int16_t frame_in_record;
  uint16_t caller, code, instruction;
  uint16_t first_line, file, name, bytecode;
  uint16_t ascii_text, other_text;
};

// clang-format off
constexpr PythonFrameLayout python_frame_layouts[] = {
    { 9, 24, -1, 24, 32, 104, 40, 104, 112,   0, 48, 72},
    {10, 24, -1, 24, 32,  96, 40, 104, 112,   0, 48, 72},
    {11, 56,  8, 48, 32,  56, 72, 112, 120, 184, 48, 72},
    {12, 56,  0,  8,  0,  56, 68, 112, 120, 192, 40, 56},
    {13, 72, -1,  8,  0,  56, 68, 112, 120, 200, 40, 56},
    {14, 72, -1,  8,  0,  56, 68, 112, 120, 208, 40, 56},
    {15, 72, -1,  8,  0,  56, 68, 112, 120, 208, 40, 56}};
// clang-format on

constexpr size_t max_python_frame_count = 64;
constexpr size_t max_python_text_size = 512;

enum class InterpreterState : uint8_t { unknown, absent, present };
enum class CodeOrigin : uint64_t { unknown, program, package };

std::atomic<InterpreterState> interpreter_state;
const PythonFrameLayout* layout;
uint64_t code_type;
int (*is_initialized)();
uint64_t (*get_thread_state)();
int (*find_line)(uint64_t code, int offset);
HandleMap<1 << 13> code_origins;
HandleMap<1 << 14> python_sites;

template <class T = uint64_t>
T read_field(uint64_t object, uint64_t offset) {
  return *to_pointer<T>(object + offset);
}

[[gnu::cold, gnu::noinline]] InterpreterState find_interpreter() {
  const char* (*get_version)() = nullptr;
  if (!load_function(get_version, RTLD_DEFAULT, "Py_GetVersion")) return InterpreterState::absent;
  const char* version = get_version();
  code_type = reinterpret_cast<uint64_t>(get_real_dlsym()(RTLD_DEFAULT, "PyCode_Type"));
  for (const PythonFrameLayout& candidate : python_frame_layouts) {
    if (strncmp(version, "3.", 2) == 0 && strtol(version + 2, nullptr, 10) == candidate.minor)
      layout = &candidate;
  }
  // Objects have a longer header in a free-threaded build, and in one that traces references.
  const bool is_supported =
      layout != nullptr && strstr(version, "free-threading") == nullptr && code_type != 0 &&
      read_field(code_type, 8) == reinterpret_cast<uint64_t>(get_real_dlsym()(RTLD_DEFAULT, "PyType_Type"));
  return is_supported && load_function(is_initialized, RTLD_DEFAULT, "Py_IsInitialized") &&
                 load_function(get_thread_state, RTLD_DEFAULT, "PyGILState_GetThisThreadState") &&
                 load_function(find_line, RTLD_DEFAULT, "PyCode_Addr2Line")
             ? InterpreterState::present
             : InterpreterState::absent;
}

/// Writes the str `object` as UTF-8 and a terminator, at most `max_python_text_size` bytes. Returns the
/// terminator's address.
char* copy_python_text(char* output, uint64_t object) {
  const unsigned flags = read_field<uint8_t>(object, 32);
  const size_t width = (flags >> 2) & 7;
  const bool is_compact = (flags & 0x20) != 0;
  const uint64_t text = object + ((flags & 0x40) != 0 ? layout->ascii_text : layout->other_text);
  const char* const limit = output + max_python_text_size - 5;
  for (size_t index = 0; is_compact && width <= 4 && index < read_field(object, 16) && output < limit;
       ++index) {
    uint32_t character = 0;
    memcpy(&character, to_pointer<char>(text + index * width), width);
    const int trailing_count = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *output++ = static_cast<char>((trailing_count == 0 ? 0 : 0xff80U >> trailing_count) |
                                  character >> 6 * trailing_count);
    for (int shift = 6 * (trailing_count - 1); shift >= 0; shift -= 6)
      *output++ = static_cast<char>(0x80 | (character >> shift & 0x3f));
  }
  *output = '\0';
  return output;
}

/// Also covers the fields that distinguish `code` from an earlier object at the same address.
uint64_t compute_code_key(uint64_t code) {
  return mix_key(code ^ read_field(code, layout->name) << 16,
                 read_field(code, layout->file) ^ uint64_t{read_field<uint32_t>(code, layout->first_line)}
                                                      << 44) |
         1;
}

[[gnu::cold, gnu::noinline]] CodeOrigin classify_code(uint64_t code) {
  static constexpr char patterns[][16] = {"-packages/", "/lib/python3", "/lib64/python3",
                                          "<frozen ",   "<shim>",       "/torchinductor_"};
  char file[max_python_text_size];
  copy_python_text(file, read_field(code, layout->file));
  const CodeOrigin origin =
      std::ranges::any_of(patterns, [&](const char* pattern) { return strstr(file, pattern) != nullptr; })
          ? CodeOrigin::package
          : CodeOrigin::program;
  code_origins.store_value(compute_code_key(code), static_cast<uint64_t>(origin));
  return origin;
}

[[gnu::cold, gnu::noinline]] uint32_t store_python_site(uint64_t code, int offset) {
  char text[2 * max_python_text_size];
  char* const file = copy_python_text(text, read_field(code, layout->name)) + 1;
  const char* const end = copy_python_text(file, read_field(code, layout->file));
  return store_text({text, end}, static_cast<uint32_t>(std::max(0, find_line(code, offset))));
}

/// Returns 0 for a frame that only marks an entry to the interpreter.
uint64_t get_frame_code(uint64_t frame) {
  // Since 3.14 the low bits of the reference are tags.
  const uint64_t code = read_field(frame, layout->code) & ~uint64_t{7};
  return code != 0 && read_field(code, 8) == code_type ? code : 0;
}

uint32_t find_frame_site(uint64_t frame) {
  const uint64_t code = get_frame_code(frame);
  const int offset = layout->minor >= 11
                         ? static_cast<int>(read_field(frame, layout->instruction) - code - layout->bytecode)
                         : read_field<int>(frame, layout->instruction) * (layout->minor == 10 ? 2 : 1);
  const uint64_t key = mix_key(compute_code_key(code), static_cast<uint32_t>(offset)) | 1;
  if (const uint64_t value = python_sites.find_value(key)) return static_cast<uint32_t>(value);
  const uint32_t site = store_python_site(code, offset);
  // The high bit keeps the value nonzero when the text table is full.
  python_sites.store_value(key, site | uint64_t{1} << 63);
  return site;
}

}  // namespace

uint32_t find_python_site() {
  if (interpreter_state == InterpreterState::unknown) interpreter_state = find_interpreter();
  if (interpreter_state == InterpreterState::absent || is_initialized() == 0) return 0;
  const uint64_t thread_state = get_thread_state();
  uint64_t frame = thread_state != 0 ? read_field(thread_state, layout->current_frame) : 0;
  if (frame != 0 && layout->frame_in_record >= 0)
    frame = read_field(frame, static_cast<uint64_t>(layout->frame_in_record));
  uint64_t innermost_frame = 0;
  for (size_t count = 0; frame != 0 && count < max_python_frame_count;
       ++count, frame = read_field(frame, layout->caller)) {
    const uint64_t code = get_frame_code(frame);
    if (code == 0) continue;
    if (innermost_frame == 0) innermost_frame = frame;
    const CodeOrigin origin{code_origins.find_value(compute_code_key(code))};
    if ((origin != CodeOrigin::unknown ? origin : classify_code(code)) == CodeOrigin::program)
      return find_frame_site(frame);
  }
  return innermost_frame != 0 ? find_frame_site(innermost_frame) : 0;
}

}  // namespace hangtrap::probes

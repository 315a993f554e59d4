#include "probes/chaos/python_location.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "probes/chaos/module_table.hpp"
#include "probes/chaos/process_state.hpp"
#include "probes/chaos/seed.hpp"

namespace hangtrap::probes::chaos {
namespace {

constexpr int max_python_frame_count = 10;
constexpr int hashed_script_frame_count = 2;

/// 0 if the process is not a supported CPython.
long python_minor = 0;
PythonOffsets offsets;
uintptr_t (*get_gil_holder)() = nullptr;
uintptr_t (*get_own_thread_state)() = nullptr;
int (*find_code_line)(uintptr_t code, int byte_offset) = nullptr;
void* (*save_python_thread)() = nullptr;
void (*restore_python_thread)(void*) = nullptr;

template <class T = uintptr_t>
T read_field(uintptr_t object, uintptr_t offset) {
  return *reinterpret_cast<const T*>(object + offset);
}

/// Returns "?" unless `string` is a compact ASCII string.
std::string_view read_python_string(uintptr_t string) {
  constexpr uint32_t compact_ascii_bits = 0x60;
  if ((read_field<uint32_t>(string, 32) & compact_ascii_bits) != compact_ascii_bits) return "?";
  return {reinterpret_cast<const char*>(string + (python_minor >= 12 ? 40 : 48)), read_field(string, 16)};
}

int read_line(uintptr_t frame, uintptr_t code) {
  if (python_minor >= 11)
    return find_code_line(code,
                          static_cast<int>(read_field(frame, offsets.instruction) - code - offsets.bytecode));
  return find_code_line(code, read_field<int>(frame, offsets.instruction) * (python_minor == 10 ? 2 : 1));
}

bool is_script_file(std::string_view file) {
  if (file.starts_with('<')) return file == "<string>" || file == "<stdin>";
  return file.find("/python3.") == std::string_view::npos ||
         file.find("-packages/") != std::string_view::npos;
}

template <class Function>
bool find_python_function(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

}  // namespace

void initialize_python_location(const SharedState& state) {
  const char* (*get_version)() = nullptr;
  // Py_TRACE_REFS, which exports _Py_ForgetReference, changes the layout of every object.
  if (!find_python_function(get_version, "Py_GetVersion") ||
      !find_python_function(get_gil_holder, "_PyThreadState_UncheckedGet") ||
      !find_python_function(get_own_thread_state, "PyGILState_GetThisThreadState") ||
      !find_python_function(find_code_line, "PyCode_Addr2Line") ||
      !find_python_function(save_python_thread, "PyEval_SaveThread") ||
      !find_python_function(restore_python_thread, "PyEval_RestoreThread") ||
      dlsym(RTLD_DEFAULT, "_Py_ForgetReference") != nullptr)
    return;
  const long minor = strncmp(get_version(), "3.", 2) == 0 ? strtol(get_version() + 2, nullptr, 10) : 0;
  if (minor < min_python_minor || minor > max_python_minor) return;
  offsets = state.python_offsets[minor - min_python_minor];
  python_minor = minor;
}

std::optional<PythonLocation> read_python_location() {
  const uintptr_t thread = python_minor != 0 ? get_gil_holder() : 0;
  if (thread == 0 || thread != get_own_thread_state()) return std::nullopt;
  uintptr_t frame = read_field(thread, offsets.frame);
  if (frame != 0 && offsets.frame_in_record >= 0)
    frame = read_field(frame, static_cast<uintptr_t>(offsets.frame_in_record));
  if (frame == 0) return std::nullopt;
  PythonLocation location;
  for (int depth = 0, script_frame_count = 0;
       frame != 0 && depth < max_python_frame_count && script_frame_count < hashed_script_frame_count;
       ++depth, frame = read_field(frame, offsets.caller)) {
    const uintptr_t code = read_field(frame, offsets.code);
    const std::string_view file = read_python_string(read_field(code, offsets.file));
    const int line = read_line(frame, code);
    const uint64_t context =
        mix_hash(location.context + static_cast<uint64_t>(line), compute_module_key("", file));
    const bool is_script = is_script_file(file);
    if (depth == 0 || (is_script && script_frame_count == 0))
      location = {0, file, read_python_string(read_field(code, offsets.name)), line, is_script, depth == 0};
    location.context = context;
    script_frame_count += is_script ? 1 : 0;
  }
  return location;
}

bool is_interpreter_frame(const FrameEntry& frame) {
  // Found on first use, since no module can be added while the probe is being initialized.
  static uint64_t interpreter_key = 0;
  if (load_relaxed(interpreter_key) == 0) {
    if (const auto address = resolve_code_address(reinterpret_cast<uintptr_t>(find_code_line)))
      store_relaxed(interpreter_key, get_module_key(address->frame));
  }
  return get_module_key(frame) == load_relaxed(interpreter_key);
}

void* release_gil() {
  return save_python_thread();
}

void acquire_gil(void* python_thread) {
  restore_python_thread(python_thread);
}

}  // namespace hangtrap::probes::chaos

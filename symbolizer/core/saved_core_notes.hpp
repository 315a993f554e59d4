#pragma once

#include <cstdint>
#include <string_view>

// The notes that --save-core adds to a core, for what only /proc shows. Other tools ignore them.
namespace hangtrap::symbolizer {

constexpr std::string_view saved_note_owner = "HANGTRAP";

/// gdb interprets a small type number regardless of the note's owner.
enum class SavedNote : uint32_t {
  /// The content of /proc/PID/maps.
  maps = 0x48540001,
  host_name,
  /// Follows a thread's NT_PRSTATUS. NUL-terminated fields: the mask of its known registers in decimal, by
  /// os::Register; its state; its name; its wchan; the target of its call; and its kernel stack.
  thread,
};

}  // namespace hangtrap::symbolizer

#pragma once

#include <cstdint>

// Finds where the program makes a call. Both functions return an offset into QueueTable::text, or 0, and
// require that get_queue_table has returned a table.
namespace hangtrap::probes {

/// Returns the calling thread's innermost Python frame outside installed packages, or else its innermost one.
/// It does not need the GIL.
uint32_t find_python_site();

/// Returns the Python site if there is one, and otherwise the innermost return addresses. `hint` is any value
/// that tends to differ between sites, such as the kernel.
__attribute__((visibility("default"))) uint32_t find_call_site(uint64_t hint);

}  // namespace hangtrap::probes

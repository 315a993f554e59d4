#pragma once

#include <string>

// The temporary files that replace_file writes and then renames. One remains if the process is killed in
// between.
namespace hangtrap::os {

/// Returns a mkstemp template for a temporary file next to `path`.
std::string make_temporary_file_template(const std::string& path);

/// Removes the temporary files in `directory` that were created on this host by a process that has exited.
void remove_stale_temporary_files(const std::string& directory);

}  // namespace hangtrap::os

#pragma once

#include "evidence/system_state.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

// The copy of a driver dump can outlast the snapshot that started it. While it is incomplete, a marker file
// exists beside it. The marker is empty, or contains the errno that ended the copy.
namespace hangtrap {

constexpr const char* partial_dump_suffix = ".partial";

inline SystemText describe_dump_copy_error(int error_number) {
  switch (error_number) {
    case 0:
      return "its copy is still in progress, or was terminated";
    case ETIMEDOUT:
      return "the driver did not produce all of it within 5 minutes";
    case EFBIG:
      return "it is larger than 256 MiB";
    case ENODEV:
      return "the driver discarded it during the copy";
    default:
      return SystemText("its copy failed: " + std::generic_category().message(error_number));
  }
}

/// Adds "partial" to the description of each of `dumps` whose copy in `output_directory` is incomplete now,
/// and adds the cause to `missing_evidence`.
inline void mark_partial_dumps(std::vector<DriverDump>& dumps, const std::string& output_directory,
                               std::vector<MissingEvidence>& missing_evidence) {
  for (DriverDump& dump : dumps) {
    if (dump.file.empty()) continue;
    const auto marker = os::open_regular_file(output_directory + '/' + dump.file + partial_dump_suffix);
    if (!marker) continue;
    const auto text = os::read_at(marker->get(), 0, 16);
    add_missing_evidence(
        missing_evidence,
        {.item = SystemText("the end of the " + dump.description),
         .reason = describe_dump_copy_error(text ? os::parse_integer<int>(*text).value_or(0) : 0),
         .location = std::string(dump.pci)});
    dump.description.insert(0, "partial ");
  }
}

}  // namespace hangtrap

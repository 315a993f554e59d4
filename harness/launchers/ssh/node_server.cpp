#include "harness/launchers/ssh/node_server.hpp"

#include <filesystem>

#include "evidence/output_directory.hpp"
#include "harness/launchers/node_capture.hpp"
#include "harness/launchers/ssh/node_messages.hpp"
#include "harness/launchers/ssh/selected_processes.hpp"
#include "harness/launchers/ssh/ssh_launcher.hpp"
#include "harness/storage/temporary_evidence_store.hpp"
#include "os/files/bounded_write.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::harness::ssh {
namespace {

constexpr Duration request_read_timeout = 30s;
constexpr size_t max_request_size = 64 * os::MiB;

std::string read_request_bytes() {
  std::string bytes;
  char chunk[16 * os::KiB];
  for (const Deadline deadline = make_deadline(request_read_timeout);
       bytes.size() < max_request_size && os::wait_for_event(STDIN_FILENO, POLLIN, deadline);) {
    const ssize_t count = ::read(STDIN_FILENO, chunk, sizeof chunk);
    if (count <= 0) break;
    bytes.append(chunk, static_cast<size_t>(count));
  }
  return bytes;
}

/// Dumps are last, so that a response that is cut off loses only them.
std::vector<NamedFile> read_node_files(const std::string& directory) {
  std::vector<std::string> paths{OutputDirectory::open(directory).get_snapshot_path(),
                                 get_node_progress_path(directory), get_node_summary_path(directory)};
  const std::string dump_directory = directory + '/' + OutputDirectory::dumps_subdirectory + '/';
  for (const std::string& name : os::list_directory(dump_directory)) {
    if (name.ends_with(".txt")) paths.push_back(dump_directory + name);
  }
  std::vector<NamedFile> files;
  for (const std::string& path : paths) {
    if (auto content = os::read_file(path, 1024 * os::MiB))
      files.push_back({path.substr(directory.size() + 1), std::move(*content)});
  }
  return files;
}

std::vector<NamedFile> capture_node_files(const NodeRequest& request, const analysis::Rules& rules) {
  if (request.options.use_debuginfod) ::setenv("DEBUGINFOD_URLS", request.debuginfod_urls.c_str(), 1);
  const std::string directory = store_in_temporary_directory({});
  if (directory.empty()) throw std::runtime_error("cannot create a directory in TMPDIR, /tmp or /dev/shm");
  const auto remove_directory = [](const std::string* path) {
    std::error_code ignored;
    std::filesystem::remove_all(*path, ignored);
  };
  const std::unique_ptr<const std::string, decltype(remove_directory)> remover(&directory, remove_directory);
  capture_local_node(SshLauncher({}, request.node_name), {.selection = request.selection}, directory, 0,
                     request.options, rules);
  return read_node_files(directory + "/0");
}

}  // namespace

void serve_node_request(analysis::Rules rules) {
  NodeResponse response{.machine_id = read_machine_id()};
  const auto send_response = [&] {
    const auto write = [bytes = encode_response(response)] {
      os::write_all(STDOUT_FILENO, bytes, "the response");
    };
    if (!os::write_with_timeout(rules.limits.node_capture_timeout, write))
      throw std::runtime_error("writing the response timed out");
  };
  NodeRequest request;
  try {
    request = decode_request(read_request_bytes());
  } catch (const VersionMismatchError&) {
    // The header of the response tells the sender.
    send_response();
    throw;
  }
  for (const std::string& text : request.rule_texts) rules.add_file(text, "the rules of the request");
  if (request.action == NodeAction::terminate) {
    response.has_survivors =
        !terminate_selected_processes(request.selection, request.known_processes, request.grace_period,
                                      make_deadline(request.exit_timeout));
  } else if (SelectedProcesses selected = select_processes(request.selection); !selected.pids.empty()) {
    response.owned_processes = std::move(selected.owned_processes);
    response.files = capture_node_files(request, rules);
  }
  send_response();
}

}  // namespace hangtrap::harness::ssh

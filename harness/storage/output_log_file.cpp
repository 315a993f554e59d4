#include "harness/storage/output_log_file.hpp"

namespace hangtrap::harness {

void OutputLogFile::apply_update(const OutputLog::Update& update) {
  if (failure_) return;
  try {
    if (update.replaces_file) {
      os::replace_file(path_, update.bytes);
      file_ = os::FileDescriptor(::open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
      return;
    }
    if (!file_) {
      // A run whose start was never journaled can have left a file with this name.
      ::unlink(path_.c_str());
      file_ = os::create_new_file(path_);
    }
    os::write_all(file_.get(), update.bytes, path_);
  } catch (const std::system_error& error) {
    failure_ = error.code();
  }
}

void OutputLogFile::append_after_failure(std::string_view output_tail) {
  failure_.clear();
  apply_update(
      {false,
       std::string("\n[hangtrap: the disk was full; this is the end of the output]\n").append(output_tail)});
}

void OutputLogFile::remove_file() const {
  if (file_) ::unlink(path_.c_str());
}

}  // namespace hangtrap::harness

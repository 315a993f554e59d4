#pragma once

#include "evidence/snapshot.hpp"
#include "os/files/file_descriptor.hpp"

namespace hangtrap::harness {

/// The socket that the crash hook connects to.
class CrashListener {
 public:
  /// The crashed process stays blocked until this object is destroyed.
  struct CrashConnection {
    Crash crash;
    os::FileDescriptor connection;
  };

  CrashListener();

  const std::string& get_name() const { return name_; }
  int get_descriptor() const { return socket_.get(); }
  /// Any process can connect, so only descendants of `ancestor` are accepted. A process that cannot open the
  /// run's files by path is sent `run_files`; that is not a crash, and the result is std::nullopt.
  std::optional<CrashConnection> accept_crash(pid_t ancestor, const std::vector<int>& run_files);

  /// Sets the variables that load the crash hook and give it the name of this socket.
  void configure_environment(std::vector<std::string>& environment, pid_t supervisor_pid) const;

 private:
  os::FileDescriptor socket_;
  std::string name_;
};

}  // namespace hangtrap::harness

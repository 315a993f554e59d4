#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "evidence/machine.hpp"

// Lists of hosts, as users, batch systems and MPI launchers write them. A host is "[USER@]NAME", where NAME
// is a host name or an IP address. It never starts with '-' and has no character that is special to a shell.
//
// Each parser returns every host once, in the order of first occurrence, and throws std::runtime_error with
// the invalid entry.
namespace hangtrap::harness::ssh {

using HostList = std::vector<std::string>;

constexpr size_t max_host_count = 16384;

bool is_valid_host(std::string_view host);

/// Parses "a,b:4,gpu[01-03,7]". Commas and whitespace separate entries, and slot counts are ignored.
HostList parse_host_list(std::string_view text);
/// Parses the host files of PBS, LSF, Open MPI, Hydra and DeepSpeed, and Open MPI's rank files.
HostList parse_host_file(std::string_view text);
/// Reads and parses `path` with a timeout. The message of any exception includes `path`.
HostList read_host_file(const std::string& path);
/// Parses the value of --hosts: a list, or the path of a host file if it contains a slash.
HostList resolve_hosts_option(const std::string& value);

/// Appends those of `added_hosts` that `hosts` does not have.
void append_new_hosts(HostList& hosts, const HostList& added_hosts);

/// Returns `host` without "USER@".
std::string_view get_host_address(std::string_view host);
/// Returns true if `host` is this machine's name or one of its addresses. Does not resolve names.
bool is_local_host(std::string_view host);

/// Makes bundles redact the names and users of `hosts`.
void add_hosts_to_identity(Identity& identity, const HostList& hosts);

}  // namespace hangtrap::harness::ssh

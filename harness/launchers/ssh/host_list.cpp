#include "harness/launchers/ssh/host_list.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <filesystem>
#include <set>

#include "analysis/regex.hpp"
#include "evidence/quoting.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/procfs.hpp"
#include "os/process/tcp_sockets.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness::ssh {
namespace {

constexpr size_t max_host_length = 300;
constexpr size_t max_host_file_size = 64 * os::MiB;
constexpr Duration host_file_timeout = 5s;

bool is_ipv6_address(std::string_view text) {
  in6_addr address{};
  return text.find('\0') == std::string_view::npos &&
         ::inet_pton(AF_INET6, std::string(text).c_str(), &address) == 1;
}

[[noreturn]] void throw_invalid_entry(std::string_view entry, std::string_view expected) {
  throw std::runtime_error(fmt::format("'{}' is not {}", escape_unprintable(entry.substr(0, 80)), expected));
}

/// Splits `text` at any of `separators` outside square brackets, and omits empty fields.
std::vector<std::string_view> split_outside_brackets(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> fields;
  bool is_in_brackets = false;
  for (size_t start = 0, index = 0; index <= text.size(); ++index) {
    if (index < text.size()) {
      if (text[index] == '[' || text[index] == ']') is_in_brackets = text[index] == '[';
      if (is_in_brackets || separators.find(text[index]) == std::string_view::npos) continue;
    }
    if (index > start) fields.push_back(text.substr(start, index - start));
    start = index + 1;
  }
  return fields;
}

class HostListBuilder {
 public:
  /// `entry` is a host or a range of hosts, with an optional ":SLOTS". It inherits `user` if it names none.
  void add_entry(std::string_view entry, std::string_view user = {}) {
    static const analysis::Regex slot_suffix(R"(:(\d+|\*|auto)(:.*)?$)");
    // Open MPI's "+n2" and "+e" select among the batch system's nodes, and "^NAME" excludes a node.
    static const analysis::Regex relative_node(R"(\+(n\d+|e))");
    const bool is_excluded = entry.starts_with('^');
    entry.remove_prefix(is_excluded ? 1 : 0);
    if (entry.size() > 64 * max_host_length) throw_invalid_entry(entry, "a host name");
    std::string_view name = get_host_address(entry);
    if (name.size() < entry.size()) user = entry.substr(0, entry.size() - name.size() - 1);
    if (!is_ipv6_address(name)) name.remove_suffix(slot_suffix.find_first(name).value_or("").size());
    if (name.starts_with('[') && name.ends_with(']') && is_ipv6_address(name.substr(1, name.size() - 2)))
      name = name.substr(1, name.size() - 2);
    if (!relative_node.matches_fully(name))
      add_range(user.empty() ? "" : std::string(user) + '@', name, entry, is_excluded);
  }

  HostList take_hosts() {
    std::erase_if(hosts_, [&](const std::string& host) { return excluded_keys_.contains(make_key(host)); });
    return std::move(hosts_);
  }

 private:
  static std::string make_key(std::string_view host) {
    return boost::to_lower_copy(std::string(get_host_address(host)));
  }

  /// Adds `prefix` followed by each expansion of `pattern`.
  void add_range(const std::string& prefix, std::string_view pattern, std::string_view entry,
                 bool is_excluded) {
    if (prefix.size() > max_host_length) throw_invalid_entry(entry, "a host name");
    const size_t open = pattern.find('[');
    const size_t close = pattern.find(']', open);
    if (close == std::string_view::npos) return add_host(prefix + std::string(pattern), entry, is_excluded);
    std::string_view ranges = pattern.substr(open + 1, close - open - 1);
    do {
      std::string_view last_text = os::take_until(ranges, ',');
      const bool has_dash = last_text.find('-') != std::string_view::npos;
      const std::string_view first_text = os::take_until(last_text, '-');
      const auto first = os::parse_integer<uint32_t>(first_text);
      const auto last = has_dash ? os::parse_integer<uint32_t>(last_text) : first;
      if (!first || !last || *last < *first) throw_invalid_entry(entry, "a range of hosts, such as n[01-04]");
      for (uint64_t number = *first; number <= *last; ++number) {
        if (++expansion_count_ > 4 * max_host_count) throw_too_many_hosts();
        add_range(fmt::format("{}{}{:0{}}", prefix, pattern.substr(0, open), number, first_text.size()),
                  pattern.substr(close + 1), entry, is_excluded);
      }
    } while (!ranges.empty());
  }

  void add_host(std::string host, std::string_view entry, bool is_excluded) {
    if (!is_valid_host(host)) throw_invalid_entry(entry, "a host name");
    if (!(is_excluded ? excluded_keys_ : keys_).insert(make_key(host)).second || is_excluded) return;
    if (hosts_.size() == max_host_count) throw_too_many_hosts();
    hosts_.push_back(std::move(host));
  }

  [[noreturn]] static void throw_too_many_hosts() {
    throw std::runtime_error(fmt::format("the list has more than {} hosts", max_host_count));
  }

  HostList hosts_;
  std::set<std::string> keys_;
  std::set<std::string> excluded_keys_;
  size_t expansion_count_ = 0;
};

/// `line` is "HOST [SLOTS] [KEY=VALUE]..." or "rank N=HOST [KEY=VALUE]...", without a comment.
void add_host_file_line(HostListBuilder& builder, std::string_view line) {
  static const analysis::Regex spaced_equals_sign(R"([ \t]*=[ \t]*)");
  static const analysis::Regex rank_prefix(R"(^[ \t]*rank[ \t]+\d+=)");
  const std::string text =
      rank_prefix.replace_all(spaced_equals_sign.replace_all(std::string(line), "="), "");
  const std::vector<std::string_view> fields = split_outside_brackets(text, " \t");
  if (fields.empty()) return;
  std::string_view user;
  for (std::string_view field : std::span(fields).subspan(1)) {
    // A second name could be a host, an alias or a label, so it is neither contacted nor ignored.
    if (field.find('=') == std::string_view::npos && !os::parse_integer<unsigned>(field))
      throw_invalid_entry(field, "a slot count or KEY=VALUE; write one host per line");
    if (const std::string_view key = os::take_until(field, '='); key == "user" || key == "username")
      user = field;
  }
  for (const std::string_view entry : split_outside_brackets(fields.front(), ","))
    builder.add_entry(entry, user);
}

bool is_local_address(std::string_view address) {
  ifaddrs* interfaces = nullptr;
  if (::getifaddrs(&interfaces) != 0) return false;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(interfaces, ::freeifaddrs);
  for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && os::format_ip_address(*entry->ifa_addr) == address) return true;
  }
  return false;
}

}  // namespace

void append_new_hosts(HostList& hosts, const HostList& added_hosts) {
  std::set<std::string> known_hosts(hosts.begin(), hosts.end());
  for (const std::string& host : added_hosts) {
    if (known_hosts.insert(host).second) hosts.push_back(host);
  }
}

std::string_view get_host_address(std::string_view host) {
  return host.substr(host.find('@') + 1);
}

bool is_valid_host(std::string_view host) {
  static const analysis::Regex name(R"(\w[\w.-]*)");
  // A resolver reads "4" as the address 0.0.0.4.
  static const analysis::Regex number(R"(\d+)");
  const std::string_view address = get_host_address(host);
  return host.size() <= max_host_length &&
         (address.size() == host.size() || name.matches_fully(host.substr(0, host.find('@')))) &&
         ((name.matches_fully(address) && !number.matches_fully(address)) || is_ipv6_address(address));
}

HostList parse_host_list(std::string_view text) {
  HostListBuilder builder;
  for (const std::string_view entry : split_outside_brackets(text, ", \t\r\n")) builder.add_entry(entry);
  return builder.take_hosts();
}

HostList parse_host_file(std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw std::runtime_error("it is encoded in UTF-16; save it as UTF-8");
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  HostListBuilder builder;
  std::string_view previous_line;
  for (size_t line_number = 1; !text.empty(); ++line_number) {
    std::string_view line = os::trim_whitespace(os::take_until(text, line_end));
    // PBS repeats a host's line for each of its cores.
    if (std::exchange(previous_line, line) == line) continue;
    try {
      add_host_file_line(builder, os::take_until(line, '#'));
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(fmt::format("line {}: {}", line_number, error.what()));
    }
  }
  return builder.take_hosts();
}

HostList read_host_file(const std::string& path) {
  const auto text = os::run_with_timeout(host_file_timeout,
                                         [path] { return os::read_whole_file(path, max_host_file_size); });
  if (!text) throw std::runtime_error("cannot read " + path + ": its file system is not responding");
  try {
    return parse_host_file(*text);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(path + ": " + error.what());
  }
}

HostList resolve_hosts_option(const std::string& value) {
  try {
    const bool is_path = value.find('/') != std::string::npos;
    const auto names_file = [value] {
      std::error_code ignored;
      return std::filesystem::is_regular_file(value, ignored);
    };
    if (!is_path && os::run_with_timeout(host_file_timeout, names_file).value_or(false))
      throw std::runtime_error(fmt::format(
          "'{0}' is also the name of a file; write './{0}' for the file, or '{0},' for the host", value));
    HostList hosts = is_path ? read_host_file(value) : parse_host_list(value);
    if (hosts.empty()) throw std::runtime_error("'" + value + "' names no host");
    return hosts;
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string("--hosts: ") + error.what());
  }
}

bool is_local_host(std::string_view host) {
  static const analysis::Regex loopback(R"(localhost([46]?\.localdomain[46]?|[46])?|127(\.\d+){3}|::1)");
  static const analysis::Regex ip_address(R"([\d.]+|.*:.*)");
  const std::string name = boost::to_lower_copy(std::string(get_host_address(host)));
  if (loopback.matches_fully(name)) return true;
  if (ip_address.matches_fully(name)) return is_local_address(name);
  const std::string local_name = boost::to_lower_copy(os::get_host_name());
  return name == local_name || name == local_name.substr(0, local_name.find('.')) ||
         local_name == name.substr(0, name.find('.'));
}

void add_hosts_to_identity(Identity& identity, const HostList& hosts) {
  Identity added;
  for (const std::string& host : hosts) {
    added.hosts.emplace_back(get_host_address(host));
    if (host.find('@') != std::string::npos) added.users.emplace_back(host.substr(0, host.find('@')));
  }
  merge_identity(identity, added);
}

}  // namespace hangtrap::harness::ssh

#include "capture/device/collector/sysroot.hpp"

#include <fnmatch.h>

#include "os/text_fields.hpp"

namespace hangtrap::collector {

std::vector<GlobMatch> Sysroot::expand_glob(std::string_view pattern, std::error_code* error) const {
  std::vector<GlobMatch> matches(1);
  while (!pattern.empty()) {
    const std::string component(os::take_until(pattern, '/'));
    if (component.empty()) continue;
    const bool has_wildcard = component.find('*') != std::string::npos;
    for (const GlobMatch& parent : std::exchange(matches, {})) {
      const std::string directory = prefix + parent.path + '/';
      const std::vector names = has_wildcard ? os::list_directory(directory) : std::vector{component};
      if (names.empty() && error != nullptr && ::access(directory.c_str(), R_OK) != 0 && errno != ENOENT &&
          errno != ENOTDIR)
        *error = os::get_last_error();
      for (const std::string& name : names) {
        if (has_wildcard && ::fnmatch(component.c_str(), name.c_str(), 0) != 0) continue;
        GlobMatch& match = matches.emplace_back(GlobMatch{parent.path + '/' + name, parent.names});
        if (has_wildcard) match.names.push_back(name);
      }
    }
  }
  return matches;
}

os::Result<std::string> Sysroot::read_file(const std::string& path, size_t max_size) const {
  return os::read_file(prefix + path, max_size);
}

std::string Sysroot::read_text(const std::string& path, size_t max_size) const {
  const auto content = read_file(path, max_size);
  return content ? std::string(os::trim_whitespace(*content)) : "";
}

std::string Sysroot::read_link(const std::string& path) const {
  const auto target = os::read_link(prefix + path);
  return target ? *target : "";
}

bool Sysroot::has_path(const std::string& path) const {
  return ::access((prefix + path).c_str(), F_OK) == 0;
}

}  // namespace hangtrap::collector

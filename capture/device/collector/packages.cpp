#include <re2/re2.h>
#include <sys/stat.h>

#include <set>

#include "capture/device/collector/parsers.hpp"
#include "evidence/gpu_apis.hpp"
#include "os/files/executable_lookup.hpp"
#include "os/process/environment.hpp"
#include "os/process/helper_process.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::collector {
namespace {

bool is_gpu_software(std::string_view name) {
  // The listed packages belong to no single API: firmware, frameworks and MPI.
  static const RE2 gpu_package_pattern(
      "(?i)^(lib|python3-|kmod-|akmod-)?(" + join_api_patterns(&GpuApiDescriptor::package_pattern) +
      "|drm|linux-firmware|firmware-(amd|intel|nvidia|misc)|(py)?torch|triton|jax|"
      "tensorflow|cupy|pyopencl|pycuda|numba|openmpi|mpich|ucx)");
  return RE2::PartialMatch(name, gpu_package_pattern);
}

std::optional<Timestamp> get_modification_time(const Sysroot& root, const std::string& path) {
  struct stat status {};
  if (::stat((root.prefix + path).c_str(), &status) != 0) return std::nullopt;
  return Timestamp(std::chrono::seconds(status.st_mtime));
}

struct PackageList {
  std::vector<Package> packages;
  /// Why `packages` is incomplete; empty if it is not.
  std::string error;
};

PackageList list_dpkg_packages(const Sysroot& root) {
  const auto status = root.read_file("/var/lib/dpkg/status", 64 * os::MiB);
  if (status.error() == std::errc::no_such_file_or_directory) return {};
  if (!status) return {.error = "dpkg's database cannot be read: " + status.error().message()};
  std::vector<Package> packages;
  for (std::string_view rest = os::trim_whitespace(*status); !rest.empty();) {
    const std::string_view stanza = rest.substr(0, rest.find("\n\n"));
    rest.remove_prefix(std::min(rest.size(), stanza.size() + 2));
    const std::string_view name = os::find_field_value(stanza, "Package").value_or("");
    if (!is_gpu_software(name) ||
        !os::find_field_value(stanza, "Status").value_or("").ends_with(" installed"))
      continue;
    // dpkg stores no installation date, but writes a package's file list when it installs the package.
    const std::string list = fmt::format("/var/lib/dpkg/info/{}", name);
    const auto date = get_modification_time(
        root, fmt::format("{}:{}.list", list, os::find_field_value(stanza, "Architecture").value_or("")));
    packages.push_back({"dpkg", name, os::find_field_value(stanza, "Version").value_or(""),
                        date ? date : get_modification_time(root, list + ".list")});
  }
  return {std::move(packages)};
}

PackageList list_rpm_packages(const Sysroot& root) {
  const auto rpm = os::find_executable("rpm", os::get_current_environment());
  // rpm would create a database if there is none.
  if (root.expand_glob("/var/lib/rpm/*").empty() && root.expand_glob("/usr/lib/sysimage/rpm/*").empty())
    return {};
  if (!rpm) return {.error = "there is an RPM database, but rpm is not on PATH"};
  const auto listed =
      os::run_helper({*rpm,
                      {"rpm", "--root", root.prefix + '/', "-qa", "--nodigest", "--nosignature", "--qf",
                       "%{NAME} %{VERSION}-%{RELEASE} %{INSTALLTIME}\\n"}},
                     root.deadline, 4 * os::MiB);
  if (!listed) return {.error = "rpm could not be started"};
  std::vector<Package> packages;
  for (std::string_view rest = listed->text; !rest.empty();) {
    std::string_view line = os::take_until(rest, '\n');
    const std::string_view name = os::take_until(line, ' ');
    const std::string_view version = os::take_until(line, ' ');
    if (is_gpu_software(name))
      packages.push_back({"rpm", name, version,
                          Timestamp(std::chrono::seconds(os::parse_integer<uint32_t>(line).value_or(0)))});
  }
  return {std::move(packages), listed->timed_out ? "rpm timed out" : listed->succeeded ? "" : "rpm failed"};
}

PackageList list_python_packages(const Sysroot& root, const std::string& prefix) {
  static const RE2 pip(R"(([^-]+)-(.+)\.dist-info)");
  static const RE2 conda(R"((.+)-([^-]+)-[^-]+\.json)");
  std::vector<Package> packages;
  std::error_code error;
  const auto add = [&](const char* manager, const RE2& name_pattern, const char* pattern) {
    for (const GlobMatch& match : root.expand_glob(prefix + pattern, &error)) {
      std::string name;
      std::string version;
      if (RE2::FullMatch(match.names.back(), name_pattern, &name, &version) && is_gpu_software(name)) {
        packages.push_back({manager, name, version, get_modification_time(root, match.path)});
      }
    }
  };
  add("pip", pip, "/lib*/python3*/*-packages/*.dist-info");
  add("conda", conda, "/conda-meta/*.json");
  return {std::move(packages), error ? "a Python environment cannot be listed: " + error.message() : ""};
}

}  // namespace

std::vector<Package> find_packages(const Sysroot& root, const std::vector<std::string>& prefixes,
                                   std::vector<MissingEvidence>& missing_evidence) {
  std::set<std::string> sources(prefixes.begin(), prefixes.end());
  sources.insert({"dpkg", "rpm", "/usr", "/usr/local", "/opt/conda"});
  const auto list = [root](const std::string& source) {
    return source == "dpkg"  ? list_dpkg_packages(root)
           : source == "rpm" ? list_rpm_packages(root)
                             : list_python_packages(root, source);
  };
  std::vector<Package> packages;
  std::set<std::string> seen;
  for (auto& result : root.map_with_timeout(std::vector(sources.begin(), sources.end()), list, 4s)) {
    const PackageList found = std::move(result).value_or(PackageList{.error = "the read timed out"});
    if (!found.error.empty())
      add_missing_evidence(missing_evidence, {"some packages", SystemText(found.error)});
    for (const Package& package : found.packages) {
      if (seen.insert(package.manager + package.name + package.version).second) packages.push_back(package);
    }
  }
  return packages;
}

}  // namespace hangtrap::collector

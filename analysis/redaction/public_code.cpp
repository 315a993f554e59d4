#include "analysis/redaction/public_code.hpp"

#include "analysis/redaction/public_names.hpp"
#include "analysis/redaction/public_paths.hpp"
#include "evidence/gpu_apis.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {

// Matches the full name. The rules identify a runtime by a prefix, which a user's library can share.
bool is_gpu_library(std::string_view path) {
  static const Regex name("lib" + join_library_stems(&GpuLibrary::is_public) + R"((-[\d.]+)?\.so[\d.]*)");
  return name.matches_fully(os::get_file_name(path));
}

bool PublicCode::has_module(std::string_view path) const {
  static const Regex known_anywhere(
      R"(\[vdso\]|(lib)?python[\d.]*t?(\.so.*)?|ld-linux-x86-64\.so\.2|)"
      R"(lib(c|m|dl|rt|z|pthread|gcc_s|stdc\+\+|c\+\+|g?omp|iomp5|tbb|mpi(ch|_cxx|_mpifh)?|open-(pal|rte)|pmix|mkl_[a-z0-9_]+|)"
      R"(hangtrap-(chaos|crash|record|mpi|opencl|hsa)|LLVM|clang-cpp|torch(_(cpu|cuda|hip|python))?|c10(_(cuda|hip))?)(-[\d.]+)?\.so[\d.]*)");
  static const Regex system_library(
      R"(lib(numa|ssl|crypto|zstd|lzma|bz2|elf|dw|tinfo|ncursesw?|edit|xml2|icu[a-z0-9]+|z3|ffi|util|resolv|nss_\w+|bsd|md|udev|cap|selinux|pcre2?(-8)?|expat|)"
      R"(uuid|hwloc|ibverbs|rdmacm|mlx5|nl-[\w-]+|event_\w+|gfortran|quadmath|atomic|openblas\w*|lapack|blas|unwind|glib-2\.0|X[a-z0-9]+|xcb|ltdl)(-[\d.]+)?\.so[\d.]*)");
  const std::string_view name = os::get_file_name(path);
  if (is_scenario() && path.ends_with("/scenarios/" + scenario_)) return true;
  return known_anywhere.matches_fully(name) || is_gpu_library(name) || is_public_python_file(path) ||
         (is_system_directory(path.substr(0, path.size() - name.size())) &&
          (rules_.get_module_layer(path) != CodeLayer::program || system_library.matches_fully(name)));
}

void PublicCode::add_snapshot(const Snapshot& snapshot) {
  for (const Process& process : snapshot.get_processes()) {
    // The kernel names a process after the first 15 bytes of its program's file name.
    program_names_.emplace(os::get_file_name(process.executable).substr(0, 15));
    std::vector<bool> is_public(process.modules.size());
    for (size_t index = 0; index < is_public.size(); ++index)
      is_public[index] = has_module(process.modules[index].path);
    for (const Frame& frame : process.frames) {
      if (frame.origin == FrameOrigin::python ? !is_public_python_file(frame.file)
                                              : !frame.module || !is_public[*frame.module])
        continue;
      functions_.insert(frame.function);
      // The rank tree shows a call under its MPI_ name, not its PMPI_ name.
      if (frame.function.starts_with("PMPI_")) functions_.insert(frame.function.substr(1));
      sources_.insert(frame.file);
    }
  }
}

bool PublicCode::has_rule(std::string_view name) const {
  return std::ranges::any_of(rules_.known_hangs,
                             [&](const KnownHangRule& known_rule) { return known_rule.text.name == name; }) ||
         std::ranges::count(rules_.idle, name, &IdleRule::role) != 0;
}

bool PublicCode::has_status(std::string_view text) const {
  // A rule for a status name accepts any suffix, so check it against the known names. A rule for a message is
  // exact.
  const auto matches = [&](const Regex& rule) { return rule.matches_fully(text); };
  return text.find(' ') == std::string_view::npos ? is_known_status(text)
                                                  : std::ranges::any_of(rules_.errors, matches);
}

const PresetRule* PublicCode::find_trial_rule(const std::string& name) const {
  const auto found = std::ranges::find(rules_.trials, name, &PresetRule::name);
  return found != rules_.trials.end() ? &*found : nullptr;
}

bool PublicCode::has_name(const std::string& name) const {
  static const Regex common_name(
      R"(main|_start|std::[a-z_]+|python[\d.]*|sh|bash|srun|mpi(run|exec)|orted|prte(d|run)|pt_[a-z_0-9]*(thread|watchdg|monitr|worker|heartbt|pin|runloop)|pt_autograd_\d+|gloo_tcp_loop|cuda-EvtHandlr|cuda[0-9a-f]{8,})");
  return functions_.contains(name) || common_name.matches_fully(name) || (is_scenario() && name == scenario_);
}

}  // namespace hangtrap::analysis

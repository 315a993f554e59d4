#include "reproducer/codegen/delay_source.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "analysis/redaction/public_code.hpp"
#include "evidence/gpu_names.hpp"
#include "evidence/quoting.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::reproducer {
namespace {

constexpr const char* delay_source_template =
    R"source(// Repeats the delays with which the failure was provoked, by wrapping the calls below. Set NO_DELAYS=1 to disable them.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

namespace {{

struct Delay {{
  const char* call;
  bool is_after;
  // The calling library and the return address in it; an empty name matches every caller.
  const char* library;
  unsigned long offset;
  long microseconds;
}};

const Delay delays[] = {{
{delays}}};
long remaining_microseconds = {budget};

void apply_delays(const char* call, bool is_after, void* caller) {{
  static const bool is_disabled = getenv("NO_DELAYS") != nullptr;
  for (const Delay& delay : delays) {{
    if (is_disabled || delay.is_after != is_after || strcmp(delay.call, call) != 0) continue;
    Dl_info library;
    // The page offset is tested first, since dladdr takes the loader's lock.
    if (*delay.library != '\0' &&
        (((unsigned long)caller - delay.offset) % 4096 != 0 || dladdr(caller, &library) == 0 ||
         strstr(library.dli_fname, delay.library) == nullptr ||
         (char*)caller != (char*)library.dli_fbase + delay.offset))
      continue;
    // Delaying every thread equally would preserve their order, so about half of the visits are skipped.
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (__builtin_parityl(now.tv_nsec) != 0 ||
        __atomic_sub_fetch(&remaining_microseconds, delay.microseconds, __ATOMIC_RELAXED) < 0)
      continue;
    const timespec duration{{delay.microseconds / 1000000, delay.microseconds % 1000000 * 1000}};
    clock_nanosleep(CLOCK_MONOTONIC, 0, &duration, nullptr);
  }}
}}

void* find_function(const char* name) {{
  // dlsym can return an obsolete version of the pthread_cond functions.
  void* function = strncmp(name, "pthread_cond_", 13) == 0 ? dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2") : nullptr;
  return function != nullptr ? function : dlsym(RTLD_NEXT, name);
}}

// Forwards the arguments that are passed on the stack.
struct StackArguments {{
  long words[10];
}};

}}  // namespace

#define WRAP(name)                                                                             \
  extern "C" long wrap_##name(long, long, long, long, long, long, StackArguments) asm(#name);  \
  long wrap_##name(long a, long b, long c, long d, long e, long f, StackArguments rest) {{      \
    static const auto function = (decltype(&wrap_##name))find_function(#name);                 \
    apply_delays(#name, false, __builtin_return_address(0));                                   \
    const long result = function(a, b, c, d, e, f, rest);                                      \
    apply_delays(#name, true, __builtin_return_address(0));                                    \
    return result;                                                                             \
  }}

{wrappers})source";

/// The text of a site can come from a bundle, and is written into source code.
bool is_portable_site(const ChaosSite& site) {
  static const analysis::Regex wrappable_call(
      R"((pthread_(mutex|rwlock|spin|cond|barrier)_|sem_)[a-z]+|pthread_(create|join)|read|write|close|poll|epoll_wait)");
  static const analysis::Regex identifier(R"(\w+)");
  static const analysis::Regex library_name(R"([\w.+-]+)");
  if (is_gpu_api(site.call) && identifier.matches_fully(site.call)) return true;
  return wrappable_call.matches_fully(site.call) && analysis::is_gpu_library(site.module) &&
         library_name.matches_fully(os::get_file_name(site.module));
}

std::string& get_file_content(std::vector<NamedFile>& files, std::string_view name) {
  return std::ranges::find(files, name, &NamedFile::name)->content;
}

}  // namespace

void add_delay_source(std::vector<NamedFile>& files, const reports::FindingDetails& finding) {
  if (!is_failure(finding.run) || (!finding.reduced_delays && !finding.run.chaos)) return;
  const ChaosSchedule schedule =
      finding.reduced_delays ? *finding.reduced_delays : make_chaos_schedule(*finding.run.chaos);
  std::set<std::string> rows;
  std::set<std::string> wrappers;
  std::set<std::string> builds;
  size_t omitted_count = 0;
  for (const ChaosDelay& delay : schedule.delays) {
    const ChaosSite& site = delay.site;
    if (!is_portable_site(site)) {
      ++omitted_count;
      continue;
    }
    const bool is_in_library = !is_gpu_api(site.call);
    // The loader's name for a library can lack its version suffix.
    const std::string_view file_name = os::get_file_name(site.module);
    const std::string_view library = is_in_library ? file_name.substr(0, file_name.find(".so")) : "";
    rows.insert(fmt::format("    {{\"{}\", {}, \"{}\", {:#x}, {}}},\n", site.call, site.is_after, library,
                            is_in_library ? to_integer(site.offset) : 0, delay.duration.count()));
    wrappers.insert(fmt::format("WRAP({})\n", site.call));
    if (is_in_library)
      builds.insert(fmt::format("  {}, build id {}\n", file_name, escape_unprintable(site.build_id)));
  }
  std::string notes =
      "\nThe failure was provoked by injected delays, so the rate above is not its natural rate.\n";
  if (omitted_count != 0)
    notes +=
        fmt::format("Omitted: {} outside the GPU runtime and its API, so the failure may not reproduce.\n",
                    format_count(omitted_count, "delay"));
  if (!rows.empty()) {
    notes += "delays.cpp repeats the delays; NO_DELAYS=1 ./loop.sh runs without them.\n";
    if (!builds.empty()) notes += fmt::format("Its offsets are valid only for:\n{}", fmt::join(builds, ""));
    // Visits were counted for each call stack of the original program, so here any visit can be delayed.
    constexpr int every_visit_budget_factor = 16;
    files.push_back(
        {"delays.cpp", fmt::format(fmt::runtime(delay_source_template),
                                   fmt::arg("delays", fmt::format("{}", fmt::join(rows, ""))),
                                   fmt::arg("budget", schedule.budget.count() * every_visit_budget_factor),
                                   fmt::arg("wrappers", fmt::format("{}", fmt::join(wrappers, ""))))});
    std::string& build_script = get_file_content(files, "build.sh");
    boost::replace_first(build_script, " $CXXFLAGS ", " $CXXFLAGS -rdynamic delays.cpp ");
    boost::replace_last(build_script, "\n", " -ldl\n");
  }
  get_file_content(files, "README.txt") += notes;
}

}  // namespace hangtrap::reproducer

#include "harness/chaos/site_locator.hpp"

#include "os/concurrency/abandonable_work.hpp"
#include "symbolizer/elf/module_file.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration site_lookup_timeout = 10s;

bool is_standard_library_code(const SourceLocation& location) {
  static const analysis::Regex header(R"(/include/(.*/)?c\+\+/)");
  static const analysis::Regex function(R"(^((void|bool) )?(std::|__gthread_|__gnu_cxx::))");
  return location.file.empty() ? function.is_found_in(location.function) : header.is_found_in(location.file);
}

}  // namespace

struct SiteLocator::Cache {
  struct ModuleSymbols {
    symbolizer::ModuleFile file;
    symbolizer::ModuleDebugInfo debug_info;
  };

  /// Returns the locations at the return address of `frame`, with inlined calls first.
  std::vector<SourceLocation> look_up_frame(const ChaosSite& frame) {
    const auto [entry, is_new] = modules.try_emplace(frame.module + frame.build_id);
    if (const auto elf = is_new ? symbolizer::ElfFile::open(frame.module) : nullptr;
        elf && elf->get_build_id() == frame.build_id)
      entry->second.emplace(ModuleSymbols{{elf, 0}, {elf, {frame.module, frame.build_id, {""}}}});
    if (!entry->second) return {};
    auto& [file, debug_info] = *entry->second;
    const uint64_t address = to_integer(frame.offset) - 1;
    auto address_info = debug_info.look_up_addresses({{address}}, true)[address];
    const std::string name = symbolizer::demangle_name(
        address_info.symbol.name.empty() ? file.get_symbol(address).name : address_info.symbol.name);
    std::vector<SourceLocation> locations;
    for (const symbolizer::SourceFrame& source : address_info.source_frames)
      locations.push_back({source.function.empty() ? name : source.function, source.file, source.line});
    if (locations.empty() && !name.empty()) locations.push_back({name});
    return locations;
  }

  std::map<std::string, std::optional<ModuleSymbols>> modules;
};

std::vector<ChaosSite> SiteLocator::locate_stack(std::vector<ChaosSite> stack) {
  // Python's own frames say nothing about the script.
  if (stack.front().location) return {stack.front()};
  const std::lock_guard lock(mutex_);
  if (has_timed_out_) return stack;
  if (!cache_) cache_ = std::make_shared<Cache>();
  const auto located = os::run_with_timeout(site_lookup_timeout, [stack, cache = cache_] {
    std::vector<ChaosSite> frames;
    for (ChaosSite frame : stack) {
      const std::vector<SourceLocation> locations = cache->look_up_frame(frame);
      if (locations.empty()) frames.push_back(frame);
      for (const SourceLocation& location : locations) {
        frame.location = location;
        if (!is_standard_library_code(location)) frames.push_back(frame);
      }
    }
    return frames;
  });
  has_timed_out_ = !located;
  return located && !located->empty() ? *located : stack;
}

std::optional<SourceLocation> SiteLocator::locate_site(std::vector<ChaosSite> stack) {
  const std::vector<ChaosSite> frames = locate_stack(std::move(stack));
  // In a stripped runtime, the program's own call is the most useful location.
  const auto located = std::ranges::find_if(frames, [&](const ChaosSite& frame) {
    return frame.location &&
           (frame.location->line || rules_.get_module_layer(frame.module) == analysis::CodeLayer::program);
  });
  if (located != frames.end()) return located->location;
  const auto named =
      std::ranges::find_if(frames, [](const ChaosSite& frame) { return frame.location.has_value(); });
  return named != frames.end() ? named->location : std::nullopt;
}

}  // namespace hangtrap::harness

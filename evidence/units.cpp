#include "evidence/units.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <map>

#include "os/text_fields.hpp"

namespace hangtrap {

std::optional<Duration> parse_duration(std::string_view text) {
  static const std::map<std::string, Duration> units{
      {"ms", 1ms},      {"s", 1s}, {"sec", 1s}, {"second", 1s}, {"m", 1min}, {"min", 1min},
      {"minute", 1min}, {"h", 1h}, {"hr", 1h},  {"hour", 1h},   {"d", 24h},  {"day", 24h}};
  std::chrono::duration<double, std::milli> total{};
  text = os::trim_whitespace(text);
  for (bool first = true; !text.empty(); first = false) {
    double amount = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed);
    if (error != std::errc{} || !(amount >= 0)) return std::nullopt;
    text.remove_prefix(static_cast<size_t>(end - text.begin()));
    const size_t next_number = std::min(text.size(), text.find_first_of("0123456789."));
    std::string unit(os::trim_whitespace(text.substr(0, next_number)));
    text.remove_prefix(next_number);
    boost::to_lower(unit);
    if (unit.empty() && first && text.empty()) unit = "s";
    if (unit.size() > 2 && unit.ends_with('s')) unit.pop_back();
    if (!units.contains(unit)) return std::nullopt;
    total += amount * units.at(unit);
  }
  if (total < 1ms || total > 366 * 24h) return std::nullopt;
  return std::chrono::round<Duration>(total);
}

std::optional<uint64_t> parse_size(std::string_view text) {
  double amount = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed);
  const std::string unit = boost::to_lower_copy(std::string(os::trim_whitespace({end, text.end()})));
  const size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  const std::string rest = unit.substr(power != 0 ? 1 : 0);
  amount *= static_cast<double>(uint64_t{1} << (10 * power));
  if (error != std::errc{} || !(amount >= 0 && amount < 1e18) ||
      !(rest.empty() || rest == "b" || rest == "ib" || rest == "i"))
    return std::nullopt;
  return static_cast<uint64_t>(amount);
}

std::string format_duration(Duration duration) {
  if (duration < 1s) return fmt::format("{} ms", duration.count());
  if (duration < 9950ms) return fmt::format("{:.2g} s", std::chrono::duration<double>(duration).count());
  const auto seconds = std::chrono::round<std::chrono::seconds>(duration).count();
  if (seconds < 120) return fmt::format("{} s", seconds);
  if (seconds % 60 != 0 && seconds < 3600) return fmt::format("{} min {} s", seconds / 60, seconds % 60);
  const auto minutes = seconds / 60;
  if (minutes < 60) return fmt::format("{} min", minutes);
  if (minutes % 60 == 0) return fmt::format("{} h", minutes / 60);
  return fmt::format("{} h {} min", minutes / 60, minutes % 60);
}

std::string format_timestamp(Timestamp time) {
  return fmt::format("{:%F %T} UTC", fmt::gmtime(std::chrono::system_clock::to_time_t(time)));
}

std::string format_count(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

}  // namespace hangtrap

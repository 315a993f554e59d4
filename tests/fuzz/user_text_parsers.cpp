// Parsers for user input, and the redaction of private text.

#include <fmt/format.h>

#include "analysis/redaction/build_options.hpp"
#include "analysis/redaction/secrets.hpp"
#include "analysis/redaction/text_scrubber.hpp"
#include "harness/plan/plan.hpp"
#include "os/text_fields.hpp"
#include "tests/fuzz/parser_properties.hpp"
#include "tests/support/shipped_rules.hpp"

namespace hangtrap::fuzz {
namespace {

bool check_units(std::string_view bytes) {
  const auto duration = parse_duration(bytes);
  if (duration) {
    require_property(*duration >= 1ms && *duration <= 366 * 24h, "a duration is from 1 ms to a year");
    const auto reparsed = parse_duration(format_duration(*duration));
    require_property(reparsed && std::chrono::abs(*reparsed - *duration) <= *duration / 20,
                     "a formatted duration round-trips");
  }
  const auto size = parse_size(bytes);
  require_property(!size || (*size < 1'000'000'000'000'000'000 && has_substring(bytes, "-") <= (*size == 0)),
                   "a size is in range");
  require_property(!(size || duration) || bytes.find_first_of("0123456789") != std::string_view::npos,
                   "an amount has a digit");
  return duration || size;
}

void check_factor(const harness::Factor& factor) {
  require_property(!factor.levels.empty() && factor.levels.size() <= 1000,
                   "a factor has from 1 to 1000 levels");
  for (const harness::FactorLevel& level : factor.levels) {
    require_property(std::ranges::count(factor.levels, level.label, &harness::FactorLevel::label) == 1,
                     "levels differ");
    for (const harness::Assignment& assignment : level.assignments)
      require_property(!has_substring(assignment.name, "=") && assignment.name != "env.",
                       "a name can be that of a variable");
  }
}

bool check_vary(std::string_view bytes) {
  if (const auto setting = try_parse([&] { return harness::parse_setting(bytes); }))
    require_property(setting->value == bytes.substr(bytes.find('=') + 1), "a setting's value is kept whole");
  const auto plan = try_parse([&] {
    harness::Plan varied;
    varied.set_factor(harness::parse_factor(bytes));
    return varied;
  });
  if (!plan) return false;
  const harness::Factor& factor = plan->factors.at(0);
  check_factor(factor);
  require_property(std::ssize(factor.levels) <= std::ranges::count(bytes, ',') + 1,
                   "commas separate the levels");
  for (const harness::FactorLevel& level : factor.levels)
    require_property(has_substring(bytes, level.label) && level.assignments.at(0).value == level.label,
                     "a value is as it was typed");
  return true;
}

template <class Read>
bool try_read_checking_error_location(const std::string& file, Read read) {
  try {
    read();
    return true;
  } catch (const std::runtime_error& error) {
    require_property(std::string_view(error.what()).starts_with(file + ':'),
                     "an error names the file and line");
    return false;
  }
}

bool check_plan(std::string_view bytes) {
  static const analysis::Rules rules = test::load_shipped_rules();
  const std::string file = write_scratch_file("plan.toml", bytes);
  harness::Plan plan;
  if (!try_read_checking_error_location(file,
                                        [&] { plan = harness::read_plan_file(file, rules, "scratch"); }))
    return false;
  require_property(plan.scenario.empty() || plan.command.empty(),
                   "a plan does not have both a scenario and a command");
  require_property(plan.runs != 0U && plan.jobs != 0 && plan.stall != 0ms, "amounts are positive");
  for (const harness::Factor& factor : plan.factors) {
    check_factor(factor);
    require_property(std::ranges::count(plan.settings, factor.name, &harness::Assignment::name) == 0,
                     "a varied name is not also set");
  }
  return true;
}

bool check_rules(std::string_view bytes) {
  analysis::Rules rules;
  if (!try_read_checking_error_location("site.toml", [&] { rules.add_file(bytes, "site.toml"); }))
    return false;
  for (const analysis::ScaledTimeout& scale :
       {rules.limits.snapshot_delay, rules.limits.hang_timeout, rules.limits.known_hang_timeout})
    require_property(scale.compute_timeout(366 * 24h) >= 366 * 24h,
                     "no timeout is below the healthy no-progress duration");
  // A pattern that was not given would match everything.
  for (const analysis::LogRule& rule : rules.log)
    require_property(static_cast<bool>(rule.line), "a log rule has its pattern");
  for (const analysis::ModuleRule& rule : rules.modules)
    require_property(static_cast<bool>(rule.name), "a module rule has its pattern");
  for (const analysis::PresetRule& rule : rules.trials) {
    if (!rule.directory_glob.empty())
      require_property(!rule.settings.empty(), "a rule with directories has a setting");
  }
  return true;
}

/// `bytes` is the context around the private text that must be redacted.
bool check_scrubber(std::string_view bytes) {
  static analysis::PlaceholderMap placeholders;
  static const analysis::TextScrubber initial_scrubber(
      {.users = {"mkowalski"}, .hosts = {"n17.lab.example"}, .home_directories = {"/gpfs/u/al"}},
      placeholders);
  placeholders = {};
  analysis::TextScrubber scrubber = initial_scrubber;
  const std::string_view before = bytes.substr(0, bytes.size() / 2);
  const std::string_view after = bytes.substr(before.size());
  for (const auto& [private_text, marker] :
       {std::pair("mkowalski", "mkowalski"), std::pair(" /gpfs/u/al/x ", "/gpfs/u/al/x"),
        std::pair(" 192.168.77.19 ", "168.77.19"), std::pair("\nHF_TOKEN=zanzibar\n", "zanzibar"),
        std::pair("\n--password zanzibar\n", "zanzibar")}) {
    const std::string redacted =
        scrubber.scrub_program_text(fmt::format("{}{}{}", before, private_text, after));
    require_property(has_substring(bytes, marker) || !has_substring(redacted, marker),
                     "an identity or a secret is redacted in any context");
    require_property(redacted.size() <= 10 * bytes.size() + 100, "placeholders have a bounded length");
  }
  const std::string options =
      analysis::redact_build_options(fmt::format("{} -DZANZIBAR=1 -I zanzibar {}", before, after));
  require_property(
      !has_substring(options, "ZANZIBAR") && !has_substring(options, "zanzibar") && is_terminal_safe(options),
      "build options are redacted");
  return scrubber.scrub_setting(std::string(bytes)) != bytes;
}

}  // namespace

std::vector<FuzzTarget> get_user_text_parsers() {
  return {{"units", check_units,
           [] {
             return SeedInputs{"1h30m", "1.5 seconds", "90", "3.9 GiB", "24g"};
           }},
          {"vary", check_vary,
           [] {
             return SeedInputs{"devices=1,2, 4", "env.A=unset,[0,1],[[a],b]"};
           }},
          {"plan", check_plan,
           [] {
             return SeedInputs{
                 "command = \"app --size '{size} x'\"\nruns = 5\nfor = \"8 h\"\njobs = 2\nfail_on = ['a+', "
                 "\"b\"]\n"
                 "[set]\nenv.A = \"${PATH}:/x\"\n[vary]\nsize = [1, 2.5, true, \"4g\"]\n",
                 "command = [\"app\", 1]\nstall = 2.5\nin-order = true\nsetup = '''\ntrue'''\n"
                 "[vary.stack]\n\"4.0\" = { A = \"1\", env.B = \"unset\" }\nnew = {}\n"};
           }},
          {"rules", check_rules,
           [] {
             return SeedInputs{
                 "[limits]\nlook_times = 2.5\ngrace = \"1s\"\nknown_after = 3\n[[log]]\nevent = \"Xid "
                 "{}\"\nline = 'Xid \\d+'\n"
                 "[[module]]\nlayer = \"gpu\"\nname = '^libx'\n[[complaint]]\nline = "
                 "\"retry\"\nnumbers_count = true\n",
                 "[[known]]\nname = \"a\"\nknown = \"b\"\nkind = \"spin\"\nfunction = "
                 "'(a|b)*'\n[[idle]]\nrole = \"pool\"\n"
                 "[[try]]\nname = \"v\"\nsettings = [\"A={} B=1\"]\nfolders = \"/opt/x*\"\n[[error]]\ntext = "
                 "'E_\\w+'\n"};
           }},
          {"scrubber", check_scrubber,
           [] {
             return SeedInputs{
                 "me@example.org https://a:b@c/d [2001:db8::7] 10.2.3.4-10.2.3.9 0a:1b:2c:3d:4e:5f",
                 "--api-key 'a b' Authorization: Bearer abcdefg {\"secret\":\"x\"} -u bob:pw --host n9",
                 "-I/home/other/x Serial Number: 1650123 GPU-8f2c1a77-aaaa -cl-std=CL2.0 -D \"a b\""};
           },
           500}};
}

}  // namespace hangtrap::fuzz

#include <fmt/format.h>

#include <catch2/catch.hpp>
#include <random>

#include "analysis/redaction/redactor.hpp"
#include "os/text_fields.hpp"
#include "tests/support/shipped_rules.hpp"

namespace hangtrap::test {
namespace {

static_assert(!std::is_convertible_v<FreeText, SystemText> && !std::is_assignable_v<SystemText&, FreeText>);
static_assert(!std::is_convertible_v<std::string, SystemText> &&
              !std::is_convertible_v<std::string_view, SystemText>);
static_assert(!std::is_convertible_v<FreeText, SettingText> && !std::is_convertible_v<ProgramText, PathText>);
static_assert(std::is_convertible_v<SystemText, FreeText> && std::is_convertible_v<const char*, SystemText>);

template <class Suffix>
constexpr bool can_extend_system_text = requires(SystemText text, Suffix suffix) {
  text += suffix;
};
static_assert(can_extend_system_text<const char*> && !can_extend_system_text<FreeText>);

struct Complete {
  int first, second;
};
BOOST_DESCRIBE_STRUCT(Complete, (), (first, second))
struct LacksLast {
  int first;
  FreeText second;
};
BOOST_DESCRIBE_STRUCT(LacksLast, (), (first))
struct LacksMiddle {
  FreeText first, second;
  int third;
};
BOOST_DESCRIBE_STRUCT(LacksMiddle, (), (first, third))
static_assert(is_fully_described<Complete> && !is_fully_described<LacksLast> &&
              !is_fully_described<LacksMiddle>);

std::string redact_command(const std::vector<std::string>& arguments) {
  static const analysis::Rules rules = load_shipped_rules();
  const analysis::PublicCode public_code(rules, "");
  CommandLine command(arguments.begin(), arguments.end());
  analysis::Redactor({}, public_code, analysis::PrivacyLevel::standard).redact(command);
  return fmt::format("{}", fmt::join(command, " "));
}

TEST_CASE("redaction: option names, numbers and sizes are preserved") {
  const std::string preserved_text = GENERATE(
      "-lat 8 -poolsize 24g", "-hidden 512 -patience 3 --num-pass 3", "--lr=1e-4 --grid 128x128x64 -j8",
      "-np 4 --devices 0,1 -v --max-tokens 4096", "--pin-memory 1 --offset -5 size=3.9GiB",
      "CUDA_VISIBLE_DEVICES=0,1 -verbose -- 2", "--size={n} {rows}x{columns}");
  std::vector<std::string> arguments{"app"};
  for (std::string_view rest = preserved_text; !rest.empty();)
    arguments.emplace_back(os::take_until(rest, ' '));
  CHECK(redact_command(arguments) == "app " + preserved_text);
}

TEST_CASE("redaction: a number after a secret or identity option is redacted") {
  const std::string option =
      GENERATE("--pin", "--passcode", "-storepass", "-p", "--otp", "--api-key", "--account", "--db-password");
  CHECK_THAT(redact_command({"app", option, "7391", "5502"}),
             !Catch::Contains("7391") && !Catch::Contains("5502"));
  CHECK_THAT(redact_command({"app", option + "=7391"}), !Catch::Contains("7391"));
}

TEST_CASE("redaction: only directories and parts of private values are redacted from a message") {
  const auto [message, expected] = GENERATE(table<std::string, std::string>(
      {{"cannot open /data/site=acme/patient=7/part.parquet.", "cannot open <path1>/part.parquet."},
       {"/nfs/Acme GmbH & Co KG/run/a.bin is short", "<path1>/a.bin is short"},
       {"/scratch/first.last and acme/weights", "<path1> and <path2>"},
       {"H2D/D2H at 3 GB/s, 1/16 done, read/write failed in src/a.cpp",
        "H2D/D2H at 3 GB/s, 1/16 done, read/write failed in <path1>/a.cpp"},
       {"login to DBHOST7 failed for node15b", "login to <value2> failed for <value1>"}}));
  analysis::PlaceholderMap placeholders;
  analysis::TextScrubber scrubber({}, placeholders);
  for (const char* value : {"pg://me@dbhost7/db", "node14a,node15b"}) scrubber.add_private_value(value);
  CHECK(scrubber.scrub_program_text(message) == expected);
}

TEST_CASE("redaction: a word is redacted in any argument position") {
  std::mt19937 random(3);
  const auto pick_random = [&](const std::vector<std::string>& choices) {
    return choices[random() % choices.size()];
  };
  for (int iteration = 0; iteration < 300; ++iteration) {
    const std::string word = pick_random({"", "-p", "-h", "-u", "-I/", "--host=", "x=", "8", "1,", "a/",
                                          "{n}", "{\"a\":\"", "-D"}) +
                             pick_random({"quokka", "Quokka9", "QUOKKA"}) +
                             pick_random({"", "=", "==", ":8", ".com", "/8", " 8", "\n"});
    const std::vector<std::string> arguments{"/home/quokka/app",
                                             pick_random({"-c", "--mode", "8", "--", "-lat"}), word,
                                             pick_random({"8", "-v", "x"})};
    CAPTURE(arguments);
    REQUIRE_THAT(redact_command(arguments), !Catch::Contains("quokka", Catch::CaseSensitive::No));
  }
}

}  // namespace
}  // namespace hangtrap::test

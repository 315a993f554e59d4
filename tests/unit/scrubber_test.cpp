#include "analysis/redaction/text_scrubber.hpp"

#include <catch2/catch.hpp>
#include <random>

#include "analysis/redaction/secrets.hpp"

namespace hangtrap::analysis {
namespace {

TEST_CASE("scrubber: a PIN is a secret, and pinning is not") {
  CHECK(analysis::mask_secrets("app --pin 5521 --pin-memory 1") == "app --pin <secret> --pin-memory 1");
  CHECK_FALSE(analysis::is_secret_name("I_MPI_PIN"));
}

TEST_CASE("scrubber: identities are replaced by stable placeholders") {
  PlaceholderMap placeholders;
  TextScrubber scrubber(
      {.users = {"al", "mkowalski"}, .hosts = {"n17.lab.example"}, .home_directories = {"/gpfs/u/al/", "/"}},
      placeholders);
  const std::pair<const char*, const char*> texts[] = {
      {"/gpfs/u/al:/gpfs/u/al/lib:/gpfs/u/alice -I/gpfs/u/al/include",
       "<path1>:<path1>/lib:<path2> -I<path1>/include"},
      {"/home/other/x.so /usr/lib/dri/x.so /usr/lib/../../home/x.so",
       "<path3>/x.so /usr/lib/dri/x.so <path4>/x.so"},
      {"al MKowalski2 malloc.c", "<user2> <user1>2 malloc.c"},
      {"n17.lab.example n17 n170 n18.lab.example --master_addr=n9:80",
       "<host1> <host1> n170 <host2> --master_addr=<host3>:80"},
      {"10.1.2.3,203.0.113.9,tcp:10.1.2.3:80 [2001:db8::7]", "<ip2>,<ip3>,tcp:<ip2>:80 [<ip1>]"},
      {"10.2.3.4-10.2.3.9 /mnt/130.5.6.7/x", "<ip4>-<ip5> <path5>"},
      {"ether 0a:1b:2c:3d:4e:5f.", "ether <mac1>."},
      {"GPU-8f2c1a77-aaaa 123e4567-e89b-12d3-a456-426614174000 Serial Number: 1650123",
       "<id1> <id2> Serial Number: <id3>"},
      {"fetch https://a:b@c/d from me@example.org", "fetch <url1> from <email1>"}};
  for (const auto& [text, expected] : texts) CHECK(scrubber.scrub_setting(text) == expected);
}

TEST_CASE("scrubber: versions, PCI addresses and vendor names are preserved, even for user amd on host gpu") {
  PlaceholderMap placeholders;
  TextScrubber scrubber({.users = {"amd"}, .hosts = {"gpu"}, .home_directories = {"/home/amd"}},
                        placeholders);
  const char* text =
      GENERATE("/opt/rocm-10.1.2.3/lib/libamd_comgr.so.10.1.2.3", "Driver Version: 23.17.26.2",
               "nvidia-curand==10.3.2.106", "96.00.74.00.01", "auth::Key::load(Token::Kind)",
               "0000:c5:00.0 at 12:10:05", "rocr::AMD::GpuAgent::add::face", "AMD Radeon GPU",
               "GPU HANG: ecode 12:10:85defffa", "Linux 5.14.0-284.11.1.el9_2.x86_64",
               "/opt/intel/oneapi/2024.1.0.59/lib", "NEOReadDebugKeys=1 --max-tokens=5 keyword=7");
  CHECK(scrubber.scrub_program_text(text) == text);
  CHECK(scrubber.scrub_setting("amd@gpu:/home/amd/x") == "<user1>@<host1>:<path1>");
}

TEST_CASE("scrubber: secrets are redacted in any context") {
  const std::string secret_format =
      GENERATE("--token={}", "Authorization: Token {}", "Cookie: a=b; sid={}", "--wandbKey={}", "PGPASS={}",
               "-u bob:{}", "password:{}", "AWS_SECRET_ACCESS_KEY {}", R"({{\"api_key\": \"{}\"}})",
               "--api-key {}", "--password '{} x'", "HF_TOKEN={}", "db_password: {}", "{{\"secret\":\"{}\"}}",
               "pg://me:{}@db/x", "Authorization: Bearer {}", "?a=1&access_token={}&b=2",
               "AWS_SECRET_ACCESS_KEY = {}", "ghp_{}0123456789", "the password is {}",
               "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----");
  std::mt19937 random(5);
  for (int iteration = 0; iteration < 50; ++iteration) {
    const auto make_noise = [&] {
      std::string bytes(random() % 12, ' ');
      for (char& byte : bytes) byte = "ab/ \n\xff=-:"[random() % 9];
      return bytes;
    };
    const std::string text =
        make_noise() + ' ' + fmt::format(fmt::runtime(secret_format), "zanzibar77") + ' ' + make_noise();
    CAPTURE(text);
    REQUIRE_THAT(mask_secrets(text), !Catch::Contains("zanzibar"));
  }
}

}  // namespace
}  // namespace hangtrap::analysis

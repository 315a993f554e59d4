#include "analysis/redaction/text_scrubber.hpp"

#include <arpa/inet.h>

#include <cstring>

#include "analysis/redaction/private_values.hpp"
#include "analysis/redaction/public_paths.hpp"
#include "analysis/redaction/secrets.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

/// A shorter name is replaced only as a whole word; otherwise "al" would be replaced in "malloc".
constexpr size_t min_distinctive_name_length = 5;
constexpr size_t min_distinctive_value_length = 8;
constexpr size_t min_secret_length = 4;
constexpr size_t max_cached_text_length = 4096;

// Expressions for the components of a path within text. A component can contain placeholders.
const std::string file_part = R"((?:[^/\s:;,"'=()<>\[\]]|<\w+>)+)";
const std::string directory_part = R"((?:[^/\s:;"'<>]|<\w+>)+)";
/// The first word has no dot and the last does not end in one, so that a file name terminates a path.
const std::string directory_with_spaces =
    R"([^/\s:;"'<>.]+(?: [^/\s:;"'<>]+){0,5} [^/\s:;"'<>]*[^/\s:;"'<>.])";
const std::string path_start = R"(\B(?:-[A-Za-z]|~|\.{1,2})?)";

/// Whether `name` is an account or host name that identifies no one and also occurs as an ordinary term in
/// evidence.
bool is_generic_name(const std::string& name) {
  static const Regex generic_name(
      "(?i)root|localhost|nobody|user|host|admin|test|driver|kernel|device|ring|queue|node|login|compute|"
      "server|ubuntu|debian|fedora|centos|"
      "rocky|linux|"
      "nvidia|intel|amd|amdgpu|radeon|tesla|rocm|cuda|opencl|gpu|hsa|hip|kfd|drm|dev|lib|opt|usr|gfx\\w+|"
      "mi\\d{3}[ax]?|[abhv][12]00");
  return generic_name.matches_fully(name);
}

bool is_alphanumeric(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0;
}

bool is_whole_word(const Regex::Match& match, std::string_view extra_word_characters = "") {
  const auto is_word_character = [&](char character) {
    return is_alphanumeric(character) ||
           (character != '\0' && extra_word_characters.find(character) != std::string_view::npos);
  };
  return !is_word_character(match.get_previous_char()) && !is_word_character(match.get_next_char());
}

/// A name or value such as "host" or "path" must not be replaced within a placeholder.
bool is_inside_placeholder(std::string_view before, std::string_view rest) {
  constexpr size_t max_placeholder_length = 80;
  before.remove_prefix(before.size() - std::min(before.size(), max_placeholder_length));
  const size_t start = before.find_last_of("<>");
  const size_t end = rest.substr(0, max_placeholder_length).find('>');
  return start != std::string_view::npos && end != std::string_view::npos &&
         is_placeholder(std::string(before.substr(start)).append(rest.substr(0, end + 1)));
}

/// Four dotted numbers are as often a version as an address.
bool is_ipv4_address(const Regex::Match& match) {
  static const Regex local(R"(^(192\.168|172\.(1[6-9]|2\d|3[01])|169\.254)\.)");
  static const Regex version_prefix(
      R"((?i)(version|release|driver|firmware|bios|runtime|rocm|cuda|nccl|cudnn|neo|==)[\s:="']*$)");
  in_addr address{};
  if (::inet_pton(AF_INET, std::string(match.text).c_str(), &address) != 1 ||
      is_alphanumeric(match.get_previous_char()) || match.get_previous_char() == '.')
    return false;
  static const Regex range_end(R"(^-\d+\.\d+\.\d+\.\d+)");
  static const Regex range_start(R"((?i)(\d+\.\d+\.\d+\.\d+|tcp|udp|ip|host|node)-$)");
  const std::string_view before =
      match.before.substr(match.before.size() - std::min<size_t>(match.before.size(), 60));
  // No GPU software has a major version above 40, except drivers, whose other numbers are too large for an
  // address.
  const bool is_beyond_versions = std::stoi(std::string(match.text)) > 40 && match.get_next_char() != '.';
  if (local.is_found_in(match.text) || is_beyond_versions ||
      range_end.is_found_in(match.after.substr(0, 20)) || range_start.is_found_in(before))
    return true;
  const bool continues = is_alphanumeric(match.get_next_char()) ||
                         (match.after.size() > 1 && std::strchr(".-+", match.get_next_char()) != nullptr &&
                          is_alphanumeric(match.after[1]));
  const bool is_directory_name =
      match.get_previous_char() == '/' && !match.before.ends_with("//") && !match.text.starts_with("10.");
  return !continues && !is_directory_name && match.get_previous_char() != '-' &&
         !version_prefix.is_found_in(before);
}

bool is_ipv6_address(const Regex::Match& match) {
  in6_addr address{};
  return is_whole_word(match, "_") && match.text.find_first_of("0123456789") != std::string_view::npos &&
         ::inet_pton(AF_INET6, std::string(match.text).c_str(), &address) == 1;
}

}  // namespace

TextScrubber::TextScrubber(const Identity& identity, PlaceholderMap& placeholders)
    : placeholders_(placeholders) {
  std::vector<std::string> homes(identity.home_directories.begin(), identity.home_directories.end());
  std::ranges::sort(homes, std::greater(), &std::string::size);
  for (std::string& home : homes) {
    if (!home.erase(home.find_last_not_of('/') + 1).empty()) home_patterns_.emplace_back(Regex::quote(home));
  }
  const auto add = [&](PlaceholderKind kind, const std::string& name, const std::string& original) {
    const bool is_number = name.find_first_not_of("0123456789.") == std::string::npos;
    const MatchScope scope = is_generic_name(name) || is_number           ? MatchScope::beside_at_sign
                             : name.size() >= min_distinctive_name_length ? MatchScope::anywhere
                                                                          : MatchScope::whole_word;
    if (!name.empty()) names_.push_back({kind, original, scope, Regex("(?i)" + Regex::quote(name)), name});
  };
  for (const IdentityText& user : identity.users) add(PlaceholderKind::user, user, user);
  // A home directory is named after its user, even if the account name is a number.
  for (const std::string& home : homes) {
    if (const std::string name = home.substr(home.rfind('/') + 1);
        name.size() >= min_distinctive_name_length && name != "nonexistent")
      add(PlaceholderKind::user, name, name);
  }
  for (const IdentityText& host : identity.hosts) {
    const size_t dot = host.find('.');
    add(PlaceholderKind::host, host, host);
    if (dot == std::string::npos) continue;
    add(PlaceholderKind::host, host.substr(0, dot), host);
    // The domain identifies the site, and also occurs in the names of its other machines.
    if (host.find('.', dot + 1) != std::string::npos)
      add(PlaceholderKind::host, host.substr(dot + 1), host.substr(dot + 1));
  }
  std::ranges::stable_sort(names_, std::greater(), [](const IdentifyingName& identifying_name) {
    return identifying_name.pattern.get_source().size();
  });
}

std::string TextScrubber::mask_home_directories(std::string text) {
  static const Regex any_home_directory(R"(/(home\d*|homes|[Uu]sers)/[^/:\s"'<]+)");
  for (const Regex& home : home_patterns_) {
    text = home.replace_all(text, [](const Regex::Match& match) {
      const bool follows_flag = match.before.ends_with("-I") || match.before.ends_with("-L");
      return std::string(is_whole_word({follows_flag ? "" : match.before, match.text, match.after}, "_.-")
                             ? "~"
                             : match.text);
    });
  }
  // Libraries are also loaded from other users' home directories, and contain their build paths.
  return any_home_directory.replace_all(text, [&](const Regex::Match& match) {
    const size_t name = match.text.rfind('/') + 1;
    return std::string(match.text.substr(0, name)) +
           placeholders_.get_placeholder(PlaceholderKind::user, std::string(match.text.substr(name)));
  });
}

std::string TextScrubber::mask_addresses(std::string text) {
  using MatchPredicate = bool (*)(const Regex::Match&);
  constexpr MatchPredicate always = [](const Regex::Match&) { return true; };
  constexpr MatchPredicate if_whole_word = [](const Regex::Match& match) { return is_whole_word(match); };
  static const std::tuple<PlaceholderKind, Regex, MatchPredicate> address_patterns[] = {
      {PlaceholderKind::url, Regex(R"(\b[a-z][a-z0-9+]*://[^\s"']+)"), always},
      {PlaceholderKind::email, Regex(R"([\w.+-]+@[\w-]+(\.[\w-]+)*\.[a-zA-Z]{2,}\b)"), always},
      {PlaceholderKind::host,
       Regex(
           R"(\b([a-z][a-z0-9-]*\.){2,}(com|org|net|edu|gov|mil|io|ai|example|internal|local|cluster|lan|corp|de|uk|fr|ch|jp|cn|eu|ca|au|nl|se|fi|it|es)\b)"),
       if_whole_word},
      {PlaceholderKind::id,
       Regex(R"(\b(GPU|MIG)-[[:xdigit:]-]{8,}|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})"),
       always},
      {PlaceholderKind::ip, Regex(R"([[:xdigit:]]{0,4}(:[[:xdigit:]]{0,4}){1,6}:[[:xdigit:]]{1,4})"),
       is_ipv6_address},
      {PlaceholderKind::mac,
       Regex(R"([[:xdigit:]]{2}([:-][[:xdigit:]]{2}){5,19}|[[:xdigit:]]{4}(:[[:xdigit:]]{4}){3})"),
       if_whole_word},
      {PlaceholderKind::ip, Regex(R"(\d+\.\d+\.\d+\.\d+)"), is_ipv4_address}};
  static const Regex serial(
      R"((?i)\b(serial([ _-]?(number|no))?|s/n|unique[ _]id|uuid|guid) *[:=#][ \t]*\w[\w.-]{3,}|\bserial (number )?\w*\d[\w-]{4,})");
  for (const auto& address_pattern : address_patterns) {
    text = std::get<Regex>(address_pattern).replace_all(text, [&](const Regex::Match& match) {
      return std::get<MatchPredicate>(address_pattern)(match)
                 ? placeholders_.get_placeholder(std::get<PlaceholderKind>(address_pattern),
                                                 std::string(match.text))
                 : std::string(match.text);
    });
  }
  static const Regex named_host(
      R"((?i)(--?[\w-]*(addr|address|host|hostname|server|endpoint)[= ]|\b[A-Z_]*(ADDR|HOST|SERVER)=)[a-z][\w.-]+)");
  text = named_host.replace_all(text, [&](const Regex::Match& match) {
    const size_t value = match.text.find_first_of("= ") + 1;
    return std::string(match.text.substr(0, value)) +
           placeholders_.get_placeholder(PlaceholderKind::host, std::string(match.text.substr(value)));
  });
  return serial.replace_all(text, [&](const Regex::Match& match) {
    const size_t value = match.text.find_last_of(":=# \t") + 1;
    return std::string(match.text.substr(0, value)) +
           placeholders_.get_placeholder(PlaceholderKind::id, std::string(match.text.substr(value)));
  });
}

std::string TextScrubber::mask_name(const std::string& text, const IdentifyingName& name) {
  return name.pattern.replace_all(text, [&](const Regex::Match& match) {
    const bool is_in_scope =
        name.scope == MatchScope::anywhere ||
        (is_whole_word(match) && (name.scope == MatchScope::whole_word || match.get_previous_char() == '@' ||
                                  match.get_next_char() == '@'));
    return is_in_scope && !is_inside_placeholder(match.before, {match.text.begin(), match.after.end()})
               ? placeholders_.get_placeholder(name.kind, name.original)
               : std::string(match.text);
  });
}

std::string TextScrubber::scrub_technical_name(std::string text) {
  // Cached: a job's processes repeat a few hundred of these strings, and it can have thousands of host names.
  const auto [cached, is_new] = technical_name_cache_.try_emplace(text);
  if (is_new) cached->second = mask_names(mask_home_directories(std::move(text)), true);
  return cached->second;
}

std::string TextScrubber::mask_names(std::string text, bool only_distinctive) {
  for (const IdentifyingName& name : names_) {
    // A prefilter that is much faster than the regular expression.
    const bool may_contain_name =
        ::strcasestr(text.c_str(), name.spelling.c_str()) != nullptr || text.find('\0') != std::string::npos;
    if (may_contain_name && (name.scope == MatchScope::anywhere || !only_distinctive))
      text = mask_name(text, name);
  }
  return text;
}

void TextScrubber::add_private_value(const std::string& value) {
  for (const std::string& part : list_private_parts(value)) {
    // A user or a host has a placeholder of its own.
    const auto matches_name = [&](const IdentifyingName& name) {
      return name.scope != MatchScope::beside_at_sign && name.pattern.matches_fully(part);
    };
    if (std::ranges::none_of(names_, matches_name)) private_values_.emplace(part.size(), part);
  }
}

void TextScrubber::add_secret(const std::string& value) {
  if (value.size() < min_secret_length) return;
  private_values_.emplace(value.size(), value);
  secrets_.insert(value);
}

std::string TextScrubber::mask_private_values(const std::string& text) {
  std::string scrubbed = text;
  for (const auto& [size, value] : private_values_) {
    for (size_t index = 0; (index = find_ignoring_case(scrubbed, value, index)) != std::string::npos;
         ++index) {
      const std::string_view view = scrubbed;
      const Regex::Match match{view.substr(0, index), view.substr(index, size), view.substr(index + size)};
      if ((size < min_distinctive_value_length && !is_whole_word(match)) ||

          is_inside_placeholder(match.before, view.substr(index)))
        continue;
      scrubbed.replace(index, size,
                       secrets_.contains(value)
                           ? "<secret>"
                           : placeholders_.get_placeholder(PlaceholderKind::value, value));
    }
  }
  return scrubbed;
}

std::string TextScrubber::mask_directory(const std::string& directory) {
  if (is_public_directory(directory)) return scrub_technical_name(directory);
  const std::string_view suffix = get_public_suffix(directory);
  return placeholders_.get_placeholder(PlaceholderKind::path,
                                       directory.substr(0, directory.size() - suffix.size())) +
         scrub_technical_name(std::string(suffix));
}

std::string TextScrubber::mask_path(const std::string& path) {
  // Only known extensions, since a directory can be named first.last.
  static const Regex file_name(
      R"((?i).+\.(so(\.\d+)*|[acho]|[ch]pp|cc|cxx|cuh?|hip|cl|f\d*|py[cx]?|sh|rs|go|jl|spv|ptx|cubin|hsaco|icd|txt|log|out|err|dat|bin|csv|tsv|jsonl?|)"
      R"(xml|ya?ml|toml|ini|cfg|conf|h5|hdf5|nc|np[yz]|pth?|pkl|ckpt|onnx|safetensors|parquet|db|mtx|tar|gz|zip|png|jpe?g|lock|sock|tmp))");
  static const Regex shared_directory("|/tmp|/dev/shm|/opt");
  const size_t slash = path.rfind('/');
  const std::string directory = path.substr(0, slash);
  const bool keeps_name = file_name.matches_fully(path.substr(slash + 1)) ||
                          (is_public_directory(directory) && !shared_directory.matches_fully(directory));
  return keeps_name ? mask_directory(directory) + path.substr(slash) : mask_directory(path);
}

std::string TextScrubber::mask_paths(const std::string& text, const Regex& path) {
  static const Regex option("^-[A-Za-z]/");
  static const Regex word_pair(
      R"((?i)([\d./]+|\w{1,3}/\w{1,3}|[\w.]+/(m?s|sec|it|iter|step)|\d[\w.]*/\d[\w.]*|read/write|input/output|true/false|)"
      R"(send/recv|host/device|alloc/free)\.*)");
  return path.replace_all(text, [&](const Regex::Match& match) {
    const bool is_absolute = match.text.starts_with('/') || match.text.starts_with('~');
    if (!is_absolute && word_pair.matches_fully(match.text)) return std::string(match.text);
    // Exclude an option prefix, as in -I/path, and a sentence's final period.
    const size_t start = option.is_found_in(match.text) ? 2 : 0;
    const size_t end = match.text.find_last_not_of('.') + 1;
    return std::string(match.text.substr(0, start)) +
           mask_path(std::string(match.text.substr(start, end - start))) +
           std::string(match.text.substr(end));
  });
}

std::string TextScrubber::scrub_text(const std::string& text, const Regex& path) {
  std::string scrubbed = mask_secrets(text);
  if (scrubbed != text) count_secret();
  return mask_names(mask_paths(mask_addresses(std::move(scrubbed)), path), false);
}

std::string TextScrubber::scrub_setting(const std::string& text) {
  static const Regex absolute_path(path_start + "(?:/" + directory_part + ")+/" + file_part);
  if (text.empty()) return text;
  if (const auto cached = setting_cache_.find(text); cached != setting_cache_.end()) return cached->second;
  std::string scrubbed = scrub_text(text, absolute_path);
  if (text.size() <= max_cached_text_length) setting_cache_[text] = scrubbed;
  return scrubbed;
}

std::string TextScrubber::scrub_program_text(const std::string& text) {
  static const Regex any_path(path_start + "(?:/(?:" + directory_with_spaces + '|' + directory_part + "))+/" +
                              file_part + '|' + file_part + "(?:/" + directory_part + ")*/" + file_part);
  static const Regex long_word(R"([A-Za-z0-9+]{32,}=*)");
  return long_word.replace_all(
      scrub_text(mask_private_values(text), any_path), [&](const Regex::Match& match) {
        if (std::ranges::count_if(match.text,
                                  [](unsigned char character) { return std::isdigit(character) != 0; }) < 3)
          return std::string(match.text);
        count_secret();
        return std::string("<secret>");
      });
}

}  // namespace hangtrap::analysis

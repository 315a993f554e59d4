#include "analysis/redaction/argument_classification.hpp"

#include "analysis/redaction/public_names.hpp"
#include "analysis/redaction/secrets.hpp"
#include "analysis/regex.hpp"

namespace hangtrap::analysis {
namespace {

bool is_safe_value(const std::string& value) {
  static const Regex parameter(R"(\{[\w.-]+\})");
  return is_number_or_size(parameter.replace_all(value, "0"));
}

/// "-psecret" and "-poolsize" have the same form, so a single-dash `token` is an option name only with
/// further evidence.
bool is_single_dash_option(const std::string& token, const std::string& next_token) {
  static const Regex letter("-[A-Za-z]");
  static const Regex lowercase_word("-[a-z][a-z_-]{0,23}");
  // By convention, a password, user or host follows these without a space.
  const bool may_hold_login = token.find_first_of("puh") == 1;
  if (letter.matches_fully(token)) return true;
  return lowercase_word.matches_fully(token) &&
         (is_known_option_name(token.substr(1)) ||
          (!may_hold_login && (token.size() <= 4 || is_safe_value(next_token))));
}

Argument split_argument(const std::string& token, const std::string& next_token) {
  static const Regex long_option(R"(--([A-Za-z][\w.-]{0,63})?)");
  static const Regex starts_with_letter_option(R"(^-[A-Za-z])");
  static const Regex setting_name(R"([a-z][a-z_.]{0,63}|[A-Z][A-Z_]{0,63})");
  const size_t equals = token.find('=');
  const std::string name = token.substr(0, equals);
  const std::string value = equals != std::string::npos ? token.substr(equals + 1) : "";
  const bool is_setting =
      equals != std::string::npos &&
      (is_known_variable(name) || (setting_name.matches_fully(name) && is_safe_value(value)));
  if (token == "-" || is_setting || long_option.matches_fully(name) ||
      is_single_dash_option(name, equals != std::string::npos ? value : next_token))
    return {token.substr(0, token.size() - value.size()), value};
  if (starts_with_letter_option.is_found_in(token)) return {token.substr(0, 2), token.substr(2)};
  return {"", token};
}

Argument::Kind classify_value(std::string_view option, const std::string& value) {
  static const Regex secret_option("(?i)pass(word|wd|code|phrase)?$|(^|[-_.])(t?otp|mfa|pin([-_]?code)?)$");
  static const Regex sensitive_option(
      "^-[pPuU]$|(?i)(^|[-_.])(code|ssn|account|card|phone|uid|user(name)?|serial)([-_]?(id|no|number))?$");
  static const Regex counted_passes("(?i)(by|com|(num|max|min|n|multi|two)[-_]?)pass$");
  if (option.ends_with('=')) option.remove_suffix(1);
  if (value.empty()) return Argument::Kind::safe;
  if (counted_passes.is_found_in(option) && is_safe_value(value) && value.size() <= 2)
    return Argument::Kind::safe;
  // Unlike for a variable, a short numeric value does not exempt a secret-like option name.
  if (secret_option.is_found_in(option) || is_named_secret(option, is_safe_value(value) ? "1000000" : value))
    return Argument::Kind::secret;
  if (sensitive_option.is_found_in(option)) return Argument::Kind::sensitive;
  return is_safe_value(value) || (is_known_variable(option) && is_known_value(value)) ? Argument::Kind::safe
                                                                                      : Argument::Kind::other;
}

}  // namespace

std::vector<Argument> classify_arguments(const std::vector<std::string>& tokens) {
  std::vector<Argument> arguments;
  // The option to which the following values belong.
  std::string option;
  bool is_first_value = false;
  for (size_t index = 0; index < tokens.size(); ++index) {
    const std::string& token = tokens[index];
    // A password can begin with a dash.
    const bool is_secret_with_dash = is_first_value && token.size() > 2 && !token.starts_with("--") &&
                                     classify_value(option, token) == Argument::Kind::secret;
    Argument argument = is_secret_with_dash
                            ? Argument{"", token}
                            : split_argument(token, index + 1 < tokens.size() ? tokens[index + 1] : "");
    argument.kind = classify_value(argument.name.empty() ? option : argument.name, argument.value);
    // After the first value, only numbers belong to the option, as in "--pin 12 34".
    if (argument.name.empty() && !is_first_value && !is_safe_value(token))
      argument.kind = Argument::Kind::other;
    is_first_value = !argument.name.empty() && argument.value.empty();
    if (is_first_value) option = argument.name;
    if (!is_first_value && (!argument.name.empty() || !is_safe_value(token))) option.clear();
    arguments.push_back(std::move(argument));
  }
  return arguments;
}

}  // namespace hangtrap::analysis

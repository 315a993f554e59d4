#include "analysis/redaction/redactor.hpp"

#include "analysis/redaction/build_options.hpp"
#include "analysis/redaction/public_names.hpp"
#include "analysis/redaction/public_paths.hpp"
#include "analysis/redaction/secrets.hpp"
#include "evidence/placeholders.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

std::vector<Argument> classify_command_line(const CommandLine& command_line) {
  return classify_arguments({command_line.begin() + (command_line.empty() ? 0 : 1), command_line.end()});
}

}  // namespace

Redactor::Redactor(const Identity& identity, const PublicCode& public_code, PrivacyLevel privacy)
    : public_code_(public_code),
      is_strict_(privacy == PrivacyLevel::strict),
      keeps_arguments_(privacy == PrivacyLevel::with_arguments),
      scrubber_(identity, placeholders_) {
  for (const IdentityText& value : identity.private_values) scrubber_.add_private_value(value);
}

void Redactor::register_arguments(const CommandLine& command_line) {
  for (const Argument& argument : classify_command_line(command_line)) {
    if (argument.kind == Argument::Kind::secret) scrubber_.add_secret(argument.value);
    if (argument.kind != Argument::Kind::safe && !keeps_arguments_)
      scrubber_.add_private_value(argument.value);
  }
}

void Redactor::register_arguments(const Campaign& campaign) {
  static const Regex parameter(R"(\{[^{}]+\})");
  for (const Argument& argument : classify_command_line(campaign.command)) {
    const std::string visible_value = argument.kind == Argument::Kind::other  ? mask_secrets(argument.value)
                                      : argument.kind == Argument::Kind::safe ? argument.value
                                                                              : "";
    parameter.replace_all(argument.value, [&](const Regex::Match& found) {
      if (visible_value.find(found.text) == std::string::npos)
        secret_parameters_.emplace(found.text.substr(1, found.text.size() - 2));
      return std::string();
    });
  }
  for (const Configuration& configuration : campaign.configurations) {
    CommandLine command_line;
    for (const ProgramText& word : campaign.command)
      command_line.emplace_back(expand_placeholders(word, configuration.values));
    register_arguments(command_line);
    for (const ConfigurationValue& configuration_value : configuration.values) {
      if (configuration_value.role == ValueRole::other_variable ||
          (configuration_value.role == ValueRole::argument && !keeps_arguments_ &&
           !is_number_or_size(configuration_value.value)))
        scrubber_.add_private_value(configuration_value.value);
    }
  }
}

void Redactor::redact(ProgramText& text) {
  if (text.empty() || public_code_.has_name(text)) return;
  text =
      is_strict_ ? placeholders_.get_placeholder(PlaceholderKind::name, text) : scrubber_.scrub_setting(text);
}

void Redactor::redact(LabelText& text) {
  if (text.empty() || public_code_.has_name(text)) return;
  // The name of a pytest test is a path, a function, and parameters that can be any of the program's data.
  static const Regex pytest_file(R"(^[^\[]*?\.py(::|$))");
  if (const auto file = is_strict_ ? std::nullopt : pytest_file.find_first(text)) {
    const size_t path_size = file->rfind(".py") + 3;
    const size_t parameters_start = std::min(text.find('['), text.size());
    PathText path = text.substr(0, path_size);
    redact(path);
    text = scrubber_.mask_private_values(path) +
           scrubber_.scrub_setting(
               scrubber_.mask_private_values(text.substr(path_size, parameters_start - path_size))) +
           scrubber_.scrub_program_text(text.substr(parameters_start));
    return;
  }
  text = is_strict_ ? placeholders_.get_placeholder(PlaceholderKind::name, text)
                    : scrubber_.scrub_setting(public_code_.is_program_name(text)
                                                  ? std::string(text)
                                                  : scrubber_.mask_private_values(text));
}

void Redactor::redact(StatusText& text) {
  if (!public_code_.has_status(text))
    text = is_strict_ ? placeholders_.get_placeholder(PlaceholderKind::name, text)
                      : scrubber_.scrub_program_text(text);
}

void Redactor::redact(HostText& name) {
  if (!name.empty()) name = placeholders_.get_placeholder(PlaceholderKind::host, name);
}

void Redactor::redact(MessageText& text) {
  if (!text.empty())
    text = is_strict_ ? placeholders_.get_placeholder(PlaceholderKind::text, mask_secrets(text))
                      : scrubber_.scrub_program_text(text);
}

std::string Redactor::redact_directory(const std::string& directory) {
  // The user's own software can be installed below the system's directories too.
  if (!is_strict_ || is_system_directory(directory)) return scrubber_.mask_directory(directory);
  const std::string_view suffix = get_public_suffix(directory);
  return placeholders_.get_placeholder(PlaceholderKind::path,
                                       directory.substr(0, directory.size() - suffix.size())) +
         std::string(suffix);
}

void Redactor::redact(PathText& path) {
  static const Regex non_identifying_path(
      R"(/dev/(kfd|dri/\w+|nvidia[\w-]*|accel/\w+|null|zero|u?random|tty|pts/\d+)|(pipe|socket):\[\d+\]|anon_inode:\[?\w+\]?|runs/\d+-\d{6,}\.[a-z.\d-]+|journal/\d+\.(jsonl|end\.json))");
  if (path.empty() || non_identifying_path.matches_fully(path)) return;
  const bool is_public_module = public_code_.has_module(path);
  const bool is_public = is_public_module || public_code_.has_source(path);
  if (is_strict_ && !is_public) {
    path = placeholders_.get_placeholder(PlaceholderKind::path, path);
    return;
  }
  const size_t slash = path.rfind('/');
  const std::string name =
      is_public ? std::string(os::get_file_name(path)) : scrubber_.scrub_setting(path.substr(slash + 1));
  // The build directories of a public library have no diagnostic value, and are private if the user built it.
  const bool drops_directory = is_public && !is_public_module && (is_strict_ || !path.starts_with('/'));
  path = slash == std::string::npos || drops_directory ? name
                                                       : redact_directory(path.substr(0, slash)) + '/' + name;
}

std::string Redactor::redact_argument(const Argument& argument) {
  const std::string name = scrubber_.scrub_technical_name(scrubber_.mask_private_values(argument.name));
  if (argument.kind == Argument::Kind::safe) return name + argument.value;
  if (argument.kind == Argument::Kind::secret) return scrubber_.count_secret(), name + "<secret>";
  if (!keeps_arguments_) return name + placeholders_.get_placeholder(PlaceholderKind::value, argument.value);
  const std::string word = argument.name + argument.value;
  const bool is_login = argument.kind == Argument::Kind::sensitive &&
                        (argument.name == "-p" || argument.value.find(':') != std::string::npos);
  return is_login ? name + "<secret>" : scrubber_.scrub_program_text(word);
}

void Redactor::redact(CommandLine& command_line) {
  if (command_line.empty()) return;
  // A process can replace its name with any text.
  static const Regex file_name(R"([\w.+{}-]+)");
  PathText program = std::string(command_line[0]);
  if (!file_name.matches_fully(os::get_file_name(program))) {
    program = placeholders_.get_placeholder(PlaceholderKind::value, mask_secrets(program));
  } else if (!public_code_.has_name(program)) {
    redact(program);
  }
  CommandLine redacted{std::string(program)};
  if (is_strict_ && command_line.size() > 1) redacted.emplace_back("<arguments>");
  for (const Argument& argument : is_strict_ ? std::vector<Argument>() : classify_command_line(command_line))
    redacted.emplace_back(redact_argument(argument));
  command_line = std::move(redacted);
}

void Redactor::redact(BlockingCall& call) {
  redact(call.target);
  // A file's name is chosen at run time.
  call.target = scrubber_.mask_private_values(call.target);
}

void Redactor::redact(Setting& setting) {
  static const Regex version_name(R"((?i)version|firmware|bios|revision|^ROCm in |^driver$)");
  const bool is_version = version_name.is_found_in(setting.name) &&
                          setting.value.find_first_not_of("0123456789. ") == std::string::npos;
  if (!is_version) redact(setting.value);
  setting.name = scrubber_.scrub_technical_name(setting.name);
}

std::string Redactor::redact_variable_value(const std::string& name, const std::string& value) {
  static const Regex version(R"(\d{1,2}(\.\d{1,2}){2})");
  const bool is_number = value.find_first_not_of("0123456789.") == std::string::npos;
  if (version.matches_fully(value) || (is_number && name.find("VERSION") != std::string::npos)) return value;
  if (is_known_value(value)) return scrubber_.scrub_setting(value);
  if (!is_strict_ && (value.find('/') == std::string::npos || value.find("://") != std::string::npos ||
                      value.starts_with('-')))
    return scrubber_.scrub_program_text(value);

  if (value.find('/') == std::string::npos) {
    static const Regex item("[^,:]+");
    return item.replace_all(value, [&](const Regex::Match& found) {
      const std::string text(found.text);
      return is_known_value(text) || public_code_.has_module(text)
                 ? scrubber_.scrub_setting(text)
                 : placeholders_.get_placeholder(PlaceholderKind::value, mask_secrets(text));
    });
  }

  // A search path, or a list of libraries.
  std::string redacted;
  for (std::string_view rest = value; !rest.empty(); redacted += rest.empty() ? "" : ":") {
    PathText part = os::take_until(rest, ':');
    if (!is_strict_ && !public_code_.has_module(part)) {
      part = scrubber_.scrub_setting(scrubber_.mask_private_values(
          part.find('/') != std::string::npos ? scrubber_.mask_path(part) : std::string(part)));
    } else if (!is_system_directory(part)) {
      redact(part);
    }
    redacted += part;
  }
  return redacted;
}

std::string Redactor::redact_variable_name(const std::string& name) {
  return is_known_variable(name) ? name
         : is_strict_            ? placeholders_.get_placeholder(PlaceholderKind::variable, name)
                                 : scrubber_.scrub_technical_name(name);
}

void Redactor::redact(Variable& variable) {
  variable = {redact_variable_name(variable.name), redact_variable_value(variable.name, variable.value)};
}

void Redactor::redact(Package& package) {
  // A GPU package is detected by a name prefix, which a private package can share.
  static const Regex vendor_package(
      R"((?i)nvidia[-_].*|cuda[-_](toolkit|runtime|cudart|version|python|bindings)|(py)?torch(vision|audio|[-_]cuda|[-_]cpu|[-_]gpu)?|libtorch|(pytorch[-_])?triton([-_](rocm|xpu))?|cupy.*|jax(lib)?|jax[-_](cuda|rocm)\d*[-_](plugin|pjrt)|tensorflow([-_]rocm)?|numba|pycuda|mpi4py|deepspeed|vllm|rocm([-_](core|sdk.*|smi))?|rccl|pocl.*|intel[-_].*|pyopencl|nccl|cudnn)");
  const bool may_be_private =
      (package.manager == "pip" || package.manager == "conda") && !vendor_package.matches_fully(package.name);
  package.name = is_strict_ && may_be_private
                     ? placeholders_.get_placeholder(PlaceholderKind::name, package.name)
                     : scrubber_.scrub_technical_name(package.name);
  package.version = is_strict_ && may_be_private ? "" : scrubber_.scrub_technical_name(package.version);
}

void Redactor::redact(GpuProcess& gpu_process) {
  if (!gpu_process.name.empty())
    gpu_process.name = placeholders_.get_placeholder(PlaceholderKind::process, gpu_process.name);
}

void Redactor::redact(Module& module) {
  if (is_strict_ && !public_code_.has_module(module.path))
    module = {.path = module.path, .deleted = module.deleted, .architectures = module.architectures};
  redact(module.path);
  module.version = scrubber_.scrub_technical_name(module.version);
}

void Redactor::redact(Frame& frame) {
  if (is_strict_ && !public_code_.has_source(frame.file)) frame.line.reset();
  redact_fields(frame);
}

void Redactor::redact(ThreadLocation& location) {
  if (is_strict_ && !public_code_.has_source(location.file)) location.line.reset();
  redact_fields(location);
}

void Redactor::redact(SourceLocation& location) {
  if (is_strict_ && !public_code_.has_source(location.file)) location.line.reset();
  redact_fields(location);
}

void Redactor::redact(ChaosSite& site) {
  // A context is a hash of the callers, which include the user's code.
  if (is_strict_) site.context.reset();
  if (is_strict_ && !public_code_.has_module(site.module)) site.build_id.clear();
  redact_fields(site);
}

void Redactor::redact(Phase& phase) {
  if (!public_code_.is_scenario()) redact(phase.name);
}

void Redactor::redact(Operand& operand) {
  if (operand.kind != OperandKind::options) return redact_fields(operand);
  // Macros defined with -D are part of a kernel's code.
  operand.text = redact_build_options(operand.text);
}

void Redactor::redact(KnownHang& rule) {
  if (public_code_.has_rule(rule.name)) return;
  is_strict_ ? void(rule = {placeholders_.get_placeholder(PlaceholderKind::name, rule.name)})
             : redact_fields(rule);
}

void Redactor::redact(IdleThreads& idle) {
  if (!public_code_.has_rule(idle.role))
    idle.role = is_strict_ ? placeholders_.get_placeholder(PlaceholderKind::name, idle.role)
                           : scrubber_.scrub_setting(idle.role);
}

void Redactor::redact(ConfigurationValue& configuration_value) {
  if (configuration_value.role == ValueRole::scenario_parameter) return;
  const PresetRule* trial = public_code_.find_trial_rule(configuration_value.name);
  const bool is_variable = configuration_value.name.starts_with("env.");
  const std::string name = configuration_value.name.substr(is_variable ? 4 : 0);
  const bool is_secret_value =
      is_secret(name, configuration_value.value) || secret_parameters_.contains(configuration_value.name) ||
      classify_arguments({"--" + name, configuration_value.value})[1].kind == Argument::Kind::secret;
  const bool is_trial_level =
      trial != nullptr && configuration_value.role == ValueRole::gpu_variable &&
      std::ranges::count(trial->settings, std::string(configuration_value.value)) != 0;
  if (is_trial_level || configuration_value.value.empty() ||
      (is_variable && configuration_value.value == "unset")) {
    // These values come from hangtrap itself.
  } else if (is_secret_value && !is_known_variable(name)) {
    // The secret must not appear in the placeholder map either.
    configuration_value.value = placeholders_.get_placeholder(
        PlaceholderKind::value,
        fmt::format("a secret, {:x}", std::hash<std::string>()(configuration_value.value) % 0x10000));
  } else if (configuration_value.role == ValueRole::gpu_variable && is_variable) {
    configuration_value.value = redact_variable_value(configuration_value.name, configuration_value.value);
  } else if (configuration_value.role == ValueRole::gpu_variable &&
             is_known_value(configuration_value.value)) {
    configuration_value.value = scrubber_.scrub_setting(configuration_value.value);
  } else if (is_strict_ || (is_variable && !is_number_or_size(configuration_value.value))) {
    configuration_value.value =
        placeholders_.get_placeholder(PlaceholderKind::value, configuration_value.value);
  } else {
    configuration_value.value = redact_argument(classify_arguments({configuration_value.value})[0]);
  }

  if (is_variable) {
    configuration_value.name = "env." + (configuration_value.role == ValueRole::other_variable
                                             ? placeholders_.get_placeholder(PlaceholderKind::variable, name)
                                             : redact_variable_name(name));
  } else if (is_strict_ && trial == nullptr &&
             !(public_code_.is_scenario() && configuration_value.role == ValueRole::argument)) {
    configuration_value.name = placeholders_.get_placeholder(PlaceholderKind::name, configuration_value.name);
  } else {
    configuration_value.name = scrubber_.scrub_technical_name(configuration_value.name);
  }
}

void Redactor::redact(RunOption& option) {
  if (!is_number_or_size(option.value) && option.value != "true" && option.value != "false")
    option.value = keeps_arguments_ ? scrubber_.scrub_program_text(option.value)
                                    : placeholders_.get_placeholder(PlaceholderKind::value, option.value);
}

void Redactor::redact(Configuration& configuration) {
  std::vector<ConfigurationValue>& values = configuration.values;
  // A variable outside the allow-list is kept only if it is a factor, and then without its name and value.
  values.erase(std::remove_if(values.begin() + std::ssize(configuration.levels), values.end(),
                              [](const ConfigurationValue& configuration_value) {
                                return configuration_value.role == ValueRole::other_variable;
                              }),
               values.end());
  redact(values);
  redact(configuration.environment);
}

}  // namespace hangtrap::analysis

#pragma once

#include <set>

#include "analysis/redaction/argument_classification.hpp"
#include "analysis/redaction/public_code.hpp"
#include "analysis/redaction/text_scrubber.hpp"
#include "evidence/campaign.hpp"
#include "evidence/gpu_calls.hpp"

namespace hangtrap::analysis {

/// `with_arguments` also keeps argument values. `strict` hides everything of the user's own program.
BOOST_DEFINE_ENUM_CLASS(PrivacyLevel, standard, with_arguments, strict)

/// Removes private data from evidence, field by field, according to the RedactionClass in each string's type.
class Redactor {
 public:
  Redactor(const Identity& identity, const PublicCode& public_code, PrivacyLevel privacy);

  /// Call before any redaction, so that values hidden in a command line are also hidden in free text.
  void register_arguments(const CommandLine& command_line);
  void register_arguments(const Campaign& campaign);

  const PlaceholderMap& get_placeholders() const { return placeholders_; }
  TextScrubber& get_scrubber() { return scrubber_; }

  void redact(SystemText&) {}
  void redact(IdentityText& text) { text.clear(); }
  void redact(FreeText& text) { text.clear(); }
  void redact(SettingText& text) { text = scrubber_.scrub_setting(text); }
  void redact(HostText& name);
  void redact(ProgramText& text);
  void redact(LabelText& text);
  void redact(MessageText& text);
  void redact(StatusText& text);
  void redact(PathText& path);
  void redact(CommandLine& command_line);

  // Records in which one field determines how another is redacted.
  void redact(BlockingCall& call);
  void redact(Setting& setting);
  void redact(ConfigurationValue& configuration_value);
  void redact(RunOption& option);
  void redact(Variable& variable);
  void redact(Package& package);
  void redact(GpuProcess& gpu_process);
  void redact(Module& module);
  void redact(Frame& frame);
  void redact(ThreadLocation& location);
  void redact(SourceLocation& location);
  void redact(ChaosSite& site);
  void redact(Phase& phase);
  void redact(Operand& operand);
  void redact(KnownHang& rule);
  void redact(IdleThreads& idle);
  void redact(Configuration& configuration);

  template <class T>
  void redact(T& value) {
    static_assert(!std::is_convertible_v<T, std::string_view>,
                  "a string in evidence must have a redaction class");
    if constexpr (Optional<T>) {
      if (value) redact(*value);
    } else if constexpr (List<T>) {
      for (auto& item : value) redact(item);
      if constexpr (std::derived_from<typename T::value_type, std::string>) std::erase(value, "");
    } else if constexpr (Record<T>) {
      redact_fields(value);
    }
  }

 private:
  template <Record T>
  void redact_fields(T& record) {
    for_each_field(record, [this](std::string_view, auto& field) { this->redact(field); });
  }

  std::string redact_variable_value(const std::string& name, const std::string& value);
  std::string redact_variable_name(const std::string& name);
  std::string redact_argument(const Argument& argument);
  std::string redact_directory(const std::string& directory);

  const PublicCode& public_code_;
  bool is_strict_;
  bool keeps_arguments_;
  PlaceholderMap placeholders_;
  TextScrubber scrubber_;
  /// Parameters that the command uses in the position of a secret.
  std::set<std::string> secret_parameters_;
};

}  // namespace hangtrap::analysis

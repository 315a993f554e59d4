#include "reports/model/campaign_sources.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "os/text_fields.hpp"

namespace hangtrap::reports {
namespace {

/// Ignores directories, since each machine can have the program at a different path.
std::vector<std::string> get_command_key(const Campaign& campaign) {
  std::vector<std::string> key{campaign.scenario};
  for (const ProgramText& argument : campaign.command) key.emplace_back(os::get_file_name(argument));
  return key;
}

std::vector<std::string> get_matrix_key(const Campaign& campaign) {
  std::vector<std::string> key;
  for (const Configuration& configuration : campaign.configurations) {
    for (size_t index = 0; index < configuration.values.size(); ++index) {
      const ConfigurationValue& configuration_value = configuration.values[index];
      // A variable that is set but not varied can be machine-specific setup, so it is ignored.
      if (index < configuration.levels.size() || !configuration_value.name.starts_with("env."))
        key.push_back(configuration_value.name + '=' + configuration_value.value);
    }
    key.emplace_back();
  }
  return key;
}

}  // namespace

std::vector<CampaignSource> load_campaign_sources(const std::vector<OutputDirectory>& directories) {
  std::vector<CampaignSource> sources;
  std::set<std::filesystem::path> seen_paths;
  for (const OutputDirectory& input_directory : directories) {
    if (input_directory.list_campaign_directories().empty())
      throw std::runtime_error(input_directory.get_path() +
                               " contains a snapshot, but only campaigns can be merged");
    for (const OutputDirectory& directory : input_directory.list_campaign_directories()) {
      if (!seen_paths.insert(std::filesystem::canonical(directory.get_path())).second) continue;
      const std::string path_prefix =
          (directory.get_path() + '/')
              .substr(directories.size() == 1 ? input_directory.get_path().size() + 1 : 0);
      CampaignSource& source =
          sources.emplace_back(CampaignSource{directory, directory.load_campaign(), {}, path_prefix});
      try {
        source.post_run_state = directory.load_post_run_state();
      } catch (const std::exception&) {
        source.has_damaged_post_run_state = true;
      }
      const Campaign& first = sources.front().campaign;
      const char* difference = get_command_key(source.campaign) != get_command_key(first) ? "commands"
                               : get_matrix_key(source.campaign) != get_matrix_key(first) ? "settings"
                                                                                          : nullptr;
      if (difference != nullptr)
        throw std::runtime_error(fmt::format(
            "{} and {} ran different {}, so their runs cannot be merged; use hangtrap compare to view "
            "them side by side",
            sources.front().directory.get_path(), directory.get_path(), difference));
    }
  }
  std::ranges::stable_sort(sources, {}, [](const CampaignSource& source) { return source.campaign.started; });
  return sources;
}

}  // namespace hangtrap::reports

#pragma once

#include "tests/support/fake_sysroot.hpp"

// Launch commands that put a test double below the real loaders. They never reach a real GPU.
namespace hangtrap::test {

inline const std::string plan_directory = BUILD_DIRECTORY "/plans/";

inline StringList make_level_zero_launcher(const StringList& variables = {}) {
  return StringList{"env", "ZE_ENABLE_ALT_DRIVERS=" + doubles_directory + "libze_double.so",
                    "ZE_ENABLE_VALIDATION_LAYER=1", "ZE_ENABLE_PARAMETER_VALIDATION=1"} +
         variables + StringList{hangtrap_program};
}

inline StringList make_kfd_launcher(const StringList& variables) {
  const std::string topology = kfd_path + "/topology";
  return StringList{"env", "LD_PRELOAD=" + doubles_directory + "libkfd_shim.so",
                    "KFD_SHIM_TOPOLOGY=" + std::filesystem::absolute("root" + topology).string()} +
         variables + StringList{hangtrap_program};
}

/// Uses the HSA test double, with two gfx1031 agents.
inline StringList make_hsa_double_launcher(const StringList& variables = {}) {
  for (const char* node : {"1", "2"})
    write_sysroot_file(kfd_path + "/topology/nodes/" + node + "/properties",
                       "simd_count 80\ngfx_target_version 100301\n");
  return make_kfd_launcher(StringList{"LD_LIBRARY_PATH=" + doubles_directory + "hsa"} + variables);
}

/// Uses the real ROCr, with its CPU agent only.
inline StringList make_rocr_launcher(const StringList& variables = {}) {
  namespace fs = std::filesystem;
  fs::create_directories("root" + kfd_path);
  fs::copy(SOURCE_DIRECTORY "/tests/doubles/cpu-topology", "root" + kfd_path + "/topology",
           fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  return make_kfd_launcher(variables);
}

/// Runs a campaign with the output directory "night" and returns its JSON result.
inline json run_test_campaign(const StringList& launcher, const StringList& arguments) {
  std::filesystem::remove_all("night");
  return run_process(launcher + StringList{"run", "--json", "--out", "night"} + get_quick_rules_options() +
                     arguments)
      .parse_json();
}

inline json run_test_campaign(const StringList& arguments) {
  return run_test_campaign({hangtrap_program}, arguments);
}

}  // namespace hangtrap::test

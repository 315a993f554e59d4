#pragma once

#include "evidence/process.hpp"

namespace hangtrap {

struct Machine {
  SettingText os;
  SettingText kernel;
  SystemText architecture;
  SystemText cpu;
  unsigned processor_count = 0;
  uint64_t memory_bytes = 0;
  std::vector<Setting> properties;
};
BOOST_DESCRIBE_STRUCT(Machine, (), (os, kernel, architecture, cpu, processor_count, memory_bytes, properties))
HANGTRAP_STORED_NAME(&Machine::processor_count, "processors")
HANGTRAP_STORED_NAME(&Machine::properties, "facts")

/// Names to redact. Recorded at capture time, so that a bundle created on another host or by another user can
/// still redact them.
struct Identity {
  std::vector<IdentityText> users;
  std::vector<IdentityText> hosts;
  std::vector<IdentityText> home_directories;
  /// Values of environment variables outside the allow-list that occur in text that a bundle includes.
  std::vector<IdentityText> private_values;
};
BOOST_DESCRIBE_STRUCT(Identity, (), (users, hosts, home_directories, private_values))
HANGTRAP_STORED_NAME(&Identity::home_directories, "homes")

inline void merge_identity(Identity& identity, const Identity& other) {
  for (const auto list :
       {&Identity::users, &Identity::hosts, &Identity::home_directories, &Identity::private_values}) {
    for (const IdentityText& name : other.*list) {
      if (std::ranges::count(identity.*list, name) == 0) (identity.*list).push_back(name);
    }
  }
}

}  // namespace hangtrap

#pragma once

#include "evidence/machine.hpp"

namespace hangtrap::capture {

/// Adds the user, host and home directory names of `user` and this machine to `identity`. `environment` can
/// be that of another process.
void collect_identity(Identity& identity, const std::vector<std::string>& environment, uid_t user);

}  // namespace hangtrap::capture

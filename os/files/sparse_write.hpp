#pragma once

#include <cstdint>
#include <string_view>
#include <system_error>

namespace hangtrap::os {

/// Writes `bytes` at `offset`.
std::error_code write_at(int descriptor, uint64_t offset, std::string_view bytes);

/// Like write_at, but skips blocks of zeros, so that range of the file must not have been written before.
/// Trailing zeros do not extend the file.
std::error_code write_sparse(int descriptor, uint64_t offset, std::string_view bytes);

}  // namespace hangtrap::os

#pragma once

#include <string>

namespace hangtrap::reports {

std::string compute_sha256_hex(std::string_view bytes);
std::string compute_sha256_base64(std::string_view bytes);

}  // namespace hangtrap::reports

#include "reports/bundle/sha256.hpp"

#include <fmt/format.h>
#include <nettle/base64.h>
#include <nettle/sha2.h>

#include <array>

namespace hangtrap::reports {
namespace {

std::array<uint8_t, SHA256_DIGEST_SIZE> compute_sha256(std::string_view bytes) {
  sha256_ctx context{};
  std::array<uint8_t, SHA256_DIGEST_SIZE> digest{};
  sha256_init(&context);
  sha256_update(&context, bytes.size(), reinterpret_cast<const uint8_t*>(bytes.data()));
  sha256_digest(&context, digest.size(), digest.data());
  return digest;
}

}  // namespace

std::string compute_sha256_hex(std::string_view bytes) {
  return fmt::format("{:02x}", fmt::join(compute_sha256(bytes), ""));
}

std::string compute_sha256_base64(std::string_view bytes) {
  std::string text(BASE64_ENCODE_RAW_LENGTH(SHA256_DIGEST_SIZE), '\0');
  base64_encode_raw(text.data(), SHA256_DIGEST_SIZE, compute_sha256(bytes).data());
  return text;
}

}  // namespace hangtrap::reports

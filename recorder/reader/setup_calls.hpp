#pragma once

#include "evidence/gpu_calls.hpp"

// Selects the earlier GPU calls of a program that are still relevant.
namespace hangtrap::recorder {

constexpr size_t max_setup_call_count = 20'000;
constexpr size_t max_command_list_length = 2000;

/// Whether to keep kernel settings and command list entries.
enum class SettingCalls { included, excluded };

struct RequiredSetupCalls {
  std::vector<GpuCall> calls;
  /// True if calls were dropped because a limit was exceeded.
  bool is_truncated = false;
};

/// Returns the elements of `calls` that the `recent` calls depend on, or that belong to live objects.
RequiredSetupCalls select_required_setup_calls(std::vector<GpuCall> calls, const std::vector<GpuCall>& recent,
                                               SettingCalls settings);

}  // namespace hangtrap::recorder

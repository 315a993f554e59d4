#pragma once

#include <future>

namespace hangtrap::os {

/// Policy for std::async: runs on a new thread, or in `get` if the thread limit is exhausted (fork storm).
constexpr auto async_or_deferred = std::launch::async | std::launch::deferred;

}  // namespace hangtrap::os

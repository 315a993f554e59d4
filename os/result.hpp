#pragma once

#include <boost/system/result.hpp>
#include <cerrno>
#include <system_error>

namespace hangtrap::os {

/// A value, or the errno that explains its absence.
template <class T>
using Result = boost::system::result<T, std::error_code>;

inline std::error_code get_last_error() {
  return {errno, std::generic_category()};
}

inline bool is_permission_error(std::error_code error) {
  return error == std::errc::permission_denied || error == std::errc::operation_not_permitted;
}

}  // namespace hangtrap::os

#pragma once

#include <cstdint>
#include <string>

namespace hangtrap::capture {

/// Returns the name of an ioctl on a GPU device, or `request` in hexadecimal. `device` is matched first,
/// since drivers share magic letters and numbers. `drm_driver` is the kernel driver of a /dev/dri node.
std::string get_ioctl_name(uint64_t request, std::string_view device, std::string_view drm_driver);

/// Reads the driver name from sysfs without opening `device`. Returns "" if it is not a DRM node.
std::string get_drm_driver(std::string_view device);

}  // namespace hangtrap::capture

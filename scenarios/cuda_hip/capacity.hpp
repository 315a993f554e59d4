#pragma once

#include "../pool.hpp"
#include "api.hpp"

namespace gpu {

inline scenario::Capacity get_capacity(const Api& api, int device) {
  size_t size = 0;
  api.get_memory_size(&size, device);
  return {size, api.is_integrated(device)};
}

}  // namespace gpu

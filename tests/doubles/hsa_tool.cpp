// A tools library that throws when it is loaded without ROCP_HSA_INTERCEPT, as rocprofiler 4.3 did.
#include <cstdlib>
#include <stdexcept>

extern "C" bool OnLoad() {
  if (std::getenv("ROCP_HSA_INTERCEPT") == nullptr)
    throw std::runtime_error("code object tracking needs intercept mode");
  return true;
}

#pragma once

#include "recorder/layers/opencl_tracking.hpp"

namespace hangtrap::probes {

/// Extension functions are in no dispatch table. Makes the lookup functions in `dispatch` return wrappers
/// for those that opencl.def lists, and report any other that enqueues a command.
void intercept_extension_lookups(cl_icd_dispatch& dispatch);

}  // namespace hangtrap::probes

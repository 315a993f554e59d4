#include "evidence/gpu_calls.hpp"

#include "evidence/json_serialization.hpp"

namespace hangtrap {

HANGTRAP_STORED_AS_JSON(Recording)
HANGTRAP_STORED_AS_JSON(CallDigest)
HANGTRAP_STORED_AS_JSON(ReproducerTrial)

}  // namespace hangtrap

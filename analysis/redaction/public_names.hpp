#pragma once

#include <string>
#include <string_view>

// Allow-lists of public names, which reveal nothing about the user.
namespace hangtrap::analysis {

/// Whether a runtime or framework documents a variable of this name.
bool is_known_variable(std::string_view name);

/// Whether `word` is a runtime's status, such as CUDA_ERROR_ILLEGAL_ADDRESS or hipErrorIllegalAddress.
bool is_known_status(std::string_view word);

/// Whether a variable's value consists only of numbers and of words that such variables usually have.
bool is_known_value(std::string_view value);

/// Whether `name` consists of words that are common in option names, as "poolsize" does.
bool is_known_option_name(std::string_view name);

/// A number with an optional unit, or a short list of those: "8", "1e-4", "24g", "128x128" or "0,1".
bool is_number_or_size(std::string_view text);

}  // namespace hangtrap::analysis

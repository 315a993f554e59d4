#pragma once

#include "probes/chaos/calls.hpp"

// Finds the functions that the wrappers call.
namespace hangtrap::probes::chaos {

/// Resolves every function that a library of the global scope defines, so that no wrapper of one enters the
/// dynamic loader later.
void resolve_global_functions();

/// Returns the function that the code at `caller` would call without this probe. Ends the process, as the
/// dynamic loader would, if there is none.
void* resolve_function(Call call, void* caller);

/// Returns the version of a pthread_cond function that programs built before glibc 2.3.2 use.
void* resolve_obsolete_function(Call call);

}  // namespace hangtrap::probes::chaos

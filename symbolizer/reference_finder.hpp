#pragma once

#include "symbolizer/elf/address_space.hpp"
#include "symbolizer/reference_query.hpp"

// Finds the threads that refer to a synchronization object. An object such as a condition variable records no
// owner, and only a thread that knows its address can signal it.
namespace hangtrap::symbolizer {

/// A thread refers to an object if a function on its stack takes the object's address, or if its stack points
/// to the object, to the allocation that contains it, or to a small allocation that points to either. Returns
/// one element for each object. Can block indefinitely on the process's memory or files.
std::vector<ObjectReferences> find_references(AddressSpace& space, const ReferenceQuery& query);

}  // namespace hangtrap::symbolizer

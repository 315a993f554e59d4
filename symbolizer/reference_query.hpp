#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The input and the result of a search for the threads that refer to synchronization objects.
namespace hangtrap::symbolizer {

/// The limit for LockWait::referring_threads. In a thread pool, every worker refers to the objects of all
/// others.
inline constexpr size_t max_referring_thread_count = 64;

struct ReferenceQuery {
  struct Object {
    /// The address that is passed to the object's functions. It differs between versions of a library.
    std::vector<uint64_t> possible_addresses;
  };
  struct Thread {
    uint64_t stack_pointer = 0;
    /// An address within each function on the stack.
    std::vector<uint64_t> code_addresses;
  };
  std::vector<Object> objects;
  std::vector<Thread> threads;
};

struct ObjectReferences {
  /// Empty unless the object is, or is part of, a variable with a symbol.
  std::string variable_name;
  /// Indexes into ReferenceQuery::threads, in ascending order.
  std::vector<size_t> threads;
};

}  // namespace hangtrap::symbolizer

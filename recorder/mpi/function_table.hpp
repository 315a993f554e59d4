#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

// The intercepted MPI functions. In functions.def, each character describes one argument:
//
//   c  communicator            n t p g  count, data type, peer or root, tag
//   o  communicator pointer    N T P G  the same for an exchange's receive, or for the root of a gather
//   r  new request             R  new persistent request      q  array of requests      h  request by value
//   f  completion flag         i  index of the completed request      k I  number and indexes of several
//   .  not read
namespace hangtrap::mpi {

enum class CallKind : uint8_t {
  send,
  receive,
  exchange,
  probe,  ///< waits for a message, but does not consume it
  collective,
  gather,     ///< a collective whose root has its count and data type in other arguments
  duplicate,  ///< a collective that creates a communicator with the same members
  connect,    ///< creates a communicator, but is not a collective of one parent
  free_communicator,
  wait,
  test_some,
  request_status,
  start,
  cancel,
  free_request,
  other
};

constexpr size_t max_argument_count = 12;
/// The index of an argument that a function does not have.
constexpr uint8_t no_argument = max_argument_count;

constexpr uint8_t find_argument(std::string_view arguments, std::string_view letters) {
  const size_t index = arguments.find_first_of(letters);
  return index == std::string_view::npos ? no_argument : static_cast<uint8_t>(index);
}

/// The argument indexes that describe one message.
struct MessageArguments {
  uint8_t count, data_type, peer, tag;
};

struct Function {
  constexpr Function(std::string_view name, CallKind call_kind, std::string_view arguments)
      : profiling_name(name.data()),
        kind(call_kind),
        has_large_counts(name.ends_with("_c")),
        is_persistent(find_argument(arguments, "R") != no_argument),
        first{find_argument(arguments, "n"), find_argument(arguments, "t"), find_argument(arguments, "p"),
              find_argument(arguments, "g")},
        second{find_argument(arguments, "N"), find_argument(arguments, "T"), find_argument(arguments, "P"),
               find_argument(arguments, "G")},
        communicator(find_argument(arguments, "c")),
        communicator_pointer(find_argument(arguments, "o")),
        request(find_argument(arguments, "rRqh")),
        flag(find_argument(arguments, "f")),
        completed_count(find_argument(arguments, "k")),
        completed_indexes(find_argument(arguments, "iI")) {}

  constexpr const char* get_name() const { return profiling_name + 1; }

  const char* profiling_name;
  CallKind kind;
  bool has_large_counts;
  bool is_persistent;
  MessageArguments first, second;
  uint8_t communicator, communicator_pointer, request, flag, completed_count, completed_indexes;
};

enum class FunctionId : uint16_t {
#define MPI_FUNCTION(name, kind, arguments) name,
#include "recorder/mpi/functions.def"
#undef MPI_FUNCTION
};

inline constexpr Function functions[] = {
#define MPI_FUNCTION(name, kind, arguments) {"PMPI_" #name, CallKind::kind, arguments},
#include "recorder/mpi/functions.def"
#undef MPI_FUNCTION
};
constexpr size_t function_count = std::size(functions);

}  // namespace hangtrap::mpi

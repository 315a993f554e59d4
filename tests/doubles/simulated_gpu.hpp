#pragma once

// Two simulated GPUs, shared by the doubles of libcuda and libamdhip64. Device memory is host memory, and
// each stream has a worker thread. A function that rejects its arguments throws a Status.
//
// A kernel's name selects its behaviour:
//   *endless*     never completes
//   *slow*        takes 10 ms
//   add_offset_N  writes 3 * i + N to element i of its first argument
//
// DOUBLE_FAULT selects a fault:
//   absent        initialization finds no device
//   start         initialization fails
//   occupied      device 0 has no memory left for its primary context
//   spin          loading a module spins; see should_spin()
//   wedge         see count_large_allocation()
//   corrupt       device-to-host copies invert their last byte
//   lost-event    a stream that waits for another stream's event never continues

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace simulated_gpu {

/// CUDA and HIP use the same numbers.
enum Status : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  no_device = 100,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  invalid_handle = 400,
  illegal_state = 401,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  already_registered = 712,
  not_registered = 713,
  capture_unsupported = 900,
  capture_invalidated = 901,
  captured_event = 907,
  unknown_error = 999,
};

inline void require(bool condition, Status error = invalid_value) {
  if (!condition) throw Status{error};
}

/// Returns the status that `body` throws, or success.
template <class Body>
int catch_status(Body body) {
  try {
    body();
    return success;
  } catch (const Status& status) {
    return status;
  }
}

template <class Destination, class Value>
void store_result(Destination* destination, Value value) {
  require(destination != nullptr);
  *destination = value;
}

struct Context;
struct Stream;
struct Event;
struct Module;
struct Function;
struct Graph;

struct Dimensions {
  unsigned x, y, z;
};

constexpr int device_count = 2;
constexpr size_t memory_size = size_t{1} << 30;

/// As in the real libraries, the child of an initialized process cannot initialize.
void initialize(unsigned flags);
void require_initialized();
int check_device(int device);
void copy_device_name(char* name, int size, int device);

Context* create_context(int device);
void destroy_context(Context* context);
Context* get_primary_context(int device);
Context* retain_primary_context(int device);
void release_primary_context(int device);
/// Returns the top of the calling thread's context stack, or null.
Context* find_current_context();
Context* get_current_context();
void set_current_context(Context* context);
void push_context(Context* context);
Context* pop_context();
int get_device(Context* context);
void synchronize_context(Context* context);

void* allocate_device_memory(size_t size);
void* allocate_host_memory(size_t size);
void free_memory(void* address);
void register_host_memory(void* address, size_t size);
void unregister_host_memory(void* address);
size_t get_free_memory_size();
/// Returns `address`. The range must lie within one allocation or registration.
void* check_range(const void* address, size_t size);

/// `image` is an ELF file, or text with PTX `.entry` directives.
Module* load_module(const void* image);
Module* load_module_file(const char* path);
void unload_module(Module* module);
/// CUDA has two kinds of launch handle: a library's CUkernel and a module's CUfunction.
enum class HandleKind { function, kernel };
Function* get_function(Module* module, const char* name, HandleKind kind = HandleKind::function);
Function* create_function(const std::string& name);
const char* get_function_name(Function* function, HandleKind kind = HandleKind::function);

Stream* create_stream(unsigned flags);
void destroy_stream(Stream* stream);
/// Validates `handle`, and maps the handles 0 (default), 1 (legacy) and 2 (per thread) to streams of the
/// current context. The functions below take its result.
Stream* resolve_stream(Stream* handle, bool is_default_per_thread);
Context* get_stream_context(Stream* stream);
unsigned get_stream_flags(Stream* stream);
void query_stream(Stream* stream);
void synchronize_stream(Stream* stream);

enum class Direction { host_to_device, device_to_host, device_to_device, inferred };
void enqueue_work(Stream* stream, std::function<void()> work);
void enqueue_copy(Stream* stream, void* destination, const void* source, size_t size, Direction direction);
void enqueue_fill(Stream* stream, void* destination, uint32_t value, size_t element_size, size_t count);
void enqueue_write(Stream* stream, void* address, uint32_t value);
void enqueue_kernel(Stream* stream, Function* function, Dimensions grid, Dimensions block, void** arguments);
void enqueue_host_function(Stream* stream, void (*function)(void*), void* argument);
void copy_and_wait(Stream* stream, void* destination, const void* source, size_t size, Direction direction);

Event* create_event();
void destroy_event(Event* event);
void record_event(Event* event, Stream* stream);
void enqueue_event_wait(Stream* stream, Event* event);
void query_event(Event* event);
void synchronize_event(Event* event);

void begin_capture(Stream* stream);
Graph* end_capture(Stream* stream);
/// Returns 0 (not capturing), 1 (capturing) or 2 (invalidated).
int get_capture_status(Stream* stream);
Graph* instantiate_graph(Graph* graph);
void destroy_graph(Graph* graph);
void enqueue_graph(Stream* stream, Graph* graph);

}  // namespace simulated_gpu

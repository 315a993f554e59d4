#include "simulated_gpu.hpp"

#include <elf.h>
#include <sys/mman.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "faults.hpp"

namespace simulated_gpu {

/// Reached once `stream` has completed `command_count` commands.
struct Marker {
  Stream* stream = nullptr;
  uint64_t command_count = 0;
};

struct Command {
  std::vector<Marker> dependencies;
  std::function<void()> work;
};

struct Context {
  int device;
  int reference_count = 0;
  Stream* legacy_stream = nullptr;
  std::vector<Stream*> streams;
};

struct Stream {
  Context* context;
  /// Whether it synchronizes implicitly with the legacy default stream.
  bool is_blocking;
  std::deque<Command> commands;
  uint64_t submitted_count = 0;
  std::atomic<uint64_t> completed_count = 0;
  bool has_worker = false;
  Graph* capture = nullptr;
};

struct Event {
  Marker marker;
  Graph* capture = nullptr;
};

struct Function {
  std::string name;
  HandleKind kind;
};

struct Module {
  std::map<std::pair<std::string, HandleKind>, Function*> functions;
};

struct Graph {
  std::vector<std::function<void()>> nodes;
  bool is_invalidated = false;
};

namespace {

struct Allocation {
  size_t size;
  /// -1 for host memory.
  int device;
  bool is_registered = false;
};

// Objects are never deleted, because detached workers use them until the process ends.
struct State {
  std::recursive_mutex mutex;
  std::condition_variable_any changed;
  std::map<const char*, Allocation> allocations;
  Context* primary_contexts[device_count] = {};
};
State& state = *new State;
std::atomic<bool> is_initialized;
std::atomic<bool> is_forked_child;
thread_local std::vector<Context*> context_stack;

using Lock = std::unique_lock<std::recursive_mutex>;

template <class Object>
std::set<Object*>& get_live_objects() {
  static auto& objects = *new std::set<Object*>;
  return objects;
}

template <class Object>
Object* add_object(Object* object) {
  const Lock lock(state.mutex);
  get_live_objects<Object>().insert(object);
  return object;
}

template <class Object>
Object& check_handle(Object* object, Status error = invalid_handle) {
  const Lock lock(state.mutex);
  require(get_live_objects<Object>().contains(object), error);
  return *object;
}

template <class Object>
void remove_object(Object* object, Status error = invalid_handle) {
  const Lock lock(state.mutex);
  require(get_live_objects<Object>().erase(object) == 1, error);
}

Stream* add_stream(Context* context, bool is_blocking) {
  const Lock lock(state.mutex);
  return context->streams.emplace_back(add_object(new Stream{context, is_blocking}));
}

bool is_reached(const Marker& marker) {
  return marker.stream == nullptr || marker.stream->completed_count >= marker.command_count;
}

[[gnu::noinline]] void spin_until_reached(const Marker& marker) {
  while (!is_reached(marker)) ::sched_yield();
}

[[noreturn, gnu::noinline]] void spin_in_module_loader() {
  for (;;) ::sched_yield();
}

[[noreturn]] void sleep_forever() {
  for (;;) ::pause();
}

/// Returns the end of the submitted commands. Waiting for a capturing stream invalidates the capture.
Marker get_end_marker(Stream* stream) {
  const Lock lock(state.mutex);
  if (stream->capture != nullptr) stream->capture->is_invalidated = true;
  require(stream->capture == nullptr, capture_unsupported);
  return {stream, stream->submitted_count};
}

/// Returns once `stream` has been idle for a second.
void execute_commands(Stream* stream) {
  Lock lock(state.mutex);
  while (state.changed.wait_for(lock, std::chrono::seconds(1), [&] { return !stream->commands.empty(); })) {
    const Command command = std::move(stream->commands.front());
    stream->commands.pop_front();
    for (const Marker& marker : command.dependencies)
      state.changed.wait(lock, [&] { return is_reached(marker); });
    lock.unlock();
    if (command.work) command.work();
    lock.lock();
    ++stream->completed_count;
    state.changed.notify_all();
  }
  stream->has_worker = false;
}

void submit_command(Stream* stream, Command command) {
  const Lock lock(state.mutex);
  if (stream->capture != nullptr) {
    require(!stream->capture->is_invalidated, capture_invalidated);
    if (command.work) stream->capture->nodes.push_back(std::move(command.work));
    return;
  }
  const Stream* legacy_stream = stream->context->legacy_stream;
  for (Stream* other : stream->context->streams) {
    if (other != stream && other->is_blocking && stream->is_blocking &&
        (other == legacy_stream || stream == legacy_stream))
      command.dependencies.push_back({other, other->submitted_count});
  }
  stream->commands.push_back(std::move(command));
  ++stream->submitted_count;
  if (!std::exchange(stream->has_worker, true)) std::thread(execute_commands, stream).detach();
  state.changed.notify_all();
}

void* map_memory(size_t size, int device) {
  require(size != 0);
  void* address =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(address != MAP_FAILED, out_of_memory);
  const Lock lock(state.mutex);
  state.allocations[static_cast<char*>(address)] = {size, device};
  return address;
}

bool is_mapped_range(const void* address, size_t size) {
  const Lock lock(state.mutex);
  auto allocation = state.allocations.upper_bound(static_cast<const char*>(address));
  if (allocation == state.allocations.begin()) return false;
  --allocation;
  const auto offset = static_cast<size_t>(static_cast<const char*>(address) - allocation->first);
  return offset < allocation->second.size && size <= allocation->second.size - offset;
}

std::vector<std::string> list_elf_functions(const char* image) {
  std::vector<std::string> names;
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
  const auto* sections = reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff);
  for (const Elf64_Shdr* section = sections; section != sections + header.e_shnum; ++section) {
    if (section->sh_type != SHT_SYMTAB && section->sh_type != SHT_DYNSYM) continue;
    const auto* symbols = reinterpret_cast<const Elf64_Sym*>(image + section->sh_offset);
    for (size_t index = 0; index < section->sh_size / sizeof *symbols; ++index) {
      if (ELF64_ST_TYPE(symbols[index].st_info) == STT_FUNC)
        names.emplace_back(image + sections[section->sh_link].sh_offset + symbols[index].st_name);
    }
  }
  return names;
}

std::vector<std::string> list_ptx_entries(const char* text) {
  std::vector<std::string> names;
  std::istringstream tokens(text);
  for (std::string token; tokens >> token;) {
    if (token == ".entry" && tokens >> token) names.push_back(token.substr(0, token.find('(')));
  }
  return names;
}

Marker get_event_marker(Event* event) {
  const Lock lock(state.mutex);
  require(check_handle(event).capture == nullptr, captured_event);
  return event->marker;
}

}  // namespace

void initialize(unsigned flags) {
  require(flags == 0);
  require(!is_forked_child, not_initialized);
  require(!doubles::has_fault("absent"), no_device);
  require(!doubles::has_fault("start"), unknown_error);
  if (!is_initialized.exchange(true)) ::pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
}

void require_initialized() {
  require(is_initialized && !is_forked_child, not_initialized);
}

int check_device(int device) {
  require(device >= 0 && device < device_count, invalid_device);
  return device;
}

void copy_device_name(char* name, int size, int device) {
  require(name != nullptr && size > 0);
  std::snprintf(name, static_cast<size_t>(size), "Simulated GPU %d", check_device(device));
}

Context* create_context(int device) {
  Context* context = add_object(new Context{check_device(device)});
  context->legacy_stream = add_stream(context, true);
  return context;
}

void destroy_context(Context* context) {
  remove_object(context, invalid_context);
  if (find_current_context() == context) context_stack.pop_back();
}

Context* get_primary_context(int device) {
  const Lock lock(state.mutex);
  Context*& context = state.primary_contexts[check_device(device)];
  return context != nullptr ? context : context = create_context(device);
}

Context* retain_primary_context(int device) {
  require(device != 0 || !doubles::has_fault("occupied"), out_of_memory);
  const Lock lock(state.mutex);
  Context* context = add_object(get_primary_context(device));
  ++context->reference_count;
  return context;
}

void release_primary_context(int device) {
  const Lock lock(state.mutex);
  Context* context = get_primary_context(device);
  require(context->reference_count > 0, invalid_context);
  if (--context->reference_count == 0) remove_object(context);
}

Context* find_current_context() {
  return context_stack.empty() ? nullptr : context_stack.back();
}

Context* get_current_context() {
  return &check_handle(find_current_context(), invalid_context);
}

void set_current_context(Context* context) {
  if (context != nullptr) check_handle(context, invalid_context);
  if (!context_stack.empty()) context_stack.pop_back();
  if (context != nullptr) context_stack.push_back(context);
}

void push_context(Context* context) {
  context_stack.push_back(&check_handle(context, invalid_context));
}

Context* pop_context() {
  Context* context = find_current_context();
  require(context != nullptr, invalid_context);
  context_stack.pop_back();
  return context;
}

int get_device(Context* context) {
  return check_handle(context, invalid_context).device;
}

void synchronize_context(Context* context) {
  Lock lock(state.mutex);
  std::vector<Marker> markers;
  for (Stream* stream : check_handle(context, invalid_context).streams)
    markers.push_back(get_end_marker(stream));
  lock.unlock();
  for (const Marker& marker : markers) spin_until_reached(marker);
}

void* allocate_device_memory(size_t size) {
  require(size <= get_free_memory_size(), out_of_memory);
  doubles::block_if_gpu_unresponsive();
  if (size >= memory_size / 16) doubles::count_large_allocation();
  return map_memory(size, get_current_context()->device);
}

void* allocate_host_memory(size_t size) {
  get_current_context();
  return map_memory(size, -1);
}

void free_memory(void* address) {
  if (address == nullptr) return;
  synchronize_context(get_current_context());
  const Lock lock(state.mutex);
  const auto allocation = state.allocations.find(static_cast<char*>(address));
  require(allocation != state.allocations.end() && !allocation->second.is_registered);
  ::munmap(address, allocation->second.size);
  state.allocations.erase(allocation);
}

void register_host_memory(void* address, size_t size) {
  get_current_context();
  require(address != nullptr && size != 0);
  const Lock lock(state.mutex);
  require(!is_mapped_range(address, 1), already_registered);
  state.allocations[static_cast<char*>(address)] = {size, -1, true};
}

void unregister_host_memory(void* address) {
  const Lock lock(state.mutex);
  const auto allocation = state.allocations.find(static_cast<char*>(address));
  require(allocation != state.allocations.end() && allocation->second.is_registered, not_registered);
  state.allocations.erase(allocation);
}

size_t get_free_memory_size() {
  const Lock lock(state.mutex);
  const int device = get_current_context()->device;
  size_t size = memory_size;
  for (const auto& [address, allocation] : state.allocations)
    size -= allocation.device == device ? allocation.size : 0;
  return size;
}

void* check_range(const void* address, size_t size) {
  require(is_mapped_range(address, size));
  return const_cast<void*>(address);
}

Module* load_module(const void* image) {
  require(image != nullptr);
  if (const Context* context = find_current_context();
      context != nullptr && doubles::should_spin(static_cast<size_t>(context->device)))
    spin_in_module_loader();
  const auto* bytes = static_cast<const char*>(image);
  const std::vector<std::string> names =
      std::strncmp(bytes, ELFMAG, SELFMAG) == 0 ? list_elf_functions(bytes) : list_ptx_entries(bytes);
  require(!names.empty(), invalid_image);
  auto* module = new Module;
  for (const std::string& name : names) {
    for (const HandleKind kind : {HandleKind::function, HandleKind::kernel}) {
      if (Function*& function = module->functions[{name, kind}]; function == nullptr)
        function = add_object(new Function{name, kind});
    }
  }
  return add_object(module);
}

Module* load_module_file(const char* path) {
  require(path != nullptr);
  std::ostringstream image;
  image << std::ifstream(path).rdbuf();
  return load_module(image.str().c_str());
}

void unload_module(Module* module) {
  remove_object(module);
  for (const auto& [key, function] : module->functions) remove_object(function);
}

Function* get_function(Module* module, const char* name, HandleKind kind) {
  require(name != nullptr);
  require(check_handle(module).functions.contains({name, kind}), not_found);
  return module->functions.at({name, kind});
}

Function* create_function(const std::string& name) {
  return add_object(new Function{name, HandleKind::function});
}

const char* get_function_name(Function* function, HandleKind kind) {
  require(check_handle(function).kind == kind, invalid_handle);
  return function->name.c_str();
}

Stream* create_stream(unsigned flags) {
  require(flags <= 1);
  return add_stream(get_current_context(), flags == 0);
}

void destroy_stream(Stream* stream) {
  remove_object(stream);
}

Stream* resolve_stream(Stream* handle, bool is_default_per_thread) {
  const auto number = reinterpret_cast<uintptr_t>(handle);
  if (number > 2) return &check_handle(handle);
  Context* context = get_current_context();
  if (number == 1 || (number == 0 && !is_default_per_thread)) return context->legacy_stream;
  thread_local std::map<Context*, Stream*> per_thread_streams;
  Stream*& stream = per_thread_streams[context];
  return stream != nullptr ? stream : stream = add_stream(context, true);
}

Context* get_stream_context(Stream* stream) {
  return stream->context;
}

unsigned get_stream_flags(Stream* stream) {
  return stream->is_blocking ? 0 : 1;
}

void query_stream(Stream* stream) {
  require(is_reached(get_end_marker(stream)), not_ready);
}

void synchronize_stream(Stream* stream) {
  // The legacy stream also waits for the blocking streams.
  if (stream == stream->context->legacy_stream) submit_command(stream, {});
  spin_until_reached(get_end_marker(stream));
}

void enqueue_work(Stream* stream, std::function<void()> work) {
  submit_command(stream, {{}, std::move(work)});
}

void enqueue_copy(Stream* stream, void* destination, const void* source, size_t size, Direction direction) {
  if (size == 0) return;
  require(destination != nullptr && source != nullptr);
  if (direction == Direction::host_to_device || direction == Direction::device_to_device)
    check_range(destination, size);
  if (direction == Direction::device_to_host || direction == Direction::device_to_device)
    check_range(source, size);
  if (!is_mapped_range(source, size)) {
    // Pageable memory is staged before the call returns.
    enqueue_work(stream, [=, staged = std::string(static_cast<const char*>(source), size)] {
      std::memcpy(destination, staged.data(), size);
    });
    return;
  }
  const bool is_corrupted = direction == Direction::device_to_host && doubles::has_fault("corrupt");
  enqueue_work(stream, [=] {
    std::memmove(destination, source, size);
    if (is_corrupted) static_cast<unsigned char*>(destination)[size - 1] ^= 0xff;
  });
}

void copy_and_wait(Stream* stream, void* destination, const void* source, size_t size, Direction direction) {
  enqueue_copy(stream, destination, source, size, direction);
  spin_until_reached(get_end_marker(stream));
}

void enqueue_fill(Stream* stream, void* destination, uint32_t value, size_t element_size, size_t count) {
  require(reinterpret_cast<uintptr_t>(destination) % element_size == 0);
  auto* bytes = static_cast<char*>(check_range(destination, element_size * count));
  enqueue_work(stream, [=] {
    for (size_t index = 0; index < count; ++index)
      std::memcpy(bytes + index * element_size, &value, element_size);
  });
}

void enqueue_write(Stream* stream, void* address, uint32_t value) {
  require(reinterpret_cast<uintptr_t>(address) % sizeof value == 0);
  auto* word = static_cast<uint32_t*>(check_range(address, sizeof value));
  enqueue_work(stream, [=] { __atomic_store_n(word, value, __ATOMIC_RELEASE); });
}

void enqueue_kernel(Stream* stream, Function* function, Dimensions grid, Dimensions block, void** arguments) {
  const std::string& name = check_handle(function).name;
  const size_t block_size = size_t{block.x} * block.y * block.z;
  const size_t thread_count = block_size * grid.x * grid.y * grid.z;
  require(thread_count != 0 && block_size <= 1024);
  constexpr std::string_view offset_prefix = "add_offset_";
  if (name.find("endless") != std::string::npos) {
    enqueue_work(stream, sleep_forever);
  } else if (name.find("slow") != std::string::npos) {
    enqueue_work(stream, [] { std::this_thread::sleep_for(std::chrono::milliseconds(10)); });
  } else if (name.starts_with(offset_prefix)) {
    require(arguments != nullptr);
    uint32_t* results = *static_cast<uint32_t**>(arguments[0]);
    require(is_mapped_range(results, thread_count * sizeof *results), illegal_address);
    const size_t offset = std::strtoul(name.c_str() + offset_prefix.size(), nullptr, 10);
    enqueue_work(stream, [=] {
      for (size_t index = 0; index < thread_count; ++index)
        results[index] = static_cast<uint32_t>(3 * index + offset);
    });
  } else {
    enqueue_work(stream, [] {});
  }
}

void enqueue_host_function(Stream* stream, void (*function)(void*), void* argument) {
  require(function != nullptr);
  enqueue_work(stream, [=] { function(argument); });
}

Event* create_event() {
  get_current_context();
  return add_object(new Event);
}

void destroy_event(Event* event) {
  remove_object(event);
}

void record_event(Event* event, Stream* stream) {
  const Lock lock(state.mutex);
  check_handle(event);
  submit_command(stream, {});
  *event = {{stream, stream->submitted_count}, stream->capture};
}

void enqueue_event_wait(Stream* stream, Event* event) {
  const Lock lock(state.mutex);
  if (check_handle(event).capture != nullptr) {
    stream->capture = event->capture;
  } else if (doubles::has_fault("lost-event") && event->marker.stream != stream) {
    enqueue_work(stream, sleep_forever);
  } else {
    submit_command(stream, {{event->marker}, {}});
  }
}

void query_event(Event* event) {
  require(is_reached(get_event_marker(event)), not_ready);
}

void synchronize_event(Event* event) {
  spin_until_reached(get_event_marker(event));
}

void begin_capture(Stream* stream) {
  const Lock lock(state.mutex);
  require(stream != stream->context->legacy_stream, capture_unsupported);
  require(stream->capture == nullptr, illegal_state);
  stream->capture = new Graph;
}

Graph* end_capture(Stream* stream) {
  const Lock lock(state.mutex);
  Graph* graph = stream->capture;
  require(graph != nullptr, illegal_state);
  for (Stream* other : get_live_objects<Stream>()) {
    if (other->capture == graph) other->capture = nullptr;
  }
  for (Event* event : get_live_objects<Event>()) {
    if (event->capture == graph) *event = {};
  }
  require(!graph->is_invalidated, capture_invalidated);
  return add_object(graph);
}

int get_capture_status(Stream* stream) {
  const Lock lock(state.mutex);
  if (stream->capture == nullptr) return 0;
  return stream->capture->is_invalidated ? 2 : 1;
}

Graph* instantiate_graph(Graph* graph) {
  return add_object(new Graph(check_handle(graph, invalid_value)));
}

void destroy_graph(Graph* graph) {
  remove_object(graph, invalid_value);
}

void enqueue_graph(Stream* stream, Graph* graph) {
  check_handle(graph, invalid_value);
  enqueue_work(stream, [graph] {
    for (const auto& node : graph->nodes) node();
  });
}

}  // namespace simulated_gpu

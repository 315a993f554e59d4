// The recorder's entry points in a CUDA or HIP program: the exported functions, for a program that links the
// library, and the wrappers that dlsym and cuGetProcAddress return, which is how cudart finds the driver.
#include "recorder/layers/call_recorder.hpp"
#include "recorder/layers/chaos_wrappers.hpp"
#include "recorder/layers/stream_runtime.hpp"
#include "recorder/layers/stream_tracking.hpp"
#include "recorder/layers/symbol_lookup.hpp"

// Every parameter of these APIs is passed like an integer, so all wrappers can have one signature. A wrapper
// reads and forwards only as many as its function has.
#define WORD_PARAMETERS                                                                                   \
  uint64_t w0, uint64_t w1, uint64_t w2, uint64_t w3, uint64_t w4, uint64_t w5, uint64_t w6, uint64_t w7, \
      uint64_t w8, uint64_t w9, uint64_t w10, uint64_t w11, uint64_t w12, uint64_t w13
#define WORD_ARGUMENTS w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12, w13
/// Forces the search in `row` to happen at compile time.
#define PARAMETER_INDEX(key) std::integral_constant<size_t, row.parameters.find_index(key)>::value

namespace hangtrap::probes {
namespace {

constexpr int not_found_status = 500;
/// The version of cuda.h that cuda.def covers.
constexpr int known_cuda_version = 13020;

/// Calls that the library or another interposer makes during a call are not the program's.
__thread bool is_in_stream_call __attribute__((tls_model("initial-exec"))) = false;

/// CUlaunchConfig, which HIP's configurations match.
struct LaunchConfiguration {
  struct Attribute {
    uint32_t id;
    alignas(8) int32_t value;
    char remainder[60];
  };

  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_size;
  uint64_t stream;
  const Attribute* attributes;
  uint32_t attribute_count;
};

bool is_dependent_launch(const LaunchConfiguration& configuration) {
  constexpr uint32_t programmatic_stream_serialization = 6;
  return configuration.attributes != nullptr &&
         std::any_of(configuration.attributes, configuration.attributes + configuration.attribute_count,
                     [](const LaunchConfiguration::Attribute& attribute) {
                       return attribute.id == programmatic_stream_serialization && attribute.value != 0;
                     });
}

template <CallId call>
class StreamCallWrapper {
  static constexpr const CallRow& row = get_call_row(call);
  static constexpr size_t count = row.parameters.count;
  static constexpr QueueEffect effect = row.parameters.effect;
  static constexpr size_t context_index = row.parameters.find_index(ParameterForm::current_context);
  static constexpr bool has_configuration = call == CallId::cuLaunchKernelEx ||
                                            call == CallId::hipLaunchKernelExC ||
                                            call == CallId::hipDrvLaunchKernelEx;
  static constexpr bool needs_context =
      context_index != count || submits_command(effect) || effect == QueueEffect::wait_queue ||
      effect == QueueEffect::wait_context || effect == QueueEffect::record_event ||
      effect == QueueEffect::destroy_queue || effect == QueueEffect::destroy_context;

 public:
  static constexpr size_t word_count = has_configuration ? 4 : context_index;
  using Words = std::array<uint64_t, word_count>;

  [[gnu::always_inline]] static Words take_words(auto... arguments) {
    const uint64_t all_words[] = {arguments...};
    return [&]<size_t... index>(std::index_sequence<index...>) {
      return Words{all_words[index]...};
    }
    (std::make_index_sequence<word_count>{});
  }

  [[gnu::noinline]] static int record_call(void* function, uint64_t default_stream, const Words& words) {
    if (function == nullptr) return not_found_status;
    if (is_in_stream_call || (has_configuration && words.front() == 0)) [[unlikely]]
      return forward_call(function, words, std::make_index_sequence<word_count>{});
    is_in_stream_call = true;
    const uint64_t context = needs_context ? get_current_context(row.api) : 0;
    const Values values = extract_values(words, context, default_stream, std::make_index_sequence<count>{});
    ActiveCall active_call;
    [&]<size_t... index>(std::index_sequence<index...>) {
      CallRecorder<call>::record_start(active_call, values[index]...);
    }
    (std::make_index_sequence<count>{});
    int status = 0;
    if constexpr (effect == QueueEffect::none) {
      status = forward_call(function, words, std::make_index_sequence<word_count>{});
    } else {
      StreamCall description = describe_call(words, values, context, default_stream);
      description.start_ticks = active_call.start;
      StreamCallTracker tracker(description);
      status = forward_call(function, words, std::make_index_sequence<word_count>{});
      tracker.handle_status(status);
    }
    CallRecorder<call>::record_end(active_call, status, 0);
    is_in_stream_call = false;
    return status;
  }

 private:
  /// The values of the row's parameters, followed by 0 for any that it lacks.
  using Values = std::array<uint64_t, count + 1>;

  template <size_t... index>
  [[gnu::always_inline]] static int forward_call(void* function, const Words& words,
                                                 std::index_sequence<index...>) {
    return reinterpret_cast<int (*)(decltype(uint64_t{index})...)>(function)(words[index]...);
  }

  template <size_t... index>
  [[gnu::always_inline]] static Values extract_values(const Words& words, uint64_t context,
                                                      uint64_t default_stream,
                                                      std::index_sequence<index...>) {
    // Zeroing or copying the array as a whole would compile to `rep stos` and a call to memcpy.
    Values values;  // NOLINT(*-member-init)
    if constexpr (has_configuration) {
      const auto& [grid, block, shared_size, stream, attributes, attribute_count] =
          *to_pointer<LaunchConfiguration>(words[0]);
      const uint64_t fields[] = {words[1], grid[0],     grid[1], grid[2],         block[0], block[1],
                                 block[2], shared_size, stream,  attribute_count, 0};
      values = {fields[index]..., 0};
    } else {
      values = {(index < word_count ? words[index] : 0)..., 0};
    }
    // The upper half of a 32-bit argument is undefined.
    ((values[index] &= std::bool_constant<row.parameters.list[index].form == ParameterForm::short_number>()
                           ? UINT32_MAX
                           : UINT64_MAX),
     ...);
    if (context_index != count) values[context_index] = context;
    constexpr size_t stream_index = PARAMETER_INDEX("stream");
    if (stream_index != count && values[stream_index] == 0 && default_stream == per_thread_stream)
      values[stream_index] = per_thread_stream;
    return values;
  }

  [[gnu::always_inline]] static StreamCall describe_call(const Words& words, const Values& values,
                                                         uint64_t context, uint64_t default_stream) {
    const uint64_t stream = values[PARAMETER_INDEX("stream")];
    auto description = make_zeroed<StreamCall>();
    description.api = row.api;
    description.effect = effect;
    description.category = row.category;
    description.stream = stream != 0 ? stream : default_stream;
    description.current_context = context;
    description.context_argument = values[PARAMETER_INDEX("context")];
    description.device = static_cast<int32_t>(values[PARAMETER_INDEX("device")]);
    description.awaited_event = values[PARAMETER_INDEX("waits")];
    description.signalled_event = values[PARAMETER_INDEX("signal")];
    description.output = to_pointer<uint64_t>(values[PARAMETER_INDEX(ParameterForm::handle_out)]);
    description.name = to_pointer<char>(values[PARAMETER_INDEX("name")]);
    description.original_kernel = values[PARAMETER_INDEX("original")];
    if constexpr (effect == QueueEffect::kernel) {
      constexpr bool has_dim3 = PARAMETER_INDEX("grid_xy") != count;
      const uint64_t grid_xy = values[PARAMETER_INDEX("grid_xy")];
      const uint64_t block_xy = values[PARAMETER_INDEX("block_xy")];
      const uint64_t block[] = {values[PARAMETER_INDEX("block_x")] | (block_xy & UINT32_MAX),
                                values[PARAMETER_INDEX("block_y")] | block_xy >> 32,
                                values[PARAMETER_INDEX("block_z")]};
      const uint64_t grid[] = {values[PARAMETER_INDEX("grid_x")] | (grid_xy & UINT32_MAX),
                               values[PARAMETER_INDEX("grid_y")] | grid_xy >> 32,
                               values[PARAMETER_INDEX("grid_z")]};
      constexpr size_t global_index = PARAMETER_INDEX("global_x");
      for (size_t axis = 0; axis < 3; ++axis) {
        description.block[axis] = static_cast<uint32_t>(block[axis]);
        description.grid[axis] = static_cast<uint32_t>(grid[axis]);
        if constexpr (global_index != count)
          description.grid[axis] = count_work_groups(values[global_index + axis], block[axis]);
      }
      description.function = values[0];
      description.is_host_stub = has_dim3 || call == CallId::hipLaunchKernelExC;
      if constexpr (has_configuration)
        description.is_dependent_launch = is_dependent_launch(*to_pointer<LaunchConfiguration>(words[0]));
    }
    return description;
  }
};

/// Returns the definition that the caller would have used without the recorder.
[[gnu::cold]] void* find_next_definition(Api api, const char* name, void* return_address) {
  void* function = nullptr;
  if (load_function(function, RTLD_NEXT, name)) return function;
  // A library that was loaded with RTLD_LOCAL is in no scope that RTLD_NEXT searches.
  Dl_info caller{};
  void* caller_library =
      dladdr(return_address, &caller) != 0 ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  for (void* library : {caller_library, find_runtime_library(api)}) {
    if (library != nullptr && load_function(function, library, name) && !is_in_recorder_library(function) &&
        !hangtrap::probes::is_chaos_wrapper(function))
      return function;
  }
  return nullptr;
}

[[gnu::always_inline]] inline void* get_next_definition(std::atomic<void*>& cached, Api api,
                                                        const char* name) {
  if (void* function = cached) return function;
  return cached = find_next_definition(api, name, __builtin_return_address(0));
}

/// One for each symbol of both tables.
enum class StreamSymbol : uint16_t {
#define CALL(name, category, text) name,
#define VARIANT(name, suffix) name##suffix,
#include "recorder/apis/cuda.def"
#define VARIANT(name, suffix) name##suffix,
#include "recorder/apis/hip.def"
#undef CALL
  cuGetProcAddress,
  cuGetProcAddress_v2,
  hipGetProcAddress,
};

/// Not pointers, which every process of a run would have to relocate.
constexpr char stream_symbol_names[][48] = {
#define CALL(name, category, text) #name,
#define VARIANT(name, suffix) #name #suffix,
#include "recorder/apis/cuda.def"
#define VARIANT(name, suffix) #name #suffix,
#include "recorder/apis/hip.def"
#undef CALL
    "cuGetProcAddress", "cuGetProcAddress_v2", "hipGetProcAddress"};

/// The library's own functions, which the wrappers that lookups return call.
std::atomic<void*> library_functions[std::size(stream_symbol_names)];

template <CallId call, StreamSymbol symbol, uint64_t default_stream>
int call_library_function(WORD_PARAMETERS) {
  return StreamCallWrapper<call>::record_call(library_functions[static_cast<size_t>(symbol)], default_stream,
                                              StreamCallWrapper<call>::take_words(WORD_ARGUMENTS));
}

int get_wrapped_address(void* function, const char* name, void** address, int version, uint64_t flags,
                        void* query_result);

template <StreamSymbol symbol>
int call_library_address_getter(const char* name, void** address, int version, uint64_t flags,
                                void* query_result) {
  return get_wrapped_address(library_functions[static_cast<size_t>(symbol)], name, address, version, flags,
                             query_result);
}

void* get_lookup_wrapper(StreamSymbol symbol) {
  switch (symbol) {
#define WRAPPER_CASE(name, symbol, default_stream) \
  case StreamSymbol::symbol:                       \
    return reinterpret_cast<void*>(call_library_function<CallId::name, StreamSymbol::symbol, default_stream>);
#define CALL(name, category, text) WRAPPER_CASE(name, name, legacy_stream)
#define VARIANT(name, suffix) WRAPPER_CASE(name, name##suffix, per_thread_stream)
#include "recorder/apis/cuda.def"
#define VARIANT(name, suffix) WRAPPER_CASE(name, name##suffix, per_thread_stream)
#include "recorder/apis/hip.def"
#undef CALL
    case StreamSymbol::cuGetProcAddress:
      return reinterpret_cast<void*>(call_library_address_getter<StreamSymbol::cuGetProcAddress>);
    case StreamSymbol::cuGetProcAddress_v2:
      return reinterpret_cast<void*>(call_library_address_getter<StreamSymbol::cuGetProcAddress_v2>);
    case StreamSymbol::hipGetProcAddress:
      return reinterpret_cast<void*>(call_library_address_getter<StreamSymbol::hipGetProcAddress>);
  }
  return nullptr;
}

Api get_symbol_api(const char* name) {
  return name[0] == 'c' ? Api::cuda : Api::hip;
}

void* find_library_function(size_t symbol_index) {
  const char* name = stream_symbol_names[symbol_index];
  void* function = library_functions[symbol_index];
  if (function != nullptr) return function;
  void* library = find_runtime_library(get_symbol_api(name));
  if (library != nullptr && load_function(function, library, name))
    library_functions[symbol_index] = function;
  return function;
}

/// A request has a base name, and its version and flags select one of several signatures. Comparing
/// addresses finds the right one, and leaves a signature that the tables lack unwrapped.
int get_wrapped_address(void* function, const char* name, void** address, int version, uint64_t flags,
                        void* query_result) {
  if (function == nullptr) return not_found_status;
  // The first version of cuGetProcAddress ignores the last register.
  const int status = reinterpret_cast<int (*)(const char*, void**, int, uint64_t, void*)>(function)(
      name, address, version, flags, query_result);
  if (status != 0 || address == nullptr || *address == nullptr) return status;
  bool has_other_signature = false;
  for (size_t index = 0; index < std::size(stream_symbol_names); ++index) {
    const char* suffix = skip_prefix(stream_symbol_names[index], name);
    if (suffix == nullptr) continue;
    has_other_signature |= *suffix == '\0' || *suffix == '_';
    if (find_library_function(index) != *address) continue;
    *address = get_lookup_wrapper(static_cast<StreamSymbol>(index));
    return status;
  }
  if (has_other_signature && get_symbol_api(name) == Api::cuda && version > known_cuda_version)
    post_notice(RecorderNotice::newer_cuda_function);
  return status;
}

}  // namespace

LookupResult look_up_stream_api_symbol(void* library, const char* name) {
  if (skip_prefix(name, "cu") == nullptr && skip_prefix(name, "hip") == nullptr) return {};
  for (size_t index = 0; index < std::size(stream_symbol_names); ++index) {
    if (!is_equal_name(name, stream_symbol_names[index])) continue;
    void* library_function = find_library_function(index);
    void* found = get_real_dlsym()(library, name);
    if (found != nullptr && found == library_function)
      return {true, get_lookup_wrapper(static_cast<StreamSymbol>(index))};
    // A program looks a function up to learn whether it exists. The second lookup also sets the message for
    // dlerror.
    if (library_function == nullptr && is_in_recorder_library(found))
      return {true, get_real_dlsym()(RTLD_NEXT, name)};
    return {true, found};
  }
  return {};
}

#define EXPORT_FUNCTION(name, symbol, default_stream)                                    \
  HANGTRAP_EXPORT int symbol(WORD_PARAMETERS) {                                          \
    static std::atomic<void*> next;                                                      \
    constexpr Api api = get_call_row(CallId::name).api;                                  \
    using Wrapper = StreamCallWrapper<CallId::name>;                                     \
    return Wrapper::record_call(get_next_definition(next, api, #symbol), default_stream, \
                                Wrapper::take_words(WORD_ARGUMENTS));                    \
  }
#define CALL(name, category, text) EXPORT_FUNCTION(name, name, legacy_stream)
#define VARIANT(name, suffix) EXPORT_FUNCTION(name, name##suffix, per_thread_stream)
#include "recorder/apis/cuda.def"
#define VARIANT(name, suffix) EXPORT_FUNCTION(name, name##suffix, per_thread_stream)
#include "recorder/apis/hip.def"
#undef CALL

// Up to ROCm 6.0, hip_ext.h declares these with C++ linkage.
EXPORT_FUNCTION(
    hipExtModuleLaunchKernel,
    _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j,
    legacy_stream)
EXPORT_FUNCTION(
    hipHccModuleLaunchKernel,
    _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_,
    legacy_stream)

#define EXPORT_ADDRESS_GETTER(symbol)                                                                       \
  HANGTRAP_EXPORT int symbol(const char* name, void** address, int version, uint64_t flags, void* result) { \
    static std::atomic<void*> next;                                                                         \
    return get_wrapped_address(get_next_definition(next, get_symbol_api(#symbol), #symbol), name, address,  \
                               version, flags, result);                                                     \
  }
EXPORT_ADDRESS_GETTER(cuGetProcAddress)
EXPORT_ADDRESS_GETTER(cuGetProcAddress_v2)
EXPORT_ADDRESS_GETTER(hipGetProcAddress)

}  // namespace hangtrap::probes

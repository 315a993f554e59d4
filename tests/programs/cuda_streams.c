// Uses the libcuda double. With USES_LOOKUP it finds the per-thread variants through cuGetProcAddress, as
// cudart does; otherwise it links the library.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void* Handle;

struct LaunchAttribute {
  uint64_t id;
  int value[16];
};

struct LaunchConfiguration {
  unsigned grid[3], block[3], shared_size;
  Handle stream;
  struct LaunchAttribute* attributes;
  unsigned attribute_count;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FUNCTIONS(X)                                                                 \
  X(cuInit, , (unsigned))                                                            \
  X(cuDevicePrimaryCtxRetain, , (Handle*, int))                                      \
  X(cuCtxSetCurrent, , (Handle))                                                     \
  X(cuCtxSynchronize, , (void))                                                      \
  X(cuModuleLoadData, , (Handle*, const void*))                                      \
  X(cuModuleGetFunction, , (Handle*, Handle, const char*))                           \
  X(cuMemAlloc, _v2, (void**, size_t))                                               \
  X(cuMemcpyDtoH, _v2, (void*, const void*, size_t))                                 \
  X(cuStreamCreate, , (Handle*, unsigned))                                           \
  X(cuStreamSynchronize, , (Handle))                                                 \
  X(cuStreamWaitEvent, , (Handle, Handle, unsigned))                                 \
  X(cuStreamBeginCapture, _v2, (Handle, int))                                        \
  X(cuStreamEndCapture, , (Handle, Handle*))                                         \
  X(cuGraphInstantiateWithFlags, , (Handle*, Handle, unsigned long long))            \
  X(cuGraphLaunch, , (Handle, Handle))                                               \
  X(cuEventCreate, , (Handle*, unsigned))                                            \
  X(cuEventRecord, , (Handle, Handle))                                               \
  X(cuEventQuery, , (Handle))                                                        \
  X(cuLaunchKernelEx, , (const struct LaunchConfiguration*, Handle, void**, void**)) \
  X(cuLaunchKernel, ,                                                                \
    (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**))

#ifdef USES_LOOKUP
#define DECLARE(name, version, parameters) static int(*name##version) parameters;
#else
#define DECLARE(name, version, parameters) extern int name##version parameters;
#endif
FUNCTIONS(DECLARE)
// NOLINTEND(bugprone-macro-parentheses)

#define CHECK(call) \
  if ((call) != 0) printf("line %d failed\n", __LINE__), exit(1)
#define LAUNCH(name, stream) \
  CHECK(cuLaunchKernel(get_kernel(name), 8, 2, 1, 128, 1, 1, 0, stream, NULL, NULL))

static void load_functions(void) {
#ifdef USES_LOOKUP
  int (*get_address)(const char*, void*, int, uint64_t, int*) = NULL;
  *(void**)&get_address = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  CHECK(get_address("cuGetProcAddress", &get_address, 12000, 0, NULL));
#define LOAD(name, version, parameters) CHECK(get_address(#name, &name##version, 12000, 2, NULL));
  FUNCTIONS(LOAD)
#endif
}

static Handle module;

static Handle get_kernel(const char* name) {
  Handle kernel = NULL;
  CHECK(cuModuleGetFunction(&kernel, module, name));
  return kernel;
}

static void open_device(int device) {
  Handle context = NULL;
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuModuleLoadData(&module, ".entry quick .entry slow .entry endless .entry _Z7endlessPf"));
}

static Handle create_stream(void) {
  Handle stream = NULL;
  CHECK(cuStreamCreate(&stream, 0));
  return stream;
}

static void submit_long_queue(void) {
  for (int index = 0; index < 212; ++index) LAUNCH("quick", NULL);
  LAUNCH("_Z7endlessPf", NULL);  // stuck launch
  for (int index = 213; index < 600; ++index) LAUNCH("quick", NULL);
}

static void wait_for_other_stream(Handle producer, Handle event) {
  Handle consumer = create_stream();
  LAUNCH("endless", producer);
  CHECK(cuEventRecord(event, producer));
  CHECK(cuStreamWaitEvent(consumer, event, 0));
  LAUNCH("quick", consumer);
  CHECK(cuStreamSynchronize(consumer));
}

static void submit_dependent_launch(Handle stream) {
  struct LaunchAttribute attribute = {6, {1}};
  const struct LaunchConfiguration configuration = {{1, 1, 1}, {32, 1, 1}, 0, stream, &attribute, 1};
  LAUNCH("quick", stream);
  CHECK(cuLaunchKernelEx(&configuration, get_kernel("endless"), NULL, NULL));
}

static void replay_graph(Handle stream, const char* kernel) {
  Handle graph = NULL;
  Handle executable = NULL;
  LAUNCH("quick", stream);
  CHECK(cuStreamBeginCapture_v2(stream, 0));
  for (int index = 0; index < 3; ++index) LAUNCH(kernel, stream);
  CHECK(cuStreamEndCapture(stream, &graph));
  CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  CHECK(cuGraphLaunch(executable, stream));
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  load_functions();
  CHECK(cuInit(0));
  open_device(strcmp(mode, "stuck") == 0 ? 1 : 0);
  Handle stream = create_stream();
  Handle event = NULL;
  void* memory = NULL;
  int value = 0;
  CHECK(cuEventCreate(&event, 0));
  CHECK(cuMemAlloc_v2(&memory, 4096));
  if (strcmp(mode, "stuck") == 0) submit_long_queue();
  for (int index = 0; strcmp(mode, "healthy") == 0 && index < 600; ++index) LAUNCH("slow", stream);
  if (strcmp(mode, "event") == 0) wait_for_other_stream(stream, event);
  if (strcmp(mode, "dependent") == 0) submit_dependent_launch(stream);
  if (strcmp(mode, "graph") == 0) replay_graph(stream, "endless");
  if (strcmp(mode, "default-stream") == 0) {
    LAUNCH("slow", NULL);
    CHECK(cuStreamSynchronize(NULL));
    LAUNCH("endless", stream);
    LAUNCH("slow", NULL);
    CHECK(cuMemcpyDtoH_v2(&value, memory, sizeof value));
  }
  if (strcmp(mode, "idle") == 0) {
    LAUNCH("quick", stream);
    pause();
  }
  if (strcmp(mode, "poll") == 0) {
    LAUNCH("endless", stream);
    CHECK(cuEventRecord(event, stream));
    while (cuEventQuery(event) != 0) usleep(100);
  }
  if (strcmp(mode, "second-device") == 0) {
    replay_graph(stream, "quick");
    CHECK(cuMemcpyDtoH_v2(&value, memory, sizeof value));
    open_device(1);
  }
  CHECK(cuCtxSynchronize());
}

// Prints the number of heap allocations in 1000 Level Zero calls, then how often its own tracer saw one
// further call.
#include <level_zero/layers/zel_tracing_api.h>
#include <stdio.h>

extern void* __libc_malloc(size_t size);
static int allocations;
static int traced;

void* malloc(size_t size) {
  ++allocations;
  return __libc_malloc(size);
}

static void count(ze_driver_get_params_t* parameters, ze_result_t status, void* data, void** instance) {
  (void)parameters, (void)status, (void)data, (void)instance;
  ++traced;
}

int main(void) {
  uint32_t drivers = 1;
  ze_driver_handle_t driver = NULL;
  if (zeInit(0) != 0 || zeDriverGet(&drivers, &driver) != 0) return 2;
  const int before = allocations;
  uint32_t extensions = 0;
  for (int turn = 0; turn < 1000; ++turn) zeDriverGetExtensionProperties(driver, &extensions, NULL);
  const int in_calls = allocations - before;

  const zel_tracer_desc_t description = {ZEL_STRUCTURE_TYPE_TRACER_DESC, NULL, &traced};
  zel_core_callbacks_t callbacks = {.Driver.pfnGetCb = count};
  zel_tracer_handle_t tracer = NULL;
  if (zelTracerCreate(&description, &tracer) != 0) return 3;
  zelTracerSetPrologues(tracer, &callbacks);
  zelTracerSetEnabled(tracer, 1);
  zeDriverGet(&drivers, &driver);
  printf("%d allocations, %d traced\n", in_calls, traced);
}

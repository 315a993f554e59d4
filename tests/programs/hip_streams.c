// Launches kernels on the libamdhip64 double as code from hipcc does: by the address of a host stub.
#include <stddef.h>
#include <string.h>

struct Dimensions {
  unsigned x, y, z;
};

extern void __hipRegisterFunction(void** module, const void* stub, char* device_function, const char* name,
                                  unsigned limit, void*, void*, void*, void*, int*);
extern int hipSetDevice(int device);
extern int hipLaunchKernel(const void* stub, struct Dimensions grid, struct Dimensions block,
                           void** arguments, size_t shared_size, void* stream);
extern int hipDeviceSynchronize(void);
extern int hipGetLastError(void);

static char slow_stub;
static char endless_stub;

int main(int argc, char** argv) {
  const int is_stuck = argc > 1 && strcmp(argv[1], "stuck") == 0;
  const struct Dimensions grid = {8, 2, 3};
  const struct Dimensions block = {64, 4, 1};
  __hipRegisterFunction(NULL, &slow_stub, NULL, "slow", 0, NULL, NULL, NULL, NULL, NULL);
  __hipRegisterFunction(NULL, &endless_stub, NULL, "endless", 0, NULL, NULL, NULL, NULL, NULL);
  hipSetDevice(1);
  for (int index = 0; index < (is_stuck ? 5 : 600); ++index)
    hipLaunchKernel(&slow_stub, grid, block, NULL, 0, NULL);
  if (is_stuck) hipLaunchKernel(&endless_stub, grid, block, NULL, 0, NULL);  // stuck launch
  hipLaunchKernel(&slow_stub, grid, block, NULL, 0, NULL);
  hipDeviceSynchronize();
  return hipGetLastError();
}

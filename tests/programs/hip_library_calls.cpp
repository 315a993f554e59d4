// Makes the calls on the libamdhip64 double that have structures on the stack or a C++ name, and hangs in the
// kernel of the last one.
#include <cstddef>
#include <cstring>

struct ihipModuleSymbol_t;
struct ihipStream_t;
struct ihipEvent_t;

struct PitchedPointer {
  void* address;
  size_t pitch, width, height;
};

struct Extent {
  size_t width, height, depth;
};

extern "C" {
void __hipRegisterFunction(void**, const void* stub, char*, const char* name, unsigned, void*, void*, void*,
                           void*, int*);
int hipGetFuncBySymbol(ihipModuleSymbol_t** function, const void* stub);
int hipMalloc(void** address, size_t size);
int hipStreamCreate(ihipStream_t** stream);
int hipMemset3DAsync(PitchedPointer to, int value, Extent extent, ihipStream_t* stream);
int hipMemcpyDtoH(void* to, void* from, size_t size);
int hipStreamSynchronize(ihipStream_t* stream);
}

int hipExtModuleLaunchKernel(ihipModuleSymbol_t*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                             size_t, ihipStream_t*, void**, void**, ihipEvent_t*, ihipEvent_t*, unsigned);

int main() {
  static char stub;
  char expected[] = "xxx\0xxx\0xxx\0xxx";
  char actual[sizeof expected] = "";
  void* memory = nullptr;
  ihipStream_t* stream = nullptr;
  ihipModuleSymbol_t* function = nullptr;
  __hipRegisterFunction(nullptr, &stub, nullptr, "endless", 0, nullptr, nullptr, nullptr, nullptr, nullptr);
  hipGetFuncBySymbol(&function, &stub);
  hipMalloc(&memory, sizeof actual);
  hipStreamCreate(&stream);
  hipMemset3DAsync({memory, sizeof actual, sizeof actual, 1}, 0, {sizeof actual, 1, 1}, stream);
  hipMemset3DAsync({memory, 4, 4, 2}, 'x', {3, 2, 2}, stream);
  hipStreamSynchronize(stream);
  hipMemcpyDtoH(actual, memory, sizeof actual);
  if (std::memcmp(actual, expected, sizeof actual) != 0) return 3;
  hipExtModuleLaunchKernel(function, 512, 4, 1, 64, 2, 1, 0, stream, nullptr, nullptr, nullptr, nullptr, 0);
  return hipStreamSynchronize(stream);
}

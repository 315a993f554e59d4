// A test double for libnvidia-ml.so.1 with one GPU. The power query blocks forever if NVML_DOUBLE_HANGS is
// set, and fails with NVML_ERROR_GPU_IS_LOST if NVML_DOUBLE_IS_LOST is set.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int nvmlInit_v2(void) {
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 1;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  *device = NULL;
  return (int)index;
}

int nvmlDeviceGetName(void* device, char* name, unsigned size) {
  strncpy(name, "Test H100", size);
  return device != NULL;
}

int nvmlDeviceGetPciInfo_v3(void* device, unsigned* words) {
  words[5] = 7;
  return device != NULL;
}

int nvmlDeviceGetCudaComputeCapability(void* device, int* major, int* minor) {
  *major = 9;
  *minor = 0;
  return device != NULL;
}

int nvmlDeviceGetPowerUsage(void* device, unsigned* milliwatts) {
  while (getenv("NVML_DOUBLE_HANGS") != NULL) pause();
  if (getenv("NVML_DOUBLE_IS_LOST") != NULL) return 15;
  *milliwatts = 70000;
  return device != NULL;
}

// Calls functions from all parts of AMD's extension table, and then polls a signal that nothing sets.
#include <dlfcn.h>
#include <hsa/hsa_ext_amd.h>

static hsa_status_t store_agent(hsa_agent_t agent, void* output) {
  *(hsa_agent_t*)output = agent;
  return HSA_STATUS_SUCCESS;
}

int main(void) {
  static uint32_t words[1024];
  hsa_agent_t agent;
  hsa_signal_t signal;
  if (hsa_init() != HSA_STATUS_SUCCESS || hsa_iterate_agents(store_agent, &agent) != HSA_STATUS_SUCCESS ||
      hsa_amd_signal_create(1, 0, NULL, 0, &signal) != HSA_STATUS_SUCCESS)
    return 1;
  // The runtime rejects these null pointers, which a CPU agent could not use anyway.
  hsa_amd_agents_allow_access(1, &agent, NULL, NULL);
  hsa_amd_memory_lock(NULL, 4096, NULL, 0, NULL);
  hsa_amd_memory_fill(NULL, 7, 1024);
  hsa_amd_ipc_memory_create(NULL, 4096, NULL);
  hsa_amd_memory_async_copy(NULL, agent, words, agent, 4096, 0, NULL, signal);

  hsa_status_t (*copy_on_engine)(void*, hsa_agent_t, const void*, hsa_agent_t, size_t, uint32_t,
                                 const hsa_signal_t*, hsa_signal_t, uint32_t, bool) = NULL;
  hsa_status_t (*unmap)(void*, size_t) = NULL;
  *(void**)&copy_on_engine = dlsym(RTLD_DEFAULT, "hsa_amd_memory_async_copy_on_engine");
  *(void**)&unmap = dlsym(RTLD_DEFAULT, "hsa_amd_vmem_unmap");
  if (copy_on_engine != NULL) copy_on_engine(NULL, agent, words, agent, 4096, 1, &signal, signal, 2, true);
  if (unmap != NULL) unmap(NULL, 4096);

  hsa_signal_condition_t condition = HSA_SIGNAL_CONDITION_EQ;
  hsa_signal_value_t value = 0;
  while (hsa_amd_signal_wait_any(1, &signal, &condition, &value, 1000000, HSA_WAIT_STATE_BLOCKED, NULL) != 0)
    continue;
  return 0;
}

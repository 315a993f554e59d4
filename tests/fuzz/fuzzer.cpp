// libFuzzer entry points. FUZZ_PARSER selects the parser; if it is unset, the program lists the parsers. The
// seeds are written to scratch/corpus, which scripts/fuzz passes to libFuzzer.

#include <algorithm>
#include <cstdio>

#include "tests/fuzz/mutation.hpp"
#include "tests/fuzz/parser_properties.hpp"

using namespace hangtrap::fuzz;

namespace {

FuzzTarget selected_target;

}  // namespace

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* name = std::getenv("FUZZ_PARSER");
  for (const auto get_targets :
       {get_system_parsers, get_binary_parsers, get_gpu_core_parsers, get_core_parsers,
        get_collective_parsers, get_stored_parsers, get_user_text_parsers, get_cluster_parsers}) {
    for (const FuzzTarget& target : get_targets()) {
      if (name == nullptr) std::puts(std::string(target.name).c_str());
      if (name != nullptr && target.name == name) selected_target = target;
    }
  }
  if (name == nullptr) std::exit(0);
  if (selected_target.check == nullptr) {
    std::fprintf(stderr, "there is no parser named %s\n", name);
    std::exit(2);
  }
  int seed_count = 0;
  for (const std::string& seed : selected_target.make_seeds())
    write_scratch_file("corpus/seed-" + std::to_string(++seed_count), seed);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  if (seed % 2 == 0) return LLVMFuzzerMutate(data, size, max_size);
  std::mt19937 random(seed);
  return mutate_input({data, size}, random).copy(data, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  selected_target.check({data, size});
  return 0;
}

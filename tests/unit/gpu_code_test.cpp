#include "symbolizer/elf/gpu_architectures.hpp"

#include <catch2/catch.hpp>

#include "analysis/diagnosis/hints.hpp"
#include "scenarios/hsa/offload_bundles.hpp"
#include "tests/fuzz/fat_binaries.hpp"

namespace hangtrap::symbolizer {
namespace {

TEST_CASE("GPU code: architectures are read from plain and compressed bundles and from CUDA containers") {
  CHECK(parse_hip_architectures(fuzz::make_hip_section()) ==
        Architectures{"gfx900", "gfx90a:xnack-", "gfx942", "gfx1100"});
  CHECK(parse_cuda_architectures(fuzz::make_cuda_section()) == Architectures{"sm_80", "compute_90"});
}

TEST_CASE("GPU code: a truncated section yields no partial name or code object") {
  const std::string section = fuzz::make_hip_section();
  const Architectures all_architectures = parse_hip_architectures(section);
  Architectures loaded;
  for (size_t size = 0; size <= section.size(); ++size) {
    CAPTURE(size);
    REQUIRE(std::ranges::includes(all_architectures, parse_hip_architectures(section.substr(0, size))));
    hsa::for_each_code_object(section.substr(0, size), [&](const std::string& target, std::string_view code) {
      REQUIRE(code == "code");
      loaded.insert(target);
    });
  }
  CHECK(loaded == Architectures{"gfx90a:xnack-", "gfx942", "gfx1100"});
}

TEST_CASE("GPU code: compatibility between code architectures and devices") {
  const auto is_compatible = [](const char* code, const char* isa) {
    return analysis::find_missing_code({{.path = "x", .architectures = {code}}}, {{.isa = isa}}, {}).empty();
  };
  CHECK((is_compatible("gfx90a:xnack-", "gfx90a") && is_compatible("gfx10-3-generic", "gfx1031") &&
         is_compatible("sm_80", "sm_86") && is_compatible("compute_70", "sm_90")));
  CHECK(is_compatible("sm_80", "gfx90a"));
  const std::vector<Module> library{{.path = "x", .architectures = {"gfx1030"}}};
  CHECK(analysis::find_missing_code(library, {{.isa = "gfx1031"}}, {{"HSA_OVERRIDE_GFX_VERSION", "10.3.0"}})
            .empty());
  CHECK(analysis::find_missing_code(library, {{.isa = "gfx1030"}, {.isa = "gfx1036"}},
                                    {{"ROCR_VISIBLE_DEVICES", "0"}})
            .empty());
  CHECK(analysis::find_mixed_runtimes(
            {{"/opt/rocm/lib/libamdhip64.so.6"}, {"/opt/rocm/lib/sdk/librocprofiler_tool.so"}})
            .empty());
  CHECK_FALSE((is_compatible("gfx1030", "gfx1031") || is_compatible("sm_80", "sm_90") ||
               is_compatible("sm_86", "sm_80") || is_compatible("compute_90", "sm_80")));
}

}  // namespace
}  // namespace hangtrap::symbolizer

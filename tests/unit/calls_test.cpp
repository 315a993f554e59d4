#include <fmt/format.h>

#include <random>

#include "analysis/redaction/build_options.hpp"
#include "evidence/json.hpp"
#include "reports/text/call_text.hpp"
#include "reproducer/codegen/loop_folding.hpp"
#include "reproducer/codegen/program_generator.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

using reproducer::number_placeholder;

void add_call(Recording& recording, const char* name, CallCategory category, std::vector<Operand> arguments) {
  recording.calls.push_back({.api = Api::level_zero,
                             .name = name,
                             .category = category,
                             .duration = 0ns,
                             .arguments = std::move(arguments)});
}

TEST_CASE("calls: only known compiler switches survive in build options") {
  CHECK(
      analysis::redact_build_options(
          R"(-DA=1 -D B="x -cl-mad-enable y" -I /secret -I/secret -cl-std=CL2.0 -cl-secret 'a b' -D -w -g)") ==
      "-DD1=1 -DD2=1 -cl-std=CL2.0 -DD3=1 -g");
}

TEST_CASE("calls: an earlier release's untimed calls are shown without an exact duration") {
  const auto recording = from_json_text<Recording>(R"({"format": 1, "count": 3, "calls": [
      {"name": "clSetKernelArg", "deed": "sets", "is_untimed": true, "duration": 0},
      {"name": "clReleaseMemObject", "deed": "counts", "is_untimed": true, "duration": 0.004},
      {"name": "clFinish", "deed": "works", "duration": 0.004}]})");
  REQUIRE(recording.calls.size() == 3);
  CHECK(reports::format_call_duration(recording.calls[0], {}) == "untimed");
  CHECK(reports::format_call_duration(recording.calls[1], {}) ==
        "< " + reports::format_call_duration(recording.calls[2], {}));
}

TEST_CASE("calls: loop folding preserves the behaviour of the statements") {
  std::mt19937 random(1);
  std::vector<reproducer::Statement> flat;
  const auto emit = [&](auto& self, int depth, int64_t base, uint32_t seed) -> void {
    std::mt19937 shape(seed);
    for (auto part = shape() % 3 + 1; part > 0; --part) {
      const auto [name, iteration_count, step, inner] =
          std::tuple(shape() % 3, shape() % 5 + 1, shape() % 3, shape());
      if (depth == 0 || inner % 2 == 0)
        flat.push_back({fmt::format("say({}, {});", name, number_placeholder), {base}});
      for (size_t iteration = 0; depth > 0 && iteration < iteration_count; ++iteration)
        self(self, depth - 1, base + static_cast<int64_t>(step * iteration), static_cast<uint32_t>(inner));
    }
  };
  for (int trial_index = 0; trial_index < 60; ++trial_index)
    emit(emit, 3, 0, static_cast<uint32_t>(random()));
  const std::vector<std::string> lines = reproducer::fold_into_loops(flat);
  CHECK(lines.size() * 2 < flat.size());
  std::string expected;
  for (const auto& statement : flat)
    expected += fmt::format("{} {}\n", statement.text[4], statement.numbers[0]);
  write_file("folded.c", fmt::format("#include <stdio.h>\nvoid say(int a, long b) {{ printf(\"%d %ld\\n\", "
                                     "a, b); }}\nint main() {{\n{}\n}}\n",
                                     fmt::join(lines, "\n")));
  CHECK((run_shell("cc folded.c -o folded && ./folded") == expected));
}

TEST_CASE("calls: stub kernels with every argument type are valid SPIR-V") {
  Recording recording;
  add_call(recording, "zeMemAllocDevice", CallCategory::create,
           {{"size", OperandKind::number, {64}}, {"memory", OperandKind::created, {4096}, "memory"}});
  add_call(recording, "zeKernelCreate", CallCategory::create,
           {{"kernel", OperandKind::created, {1}, "ze_kernel_handle_t"}});
  uint64_t index = 0;
  const auto set_argument = [&](uint64_t length, const Operand& value) {
    add_call(recording, "zeKernelSetArgumentValue", CallCategory::set_property,
             {{"kernel", OperandKind::handle, {1}},
              {"index", OperandKind::number, {index++}},
              {"length", OperandKind::count, {length}},
              value});
  };
  for (const uint64_t size : {1U, 2U, 4U, 8U, 12U, 16U})
    set_argument(size, {.kind = OperandKind::kernel_value, .bytes = "00"});
  set_argument(256, {.kind = OperandKind::kernel_value});
  set_argument(8, {.kind = OperandKind::kernel_value, .numbers = {4100}, .bytes = "00"});
  reproducer::StubKernels kernels(reproducer::build_call_trace(recording, {}, {}));
  const std::vector<uint32_t> words = kernels.generate_spirv();
  write_file("k.spv", {reinterpret_cast<const char*>(words.data()), words.size() * 4});
  CHECK_THAT(run_shell("spirv-val --target-env opencl2.0 k.spv && spirv-dis k.spv"),
             Contains("ByVal") && Contains("CrossWorkgroup") && Contains(" Workgroup"));
  CHECK(kernels.generate_opencl_c().back() ==
        "kernel void k0(uchar a0, ushort a1, uint a2, ulong a3, bytes12 a4, uint4 a5, local uchar* a6, "
        "global uchar* a7) {}");
}

TEST_CASE("calls: a free is omitted if the preceding wait is omitted") {
  Recording recording;
  add_call(recording, "zeMemAllocDevice", CallCategory::create,
           {{"memory", OperandKind::created, {4096}, "memory"}});
  add_call(recording, "zeCommandQueueCreate", CallCategory::create,
           {{"queue", OperandKind::created, {1}, "ze_command_queue_handle_t"}});
  add_call(recording, "zeCommandQueueExecuteCommandLists", CallCategory::work,
           {{"queue", OperandKind::handle, {1}}});
  add_call(recording, "zeCommandQueueSynchronize", CallCategory::poll, {{"queue", OperandKind::handle, {1}}});
  add_call(recording, "zeMemFree", CallCategory::reference_count,
           {{"memory", OperandKind::released, {4096}}});
  const reproducer::CallTrace script = reproducer::build_call_trace(recording, {}, {});
  for (const bool keeps_wait : {true, false}) {
    const std::string source = reproducer::generate_program(script, {true, true, true, keeps_wait, true},
                                                            reproducer::KernelMode::stub)
                                   .source;
    CHECK((source.find("zeMemFree") != std::string::npos) == keeps_wait);
  }
}

}  // namespace
}  // namespace hangtrap::test

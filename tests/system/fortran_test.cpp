#include "symbolizer/elf/symbol_table.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

void compile_fortran(const std::string& source, const std::string& flags) {
  if (run_process({"sh", "-c", "command -v gfortran"}).exit_status != 0)
    skip_test("gfortran is not installed");
  write_file("program.f90", source);
  run_shell("gfortran -g program.f90 -o program " + flags);
}

TEST_CASE("fortran: symbols of gfortran, Intel Fortran and flang are demangled") {
  const auto [symbol, expected] = GENERATE(
      table<std::string, std::string>({{"__mesh_MOD_refine_cells", "mesh::refine_cells"},
                                       {"__mesh_MOD_refine._omp_fn.0", "mesh::refine [clone ._omp_fn.0]"},
                                       {"__mesh.impl_MOD_refine", "mesh::impl::refine"},
                                       {"mesh_mp_refine_cells_", "mesh::refine_cells"},
                                       {"_QMmeshPrefine_cells", "mesh::refine_cells"},
                                       {"_QMmeshFrefinePsplit", "mesh::refine::split"},
                                       {"_QMmeshPrefine..omp_par", "mesh::refine [clone ..omp_par]"},
                                       {"_QFPsplit", "split"},
                                       {"_QQmain", "MAIN__"}}));
  CHECK(symbolizer::demangle_name(symbol) == expected);
}

TEST_CASE("fortran: C names that resemble Fortran symbols are unchanged") {
  for (const char* symbol :
       {"rte_mp_action_register", "__gmp_mp_init_", "BN_mp_add_", "_mp_", "__ssl_MOD_EXP", "bn_MOD_exp",
        "__MOD_", "_Q", "_Qp_add", "_QueryPool", "_QMmesh", "solve_", "worker.constprop.0"})
    CHECK(symbolizer::demangle_name(symbol) == symbol);
}

TEST_CASE("fortran: a crash has its address, and the names of the module procedure and the program") {
  compile_fortran(R"(module mesh
contains
  subroutine refine()
    integer, pointer :: cell => null()
    !$omp parallel num_threads(1)
    cell = 1
    !$omp end parallel
  end subroutine
end module
program simulate
  use mesh
  call refine()
end program
)",
                  "-fopenmp");
  const ProcessResult result = run_hangtrap({"run", "--runs", "1", "--out", "out", "--", "./program"});
  CHECK_THAT(result.out, Contains("SIGSEGV at address 0x0 in mesh::refine (program.f90:6)"));
  CHECK_THAT(read_file_or_empty("out/runs/1-000001.json"), Contains("\"simulate\"") && !Contains("MAIN__"));
}

TEST_CASE("fortran: buffered output is progress, and is kept when the program hangs") {
  const auto [flags, command] = GENERATE(table<std::string, std::string>(
      {{"", "./program > log"}, {"-static-libgfortran", "./program > log"}, {"", "./program | cat"}}));
  compile_fortran(R"(program iterate
  call sleep(1)
  do i = 1, 6
    print '(a,i0)', 'iteration ', i
    call sleep(1)
  end do
  call sleep(1000)
end program
)",
                  flags);
  run_hangtrap({"run", "--runs", "1", "--stall", "4s", "--out", "out", "--", "sh", "-c", command});
  CHECK_THAT(json::parse(read_file_or_empty("out/runs/1-000001.json")).value("unflushed_output", "") +
                 read_file_or_empty("out/runs/1-000001.log"),
             Contains("iteration 6"));
}

}  // namespace
}  // namespace hangtrap::test

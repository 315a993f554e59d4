add_custom_target(mpi-programs)
add_dependencies(test-programs mpi-programs)

add_library(serial_mpi SHARED serial_mpi.c)
add_library(unknown_mpi SHARED serial_mpi.c)
target_compile_definitions(unknown_mpi PRIVATE HAS_PROFILING)
# The call within the library must go through the dynamic loader.
set_source_files_properties(serial_mpi.c PROPERTIES COMPILE_OPTIONS "-O0;-fsemantic-interposition")
add_dependencies(mpi-programs serial_mpi unknown_mpi)

function(add_mpi_programs mpi package)
  if(NOT TARGET PkgConfig::${package})
    return()
  endif()
  add_test_program(cases-${mpi} mpi_cases.c FLAGS -O0 -fno-lto LIBRARIES PkgConfig::${package})
  set_target_properties(cases-${mpi} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_library(tool-${mpi} SHARED counting_tool.c)
  target_compile_options(tool-${mpi} PRIVATE -fno-lto)
  target_link_libraries(tool-${mpi} PRIVATE -fno-lto PkgConfig::${package})
  foreach(binding 77 90 2008)
    add_custom_command(OUTPUT tags${binding}-${mpi} DEPENDS mpi_tags.F90
                       COMMAND mpif90.${mpi} -g -DBINDING=${binding} ${CMAKE_CURRENT_SOURCE_DIR}/mpi_tags.F90
                               -o tags${binding}-${mpi})
  endforeach()
  add_custom_target(fortran-${mpi} DEPENDS tags77-${mpi} tags90-${mpi} tags2008-${mpi})
  add_dependencies(mpi-programs cases-${mpi} tool-${mpi} fortran-${mpi})
endfunction()

add_mpi_programs(openmpi ompi-c)
add_mpi_programs(mpich mpich)

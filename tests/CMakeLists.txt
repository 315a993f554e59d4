find_package(Catch2 2 REQUIRED)
# The tests parse hangtrap's JSON with a library that hangtrap does not use.
find_package(nlohmann_json REQUIRED)
include(Catch)

add_subdirectory(programs)
add_subdirectory(doubles)
add_subdirectory(fuzz)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp unit/*.cpp system/*.cpp)
add_executable(hangtrap-tests ${sources})
enable_unity_build(hangtrap-tests)
# These configure Catch2 with macros before they include it.
set_source_files_properties(support/main.cpp support/processes.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(hangtrap-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(hangtrap-tests PRIVATE -O0 -g0)
target_compile_definitions(hangtrap-tests PRIVATE BUILD_DIRECTORY="${PROJECT_BINARY_DIR}" SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
target_link_libraries(hangtrap-tests PRIVATE parser_checks harness reports reproducer Catch2::Catch2)
target_link_options(hangtrap-tests PRIVATE -no-pie)
add_dependencies(hangtrap-tests hangtrap test-programs)
catch_discover_tests(hangtrap-tests PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 FIXTURES_REQUIRED kernels)
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/long_tests.cmake)
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/corpus/fixtures.cmake)
# Tests are discovered after each link, and this table defines some.
set_property(TARGET hangtrap-tests APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/corpus/cases.txt)

# Fills the kernel cache first: on a loaded machine, an uncached build can exceed a test's --stall.
add_test(NAME "kernels are in PoCL's cache" COMMAND sh -c "./opencl_calls hand-over && ./zanzibar_builds"
         WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/programs)
set_tests_properties("kernels are in PoCL's cache" PROPERTIES FIXTURES_SETUP kernels TIMEOUT 900 ENVIRONMENT
  "OCL_ICD_VENDORS=pocl.icd;POCL_DEVICES=pthread pthread;POCL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/pocl-cache")

add_test(NAME "soak: the short form" COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/soak/main.py --build ${PROJECT_BINARY_DIR} --seed 1 --runs 300)
set_tests_properties("soak: the short form" PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77)

add_subdirectory(sanitizers)

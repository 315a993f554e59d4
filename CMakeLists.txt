cmake_minimum_required(VERSION 3.22)
project(hangtrap VERSION 0.1.0 LANGUAGES C CXX)

option(HANGTRAP_WARNINGS_AS_ERRORS "Fail the build on any compiler warning" OFF)
option(HANGTRAP_STATIC "Link hangtrap, its keeper and its collector with no shared library" OFF)
set(HANGTRAP_SANITIZE OFF CACHE STRING "Sanitizer for hangtrap, its helpers and the tests: address (with UBSan) or thread")
option(HANGTRAP_TESTS "Build the tests and the benchmark targets" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Probes and scenarios are installed as they are built.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${HANGTRAP_WARNINGS_AS_ERRORS}>:-Werror>)
# GCC 12 falsely reports overlapping copies in string concatenations (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
# Source paths end up in stacks, and so in bundles.
add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -ffile-prefix-map=${PROJECT_BINARY_DIR}=.)

add_compile_definitions(HANGTRAP_VERSION="${PROJECT_VERSION}")

include(cmake/libraries.cmake)
include(cmake/runtimes.cmake)
include(cmake/sanitizers.cmake)

# Parsing headers takes most of a source file's compile time, and a batch parses them once. Names in anonymous
# namespaces must therefore be unique within a target.
function(enable_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 26)
endfunction()

# For code whose run time is spent in system calls or in other targets. -O1 shortens its compile time.
function(reduce_optimization target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()

# Writes the file at `path` as a string literal to `name`.inc in the current binary directory.
function(embed_text_file path name)
  file(READ ${path} text)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/${name}.new "R\"template(${text})template\"\n")
  configure_file(${CMAKE_CURRENT_BINARY_DIR}/${name}.new ${name}.inc COPYONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endfunction()

# Builds the sources below a directory as one library, except in subdirectories that have a CMakeLists.txt.
# The remaining arguments are the layers that it may use.
function(hangtrap_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH directory)
    if(NOT directory STREQUAL CMAKE_CURRENT_SOURCE_DIR AND EXISTS ${directory}/CMakeLists.txt)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -ffunction-sections -fdata-sections)
  target_link_libraries(${name} PUBLIC ${ARGN})
  enable_unity_build(${name})
endfunction()

foreach(directory os evidence symbolizer analysis watchdog capture recorder/reader harness reports reproducer cli
                  probes recorder/layers recorder/mpi scenarios)
  add_subdirectory(${directory})
endforeach()
add_subdirectory(packaging)

if(HANGTRAP_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

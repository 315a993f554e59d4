# Outside the build directory, because some tests run hangtrap as another user. scripts/test-sanitized reads it.
string(RANDOM LENGTH 12 name)
set(HANGTRAP_SANITIZER_REPORTS /tmp/hangtrap-sanitizers-${name} CACHE PATH "Directory for sanitizer reports")

add_library(sanitizer_options OBJECT EXCLUDE_FROM_ALL options.cpp)
target_compile_definitions(sanitizer_options PRIVATE REPORT_DIRECTORY="${HANGTRAP_SANITIZER_REPORTS}")

add_executable(canary EXCLUDE_FROM_ALL canary.cpp)
set_target_properties(canary PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(canary PRIVATE os)

if(HANGTRAP_SANITIZE)
  foreach(program hangtrap hangtrap-keeper hangtrap-collector hangtrap-tests canary)
    target_link_libraries(${program} PRIVATE sanitizer_options)
  endforeach()
  add_dependencies(hangtrap-tests canary)
endif()

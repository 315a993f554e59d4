find_file(SYSTEM_CALL_NUMBERS asm/unistd_64.h REQUIRED)
file(STRINGS ${SYSTEM_CALL_NUMBERS} cases REGEX "^#define __NR_")
list(TRANSFORM cases REPLACE "#define __NR_([a-z0-9_]+) ([0-9]+)" "case \\2: return \"\\1\"")
list(JOIN cases ";\n" cases)
file(CONFIGURE OUTPUT system_call_names.inc CONTENT "${cases};\n")

hangtrap_layer(os)
target_include_directories(os PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(os PUBLIC Boost::headers Threads::Threads sanitizers)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/fuzzer\\.cpp$")
add_library(parser_checks STATIC ${sources})
enable_unity_build(parser_checks)
target_compile_options(parser_checks PRIVATE -O0)
target_compile_definitions(parser_checks PRIVATE SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
target_link_libraries(parser_checks PUBLIC harness reports reproducer collector ${CMAKE_DL_LIBS})
# Drops libarchive's unused formats, which would require more libraries.
target_link_options(parser_checks INTERFACE -Wl,--gc-sections)

# Built only by scripts/fuzz. It is placed next to hangtrap so that plans find the scenarios.
add_executable(hangtrap-fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(hangtrap-fuzzer PRIVATE parser_checks)
target_link_options(hangtrap-fuzzer PRIVATE -no-pie -fsanitize=fuzzer)

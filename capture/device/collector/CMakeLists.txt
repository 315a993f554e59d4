# Everything except main.cpp is a library, so that tests can link the parsers.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(collector STATIC ${sources})
enable_unity_build(collector)
target_link_libraries(collector PUBLIC evidence regular_expressions hashing)

add_executable(hangtrap-collector main.cpp)
target_link_libraries(hangtrap-collector PRIVATE collector)
target_link_options(hangtrap-collector PRIVATE -Wl,--gc-sections,--as-needed)
link_statically_if_enabled(hangtrap-collector)
reduce_optimization(collector)
reduce_optimization(hangtrap-collector)

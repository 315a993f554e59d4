file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(hangtrap ${sources})
target_link_libraries(hangtrap PRIVATE harness reports CLI11::CLI11)
# Debian's static libunwind is not position-independent.
target_link_options(hangtrap PRIVATE -no-pie -static-libstdc++ -Wl,--gc-sections,--as-needed)
configure_file(${PROJECT_SOURCE_DIR}/rules.toml ${PROJECT_BINARY_DIR}/rules.toml COPYONLY)

hangtrap_probe(hangtrap-mpi call_recording.cpp communicators.cpp forwarding.cpp mpi_library.cpp operations.cpp
               request_recording.cpp wrappers.cpp)
enable_unity_build(hangtrap-mpi)
target_link_options(hangtrap-mpi PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map)

# clang-tidy looks for the configuration of a unity source in the build directory.
configure_file(.clang-tidy .clang-tidy COPYONLY)

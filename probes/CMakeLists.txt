# Libraries that are loaded into the program under test. They need only the C library.
function(hangtrap_probe name)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/probes
                                           LINKER_LANGUAGE C CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                                           BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  # -O2 in every build type, since dlsym must return through a tail call. No vectorization, since a vector load of two
  # separately stored words stalls.
  target_compile_options(${name} PRIVATE -O2 -fno-tree-vectorize -mprfchw -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-sanitize=all)
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
  # Bind symbols at load time, since the dynamic loader cannot be entered from a signal handler.
  target_link_options(${name} PRIVATE -Wl,--as-needed,-z,now,-z,defs,-z,nodelete -fno-sanitize=all)
  add_dependencies(hangtrap ${name})
endfunction()

hangtrap_probe(hangtrap-crash crash_hook.cpp child_log.cpp library_log.cpp run_files.cpp seccomp.cpp asan_link_order.cpp)

file(GLOB chaos_sources CONFIGURE_DEPENDS chaos/*.cpp)
hangtrap_probe(hangtrap-chaos ${chaos_sources} seccomp.cpp)
# One translation unit lets the compiler inline the path of every lock call.
enable_unity_build(hangtrap-chaos)
target_link_options(hangtrap-chaos PRIVATE -static-libgcc -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/chaos/versions.map)

# LD_PRELOAD names these as probes/${PLATFORM}/NAME, which the loader expands for each process. A 32-bit program gets
# an empty library, since the 64-bit one would make its loader print an error.
foreach(name libhangtrap-crash.so libhangtrap-record.so libhangtrap-mpi.so libhangtrap-chaos.so)
  foreach(platform x86_64 haswell xeon_phi)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/probes/${platform})
    file(CREATE_LINK ../${name} ${PROJECT_BINARY_DIR}/probes/${platform}/${name} SYMBOLIC)
  endforeach()
  foreach(platform i586 i686)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/probes/${platform})
    set(stub ${PROJECT_BINARY_DIR}/probes/${platform}/${name})
    add_custom_command(OUTPUT ${stub}
                       COMMAND ${CMAKE_C_COMPILER} -m32 -shared -nostdlib -s -Wl,-z,noexecstack -x c /dev/null -o ${stub})
    list(APPEND stubs ${stub})
  endforeach()
endforeach()
add_custom_target(preload-stubs DEPENDS ${stubs})
add_dependencies(hangtrap preload-stubs)

# clang-tidy looks for the configuration of a unity source in the build directory.
configure_file(.clang-tidy .clang-tidy COPYONLY)

# The layer `os` passes this on, so it reaches hangtrap's own programs, and neither the probes nor what they watch.
add_library(sanitizers INTERFACE)
if(HANGTRAP_SANITIZE)
  if(HANGTRAP_STATIC OR NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    message(FATAL_ERROR "HANGTRAP_SANITIZE needs Clang, for libFuzzer, and cannot go with HANGTRAP_STATIC")
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  # With libFuzzer's counters, so that one build serves the tests and the fuzzer.
  target_compile_options(sanitizers INTERFACE -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
                                              -fno-omit-frame-pointer)
  target_compile_definitions(sanitizers INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(sanitizers INTERFACE -fsanitize=address,undefined -fuse-ld=lld)
endif()

hangtrap_probe(hangtrap-record poll_tracking.cpp thread_buffers.cpp symbol_lookup.cpp queue_tracking.cpp object_names.cpp
               call_sites.cpp python_sites.cpp stream_interposer.cpp stream_runtime.cpp stream_tracking.cpp)
# A launch passes through many small functions of these files, which must be inlined into each other.
set_source_files_properties(queue_tracking.cpp object_names.cpp call_sites.cpp python_sites.cpp stream_runtime.cpp
                            stream_tracking.cpp PROPERTIES UNITY_GROUP queues)
set_target_properties(hangtrap-record PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_compile_options(hangtrap-record PRIVATE -fno-semantic-interposition)
target_link_options(hangtrap-record PRIVATE -Wl,-Bsymbolic-functions)
if(TARGET loader::level_zero)
  target_sources(hangtrap-record PRIVATE level_zero_layer.cpp level_zero_interposer.cpp level_zero_tracking.cpp
                                         level_zero_poller.cpp)
  target_compile_definitions(hangtrap-record PRIVATE HANGTRAP_RECORDS_LEVEL_ZERO)
  target_include_directories(hangtrap-record SYSTEM PRIVATE ${HEADERS_level_zero})
endif()
# These two are separate libraries, since other layers and tools export entry points with the same names.
if(TARGET loader::opencl)
  hangtrap_probe(hangtrap-opencl opencl_layer.cpp opencl_tracking.cpp opencl_extensions.cpp)
  target_include_directories(hangtrap-opencl SYSTEM PRIVATE ${HEADERS_opencl})
  target_link_libraries(hangtrap-opencl PRIVATE hangtrap-record)
endif()
if(TARGET loader::hsa)
  hangtrap_probe(hangtrap-hsa hsa_tool.cpp)
  target_include_directories(hangtrap-hsa SYSTEM PRIVATE ${HEADERS_hsa} ${HEADERS_hsa}/hsa)
  target_link_libraries(hangtrap-hsa PRIVATE hangtrap-record)
endif()

# clang-tidy looks for the configuration of a unity source in the build directory.
configure_file(.clang-tidy .clang-tidy COPYONLY)

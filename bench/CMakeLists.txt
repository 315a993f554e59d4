add_executable(bench-target target.cpp)
set_target_properties(bench-target PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(bench-target PRIVATE -g)
target_link_libraries(bench-target PRIVATE Threads::Threads)

add_executable(bench-calls calls.cpp)
set_target_properties(bench-calls PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(bench-calls PRIVATE loader::opencl ${CMAKE_DL_LIBS})

add_executable(bench-ranks ranks.cpp)
set_target_properties(bench-ranks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(bench-ranks PRIVATE harness)
target_link_options(bench-ranks PRIVATE -no-pie)

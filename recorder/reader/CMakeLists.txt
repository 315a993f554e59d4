hangtrap_layer(recorder analysis)
include(gpu_constants.cmake)
target_include_directories(recorder PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(recorder PRIVATE hashing)

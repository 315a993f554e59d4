add_subdirectory(supervisor)
hangtrap_layer(harness capture watchdog recorder analysis)
target_link_libraries(harness PRIVATE hashing)
add_dependencies(harness hangtrap-keeper hangtrap-crash)

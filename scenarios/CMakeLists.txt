# Each source file builds the scenario of the same name. Its description is stored next to it, so that hangtrap can
# check parameters without starting a GPU runtime. Its source is stored too, for reproducers.
set(output_directory ${PROJECT_BINARY_DIR}/scenarios)

function(add_scenarios directory runtime title)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    if(NOT TARGET ${runtime})
      file(WRITE ${output_directory}/${name}.json "{\"name\": \"${name}\", \"runtime\": \"${title}\", \"is_built\": false}\n")
      file(REMOVE ${output_directory}/${name})
      continue()
    endif()
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${output_directory} CXX_STANDARD 17)
    target_compile_options(${name} PRIVATE -g -O1)
    target_link_libraries(${name} PRIVATE ${runtime} Threads::Threads ${CMAKE_DL_LIBS})
    add_custom_command(TARGET ${name} POST_BUILD COMMAND ${name} --describe > $<TARGET_FILE:${name}>.json)
    add_dependencies(hangtrap ${name})
  endforeach()
endfunction()

add_scenarios(opencl loader::opencl OpenCL)
add_scenarios(level_zero loader::level_zero "Level Zero")
add_scenarios(hsa loader::hsa HSA)
# These load the vendor's library at run time, and need no SDK.
add_library(no_loader INTERFACE)
add_scenarios(cuda no_loader CUDA)
add_scenarios(hip no_loader HIP)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp *.hpp)
set(copies)
foreach(source IN LISTS sources)
  add_custom_command(OUTPUT ${output_directory}/source/${source} DEPENDS ${source}
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${output_directory}/source/${source})
  list(APPEND copies ${output_directory}/source/${source})
endforeach()
add_custom_target(scenario-sources DEPENDS ${copies})
add_dependencies(hangtrap scenario-sources)

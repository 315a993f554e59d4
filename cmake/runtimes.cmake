# The GPU runtimes' loaders. A missing loader disables only its scenarios and its rows in `doctor`.
set(HANGTRAP_WITHOUT "" CACHE STRING "Runtimes to leave out although they are installed: opencl, level_zero, hsa")

function(find_loader name header library)
  find_path(HEADERS_${name} ${header} PATHS $ENV{ROCM_PATH}/include /opt/rocm/include /usr/local/cuda/include)
  find_library(LOADER_${name} ${library} PATHS $ENV{ROCM_PATH}/lib /opt/rocm/lib /usr/local/cuda/lib64)
  if(NOT HEADERS_${name} OR NOT LOADER_${name} OR name IN_LIST HANGTRAP_WITHOUT)
    message(STATUS "Building without the ${name} scenarios, which need ${header} and lib${library}")
    return()
  endif()
  add_library(loader::${name} SHARED IMPORTED)
  set_target_properties(loader::${name} PROPERTIES IMPORTED_LOCATION ${LOADER_${name}}
                                                   INTERFACE_INCLUDE_DIRECTORIES ${HEADERS_${name}})
endfunction()

find_loader(opencl CL/cl.h OpenCL)
find_loader(level_zero level_zero/ze_api.h ze_loader)
find_loader(hsa hsa/hsa_ext_amd.h hsa-runtime64)

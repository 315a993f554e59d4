find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)

# Loading shared libraries would be a large part of the time that a small stack dump takes.
function(prefer_static target)
  add_library(${target} INTERFACE)
  foreach(name IN LISTS ARGN)
    if(HANGTRAP_STATIC)
      find_library(path_of_${name} lib${name}.a REQUIRED NO_CACHE)
    else()
      find_library(path_of_${name} NAMES lib${name}.a ${name} REQUIRED NO_CACHE)
    endif()
    target_link_libraries(${target} INTERFACE ${path_of_${name}})
  endforeach()
endfunction()

# For programs that load no library. The linker warns about dlopen and NSS, which would need the build machine's
# glibc at run time. Its dependency file determines which licences a package must include.
function(link_statically_if_enabled program)
  if(HANGTRAP_STATIC)
    set_target_properties(${program} PROPERTIES LINKS_STATICALLY ON)
    target_link_options(${program} PRIVATE -static
                        -Wl,--fatal-warnings,--dependency-file=${PROJECT_BINARY_DIR}/${program}.inputs)
  endif()
endfunction()

prefer_static(formatting fmt)
prefer_static(elfutils dw elf z)
prefer_static(unwinding unwind-x86_64 unwind lzma)
prefer_static(inflation deflate lzma zstd z)
prefer_static(disassembly Zydis)
prefer_static(regular_expressions re2)
prefer_static(archiving archive nettle bz2 lz4 lzma zstd z)
prefer_static(hashing xxhash)

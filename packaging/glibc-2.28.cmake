# The toolchain for a package's dynamic parts: conda-forge's GCC and glibc 2.28, in the directory HANGTRAP_TOOLCHAIN.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES HANGTRAP_TOOLCHAIN)
set(CMAKE_C_COMPILER ${HANGTRAP_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${HANGTRAP_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-g++)

# The vendors' headers and loaders are Debian's, and are searched after the old C library's. Warnings are
# disabled because the regular build checks them.
set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)
set(CMAKE_C_FLAGS_INIT "-idirafter /usr/include -w")
set(CMAKE_CXX_FLAGS_INIT "-idirafter /usr/include -w")

# The symbols of the static C++ runtime are hidden, so that a GPU driver uses the system's.
set(static_runtime_flags "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL,--gc-sections,--as-needed,--build-id")
# Use DT_RUNPATH, as Debian's linker does: DT_RPATH would also apply to the libraries that a probe loads.
string(APPEND static_runtime_flags " -Wl,--enable-new-dtags")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${static_runtime_flags})
set(CMAKE_MODULE_LINKER_FLAGS_INIT ${static_runtime_flags})
# Debian's loaders require a newer glibc; the loaders on the user's system will match its glibc.
set(CMAKE_EXE_LINKER_FLAGS_INIT "${static_runtime_flags} -Wl,--allow-shlib-undefined")
# Part of libc itself only since 2.34.
set(CMAKE_C_STANDARD_LIBRARIES "-ldl -lpthread -lrt")
set(CMAKE_CXX_STANDARD_LIBRARIES "-ldl -lpthread -lrt")

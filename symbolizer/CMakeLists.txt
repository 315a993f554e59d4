hangtrap_layer(symbolizer evidence os)
target_link_options(symbolizer INTERFACE -Wl,--wrap=sigprocmask)
# libunwind also defines the symbols of the C++ runtime's unwinder, which must be linked first.
set(runtime_unwinder $<IF:$<BOOL:$<TARGET_PROPERTY:LINKS_STATICALLY>>,gcc_eh,gcc_s>)
target_link_libraries(symbolizer PRIVATE elfutils ${runtime_unwinder} unwinding inflation disassembly)

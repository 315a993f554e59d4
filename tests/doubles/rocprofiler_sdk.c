// rocprofiler-register finds a tool by this symbol.
void* rocprofiler_configure(void) {
  return 0;
}

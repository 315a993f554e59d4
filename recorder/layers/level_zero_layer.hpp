#pragma once

namespace hangtrap::probes {

/// If `getter` is the tracing layer's function that fills a dispatch table, returns a wrapper that also
/// installs the recorder in that table. Otherwise returns `getter`, which is the symbol `name` of `library`.
void* wrap_table_getter(void* library, const char* name, void* getter);

}  // namespace hangtrap::probes

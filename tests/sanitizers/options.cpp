// The options are compiled in, because the supervisor has no environment and no stderr, and because an
// environment variable would also affect the sanitized programs that tests crash on purpose.

extern "C" const char* __asan_default_options() {
  return "log_path=" REPORT_DIRECTORY "/report:log_exe_name=1:handle_abort=1:detect_stack_use_after_return=1";
}

extern "C" const char* __ubsan_default_options() {
  return "log_path=" REPORT_DIRECTORY "/report:log_exe_name=1:print_stacktrace=1";
}

// Threads are detached or abandoned by design.
extern "C" const char* __tsan_default_options() {
  return "log_path=" REPORT_DIRECTORY "/report:log_exe_name=1:report_thread_leaks=0";
}

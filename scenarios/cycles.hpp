#pragma once

// The runtime-independent part of the *-init scenarios.

#include <sys/wait.h>

#include "scenario.hpp"

namespace scenario {

inline std::vector<Parameter> make_init_parameters(const char* tools_description) {
  return {{"cycles", "3", repetition_type, "number of initialization and shutdown cycles"},
          {"threads", "2", count_type, "number of threads that run the cycles concurrently"},
          {"first",
           "alone",
           {"choice", "alone|race", "alone or race"},
           "whether the threads also race in the first initialization"},
          {"tools", "", file_type, tools_description},
          {"fork",
           "no",
           {"choice", "no|exit|use", "no, exit or use"},
           "fork after initialization; the child exits or uses the runtime"}};
}

template <class Work>
void run_in_child_process(Work work) {
  const pid_t child = fork();
  if (child < 0) fail("fork failed");
  if (child == 0) {
    work();
    // std::exit runs the runtime's exit handlers, which look for threads that do not exist in the child.
    std::exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) fail("the forked child died of signal ", WTERMSIG(status));
  // The child has already printed the reason.
  if (status != 0) std::_Exit(WEXITSTATUS(status));
}

/// `Session` initializes the runtime in its constructor, has use(), and shuts down in its destructor.
template <class Session>
void run_init_cycles(const Settings& settings) {
  send_heartbeat("start", 0);
  const auto initialize_once = [&] {
    const Session session;
    settings.exit_if_check_only();
    session.use(true);
  };
  settings["first"] == "race" ? run_in_child_process(initialize_once) : initialize_once();
  has_started_runtime = true;
  for (size_t cycle = 1; cycle <= settings.get_count("cycles"); ++cycle) {
    run_in_parallel(settings.get_count("threads"), settings.get_count("threads"), [&](size_t) {
      send_heartbeat("start", cycle);
      const Session session;
      send_heartbeat("use", cycle);
      session.use(false);
      send_heartbeat("shut down", cycle);
    });
  }
  if (settings["fork"] != "no") {
    const Session session;
    send_heartbeat("fork", 1);
    run_in_child_process([&] {
      if (settings["fork"] == "use") Session().use(false);
    });
  }
  send_heartbeat("exit", settings.get_count("cycles"));
}

}  // namespace scenario

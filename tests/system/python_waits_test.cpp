#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

/// Runs `check` with each interpreter that scripts/test installs, and with the system's.
void for_each_python(const std::function<void(const std::string& python)>& check) {
  StringList pythons{"/usr/bin/python3"};
  for (const std::string version : {"3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"})
    pythons.push_back(BUILD_DIRECTORY "/pythons/" + version + "/bin/python");
  std::erase_if(pythons, [](const std::string& python) { return !std::filesystem::exists(python); });
  if (pythons.empty()) skip_test("Python is not installed");
  for (const std::string& python : pythons) {
    INFO(python);
    check(python);
  }
}

std::map<std::string, json> index_by_key(const json& objects, const char* key) {
  std::map<std::string, json> index;
  for (const json& object : objects) index[object.value(key, "")] = object;
  return index;
}

std::map<std::string, json> capture_python_threads(pid_t pid) {
  return index_by_key(capture_stacks_json(pid)["processes"][0]["threads"], "python_name");
}

TEST_CASE("python waits: each kind of wait has its owner, or the threads that refer to its object") {
  for_each_python([](const std::string& python) {
    ChildProcess target({python, SOURCE_DIRECTORY "/tests/programs/python_waits.py"});
    auto threads = capture_python_threads(target.wait_until_blocked().get_pid());
    const std::tuple<std::string, const char*, const char*> expected_waits[] = {
        {"MainThread", "join", "bystander"},
        {"join", "join", "lock-holder"},
        {"lock", "python-lock", "lock-holder"},
        {"self", "python-lock", "self"},
        {"plain", "python-lock", nullptr},
        {"condition-lock", "python-lock", "condition-lock-holder"},
        {"rlock", "python-rlock", "rlock-holder"},
        {"import", "python-rlock", "import-holder"},
        {"result", "future", "single_0"},
        {"queued", "future", "single_0"},
        {"wait", "future", "single_0"},
        {"as-completed", "future", "single_0"},
        {"queued-in-pair", "future", nullptr},
        {"pool", "future", nullptr},
        {"queue", "queue", nullptr},
        {"simple-queue", "queue", nullptr},
        {"event", "event", nullptr},
        {"condition", "condition", nullptr},
        {"semaphore", "semaphore", nullptr},
        {"process-lock", "semaphore", nullptr},
        {"barrier", "barrier", nullptr}};
    for (const auto& [name, kind, owner] : expected_waits) {
      INFO(name);
      const json lock = threads.at(name).value("lock", json::object());
      CHECK(lock.value("kind", "") == kind);
      CHECK(lock.value("shared", false) == (name == "pool" || name == "process-lock"));
      // The main thread can join any thread that is not a daemon.
      if (name == "MainThread") {
        CHECK(lock.value("owner", 0) != 0);
      } else {
        CHECK(lock.value("owner", 0) == (owner != nullptr ? threads.at(owner).value("tid", 0) : 0));
      }
    }
    const auto get_referring_names = [&](const char* waiter) {
      const json tids = threads.at(waiter)["lock"].value("referring_threads", json::array());
      StringList names;
      for (const auto& [name, thread] : threads) {
        if (std::count(tids.begin(), tids.end(), thread["tid"]) != 0) names.push_back(name);
      }
      return names;
    };
    CHECK(get_referring_names("queue") == StringList{"producer"});
    CHECK(get_referring_names("event") == StringList{"setter"});
    CHECK(get_referring_names("queued-in-pair") == StringList{"pair_0", "pair_1"});
    CHECK(get_referring_names("barrier").empty());
    CHECK(threads["queue"]["lock"]["name"] == "batches");
    CHECK(threads["event"]["lock"]["name"] == "stop_event");
    CHECK(threads["abandoned"]["lock"]["owner"] == std::stoi(target.read_stdout()));
    CHECK_FALSE(threads["bystander"].contains("lock"));
    CHECK(threads["bystander"]["is_daemon"] == false);
    CHECK(threads["queue"]["is_daemon"] == true);
  });
}

TEST_CASE("python waits: a thread that waits for the GIL has its holder as the owner") {
  for_each_python([](const std::string& python) {
    ChildProcess target({"env", "PYTHON_GIL=1", python, SOURCE_DIRECTORY "/tests/programs/python_gil.py"});
    target.wait_for_output("ready");
    std::map<std::string, json> threads;
    for (const Deadline deadline = make_deadline(20s); Clock::now() < deadline;) {
      threads = capture_python_threads(target.get_pid());
      if (threads["waiter"].contains("lock") && threads["MainThread"].value("waiting_in", "") == "pause")
        break;
    }
    CHECK(threads["MainThread"]["holds_gil"] == true);
    CHECK(threads["waiter"]["lock"]["kind"] == "gil");
    CHECK(threads["waiter"]["lock"]["owner"] == target.get_pid());
  });
}

TEST_CASE("python waits: pending asyncio tasks have their stacks and the tasks that they await") {
  for_each_python([](const std::string& python) {
    ChildProcess target({python, SOURCE_DIRECTORY "/tests/programs/python_tasks.py", "100"});
    const json all_tasks =
        capture_stacks_json(target.wait_until_blocked().get_pid())["processes"][0].at("tasks");
    auto tasks = index_by_key(all_tasks, "name");
    const auto get_awaited_names = [&](const char* name) {
      StringList names;
      for (const size_t index : tasks.at(name).at("awaited_tasks"))
        names.push_back(all_tasks.at(index).at("name"));
      return names;
    };
    for (const char* name : {"Task-1", "direct", "gather", "wait", "wait_for", "shield"}) {
      INFO(name);
      CHECK(get_awaited_names(name) == StringList{"leaf"});
    }
    if (tasks.contains("group")) CHECK(get_awaited_names("group") == StringList{"member"});
    CHECK(get_awaited_names("leaf").empty());
    CHECK_FALSE(tasks.contains("finished"));
    CHECK(tasks["leaf"]["tid"] == target.get_pid());
    CHECK(get_function_names(tasks["leaf"], "python_frames") ==
          StringList{"generate_items", "read_items", "run_leaf"});
    CHECK(tasks["leaf"]["python_frames"][0]["line"] == 7);
    CHECK(tasks["leaf"]["python_frames"][1]["line"] == 11);
    CHECK_THAT(run_hangtrap({"stacks", "--names-only", target.get_pid_string()}).out,
               Contains("100 asyncio tasks \"sleeper\""));
  });
}

}  // namespace
}  // namespace hangtrap::test

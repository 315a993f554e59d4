#include "harness/chaos/run_chaos.hpp"

#include <sys/mman.h>

#include "evidence/decision_log.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/probe_libraries.hpp"
#include "os/process/procfs.hpp"
#include "symbolizer/python/python_layout.hpp"

namespace hangtrap::harness {

namespace chaos = probes::chaos;

namespace {

/// The seed gives the rest of a passing run's delays.
constexpr size_t max_passing_run_delay_count = 4;

void write_python_offsets(chaos::SharedState& state) {
  const auto narrow = [](uint64_t offset) { return static_cast<uint32_t>(offset); };
  for (int minor = chaos::min_python_minor; minor <= chaos::max_python_minor; ++minor) {
    // These versions have fixed layouts, for which no memory is read.
    const symbolizer::PythonLayout layout = symbolizer::read_python_layout({}, 0, minor).value();
    state.python_offsets[minor - chaos::min_python_minor] = {
        narrow(layout.frame),    narrow(layout.caller),
        narrow(layout.code),     narrow(layout.instruction),
        narrow(layout.file),     narrow(layout.name),
        narrow(layout.bytecode), layout.frame_in_record ? static_cast<int32_t>(*layout.frame_in_record) : -1};
  }
}

void write_delay_rules(chaos::SharedState& state, const ChaosSchedule& schedule) {
  state.rule_budget_us = static_cast<uint64_t>(schedule.budget.count());
  for (const ChaosDelay& delay : schedule.delays) {
    state.rules[state.rule_count++] = {compute_instruction_key(delay.site),
                                       static_cast<uint32_t>(delay.site.context.value_or(0)),
                                       static_cast<uint32_t>(delay.duration.count()),
                                       static_cast<uint32_t>(delay.visit.value_or(0)),
                                       delay.thread_index.value_or(chaos::any_thread),
                                       delay.site.context.has_value(),
                                       delay.site.is_after};
  }
}

}  // namespace

void RunChaos::StateUnmapper::operator()(chaos::SharedState* state) const {
  ::munmap(state, sizeof *state);
}

RunChaos::RunChaos(const ChaosSetting& setting, ChaosSession& session, Run& run)
    : setting_(setting), session_(session), run_(run) {
  if (!setting_.is_enabled) return;
  record_.seed = setting_.seed || setting_.schedule
                     ? setting_.seed.value_or(0)
                     : session_.call_planner(run_.configuration, std::mem_fn(&SeedPlanner::choose_seed));
  run_.chaos = record_;
}

void RunChaos::create_state(const std::string& name) {
  file_ = os::FileDescriptor(::memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // Sealed, so that the program cannot truncate the mapped memory.
  const bool has_size = ::ftruncate(file_.get(), sizeof(chaos::SharedState)) == 0 &&
                        ::fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0;
  void* memory = has_size ? ::mmap(nullptr, sizeof(chaos::SharedState), PROT_READ | PROT_WRITE, MAP_SHARED,
                                   file_.get(), 0)
                          : MAP_FAILED;
  if (memory == MAP_FAILED)
    throw std::runtime_error("--chaos needs 2 MiB of shared memory (see ulimit -v and -f): " +
                             os::get_last_error().message());
  state_.reset(static_cast<chaos::SharedState*>(memory));
}

void RunChaos::start_perturbation(std::vector<std::string>& environment) {
  if (!setting_.is_enabled) return;
  // Random, since the path can refer to an unrelated file on another node.
  const std::string name = fmt::format("hangtrap-chaos-{:08x}", std::random_device()());
  create_state(name);
  os::set_variable(environment, chaos::state_variable, name + ':' + os::get_descriptor_path(file_.get()));
  os::preload_probe(environment, "chaos");

  const auto fields = chaos::SeedFields::decode(record_.seed);
  const std::optional<ChaosSchedule>& schedule = setting_.schedule;
  state_->seed = record_.seed;
  write_python_offsets(*state_);
  if (schedule) write_delay_rules(*state_, *schedule);
  max_injected_time_ = schedule ? schedule->budget : std::chrono::microseconds(fields.get_max_injected_us());
  if (schedule ? schedule->restricts_affinity : fields.disturbance == chaos::Disturbance::affinity)
    record_.cpu_count = state_->restricts_affinity = 1;
  start_time_ = Clock::now();
  if (schedule ? schedule->has_load : fields.disturbance == chaos::Disturbance::load) {
    const auto natural_duration =
        session_.call_planner(run_.configuration, std::mem_fn(&SeedPlanner::get_natural_duration));
    record_.load_thread_count =
        load_.emplace(record_.seed, start_time_ + 3 * natural_duration).get_thread_count();
  }
}

std::chrono::nanoseconds RunChaos::read_injected_time() const {
  // The limit keeps a program that overwrites the state from suspending the watchdog.
  return std::chrono::nanoseconds(std::min(__atomic_load_n(&state_->injected_ns, __ATOMIC_RELAXED),
                                           static_cast<uint64_t>(max_injected_time_.count())));
}

std::chrono::nanoseconds RunChaos::take_injected_time() {
  if (!state_) return {};
  const std::chrono::nanoseconds previous = taken_time_;
  taken_time_ = std::max(previous, read_injected_time());
  return taken_time_ - previous;
}

void RunChaos::finish_run() {
  if (!state_) return;
  const auto duration = std::chrono::ceil<std::chrono::microseconds>(Clock::now() - start_time_);
  load_.reset();
  const bool has_failed = is_failure(run_);
  const ChaosObservation observation(*state_);
  SiteLocator& locator = session_.get_locator();
  record_.injected_time = std::chrono::ceil<std::chrono::microseconds>(read_injected_time());
  for (auto& [site_index, delay] :
       observation.list_delays(has_failed ? chaos::max_rule_count : max_passing_run_delay_count)) {
    if (has_failed) delay.site.location = locator.locate_site(observation.describe_stack(site_index));
    record_.delays.push_back(std::move(delay));
  }
  for (const auto& [first, second] : observation.list_inversions()) {
    if (session_.register_inversion(observation.get_sites()[first].key, observation.get_sites()[second].key))
      record_.lock_order_inversions.push_back({locator.locate_stack(observation.describe_stack(first)),
                                               locator.locate_stack(observation.describe_stack(second))});
  }
  if (has_failed || run_.outcome == Outcome::pass) {
    session_.call_planner(run_.configuration, [&](SeedPlanner& planner) {
      planner.learn_sites(observation);
      if (has_failed) planner.learn_failed_delays(observation, record_.seed);
      planner.learn_result(record_, has_failed, duration);
    });
    if (observation.get_thread_count() == 0)
      add_missing_evidence(
          run_.missing_evidence,
          {"injected delays",
           "no process loaded the chaos probe; the program may be statically linked, or run in "
           "a container or on another node"});
  }
  log_decision("chaos", "run {}: seed {}, {} sites, {} delays, {} us injected", run_.number, record_.seed,
               observation.get_sites().size(), +state_->delay_count, record_.injected_time.count());
  run_.chaos = std::move(record_);
}

}  // namespace hangtrap::harness

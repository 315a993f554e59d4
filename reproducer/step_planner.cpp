#include "reproducer/step_planner.hpp"

#include <set>

namespace hangtrap::reproducer {
namespace {

constexpr uint64_t execution_status = 0x11d3;
constexpr const char* missing_object_reason =
    "they use an object whose creation call is not in the reproducer";

bool has_argument_kind(const GpuCall& call, OperandKind operand_kind) {
  return std::ranges::count(call.arguments, operand_kind, &Operand::kind) != 0;
}

class StepPlanner {
 public:
  StepPlanner(const CallTrace& trace, const CallSelection& selection, const StubKernels& stub_kernels,
              KernelMode kernel_mode)
      : trace_(trace),
        selection_(selection),
        stub_kernels_(stub_kernels),
        kernel_mode_(kernel_mode),
        is_created_(trace.objects.size()) {
    for (size_t index = trace.calls.size(); index-- > 0;) {
      if (const auto signalled = get_signalled_event(trace.calls[index]))
        signals_[*signalled] = selection[index];
    }
  }

  /// Returns the reason why the call is omitted, or null if it is emitted.
  const char* plan_call(size_t index, ProgramStep& step) {
    const GpuCall& call = trace_.calls[index];
    const char* omission_reason =
        !selection_[index] ? "removed to keep the reproducer short" : find_omission_reason(index);
    if (omission_reason == nullptr) omission_reason = resolve_inputs(call, step);
    if (omission_reason == nullptr) omission_reason = resolve_kernel_arguments(call, step);
    if (const auto signalled = get_signalled_event(call)) signals_[*signalled] = omission_reason == nullptr;
    track_submission(call, omission_reason == nullptr);
    if (omission_reason != nullptr) return omission_reason;
    if (call.name == "cuStreamBeginCapture_v2") capturing_streams_.insert(call.get_number("stream"));
    if (call.name == "cuStreamEndCapture") capturing_streams_.erase(call.get_number("stream"));
    for_each_operand(call, [&](const Operand& operand) {
      for (const std::optional<uint32_t>& id : operand.objects) {
        if (id && operand.is_output() && !is_created_[*id])
          step.created_objects.push_back(*id), is_created_[*id] = true;
      }
    });
    return nullptr;
  }

 private:
  static std::optional<uint32_t> get_signalled_event(const GpuCall& call) {
    const Operand* signal = call.find_argument("signal");
    return signal != nullptr ? signal->get_object() : std::nullopt;
  }

  void track_submission(const GpuCall& call, bool is_emitted) {
    const bool waits = (call.category == CallCategory::poll && !call.is_not_ready) ||
                       call.name == "clFinish" || call.name == "clWaitForEvents";
    const auto list = call.category == CallCategory::append && is_emitted && !call.arguments.empty()
                          ? call.arguments[0].get_object()
                          : std::nullopt;
    const bool submits =
        list ? trace_.calls[trace_.objects[*list].create_call_index].name.ends_with("Immediate")
             : call.category == CallCategory::work && !waits && call.find_argument("queue") != nullptr;
    has_submitted_ = has_submitted_ || (submits && is_emitted);
    if (waits && has_submitted_) has_omitted_wait_ = !is_emitted;
  }

  const char* find_cuda_omission_reason(size_t index) const {
    const GpuCall& call = trace_.calls[index];
    if (call.name == "cuMemCreate" || call.name == "cuStreamBeginCaptureToGraph")
      return "the structures that they read are not recorded";
    if (call.name == "cuDevicePrimaryCtxRelease_v2" && index != trace_.fatal_call_index)
      return "they only change the reference count of a primary context";
    if (call.name == "cuStreamEndCapture" && !capturing_streams_.contains(call.get_number("stream")))
      return "the start of their capture is not in the reproducer";
    // Host memory can replace an unknown address only where the function accepts host memory.
    const auto is_unknown_device_memory = [&](const char* name, std::string_view host_direction) {
      const Operand* operand = call.find_argument(name);
      return operand != nullptr && !operand->get_object() &&
             call.name.find(host_direction) == std::string::npos && call.name != "cuMemcpy" &&
             call.name != "cuMemcpyAsync";
    };
    return is_unknown_device_memory("to", "DtoH") || is_unknown_device_memory("from", "HtoD")
               ? missing_object_reason
               : nullptr;
  }

  const char* find_omission_reason(size_t index) const {
    const GpuCall& call = trace_.calls[index];
    if (call.category == CallCategory::other) return "hangtrap cannot reproduce them";
    if (const char* reason = call.api == Api::cuda ? find_cuda_omission_reason(index) : nullptr)
      return reason;
    if (kernel_mode_ == KernelMode::real && call.name == "clCreateProgramWithBinary" &&
        call.get_number("code") == 0)
      return "their binaries are not recorded";
    const bool lists_nothing = call.category == CallCategory::enumerate &&
                               !analysis::is_initialization(call) && call.duration && !call.failed &&
                               std::ranges::all_of(call.arguments, [](auto& item) {
                                 return !item.is_output() || item.numbers.empty();
                               });
    if (call.category == CallCategory::query || lists_nothing ||
        (has_argument_kind(call, OperandKind::event_status) && call.get_number("name") != execution_status))
      return "queries without side effects";
    if (has_omitted_wait_ && frees_immediately(call, trace_) && index != trace_.fatal_call_index)
      return "the preceding wait is omitted, so the GPU could still be using what they free";
    if (call.is_not_ready)
      return "polls that found the work incomplete; the reproducer polls until it completes";
    const auto released = std::ranges::find(call.arguments, OperandKind::released, &Operand::kind);
    const bool is_nonfinal_release = released != call.arguments.end() && released->get_object() &&
                                     call.duration && !call.failed &&
                                     trace_.objects[*released->get_object()].release_call_index != index;
    return has_argument_kind(call, OperandKind::retained) || is_nonfinal_release
               ? "they only change reference counts; the final release is kept"
               : nullptr;
  }

  /// Waiting for an event that never completes would make the reproducer hang for an unrelated reason.
  bool will_complete(uint32_t event, const GpuCall& wait) const {
    if (const auto signal = signals_.find(event); signal != signals_.end()) return signal->second;
    const GpuCall& create_call = trace_.calls[trace_.objects[event].create_call_index];
    if (create_call.name == "clCreateUserEvent") return trace_.is_complete || create_call.is_event_unset;
    return trace_.get_descriptor().commands_create_events || trace_.is_complete || !wait.duration;
  }

  const char* resolve_inputs(const GpuCall& call, ProgramStep& step) const {
    bool has_all_inputs = true;
    for_each_operand(call, [&](const Operand& operand) {
      const bool is_handle = operand.kind >= OperandKind::handle && operand.kind <= OperandKind::handles;
      for (size_t value_index = 0; value_index < operand.objects.size() && !operand.is_output();
           ++value_index) {
        const std::optional<uint32_t> id = operand.kind == OperandKind::kernel_value
                                               ? get_argument_object(operand, trace_)
                                               : operand.objects[value_index];
        if (operand.name == "waits") {
          if (id && is_created_[*id] && will_complete(*id, call))
            step.waits.push_back(*id), step.read_objects.push_back(*id);
        } else if (id && is_created_[*id]) {
          (modifies_object(call, operand, *id) ? step.modified_objects : step.read_objects).push_back(*id);
        } else if ((is_handle && !is_default_stream(operand)) ||
                   (id && trace_.objects[*id].type != "mapping")) {
          has_all_inputs = false;
        }
      }
    });
    const bool only_waits = call.find_argument("waits") != nullptr &&
                            call.find_argument("event") == nullptr && call.find_argument("signal") == nullptr;
    return has_all_inputs && (!only_waits || !step.waits.empty()) ? nullptr : missing_object_reason;
  }

  bool modifies_object(const GpuCall& call, const Operand& operand, uint32_t id) const {
    const analysis::GpuObject& object = trace_.objects[id];
    if (operand.kind == OperandKind::released) return true;
    if (object.is_preexisting() || object.get_kind() == "context" ||
        operand.kind == OperandKind::kernel_value)
      return false;
    return call.category != CallCategory::create;
  }

  const char* resolve_kernel_arguments(const GpuCall& call, ProgramStep& step) {
    const Operand* kernel = call.find_argument("kernel");
    if (kernel == nullptr || kernel->kind != OperandKind::handle) return nullptr;
    if (!kernel->get_object() || trace_.objects[*kernel->get_object()].get_kind() != "kernel")
      return missing_object_reason;
    auto& arguments = arguments_[*kernel->get_object()];
    if (call.find_argument("index") != nullptr && !call.failed)
      arguments[call.get_number("index")] = get_argument_object(call.arguments.back(), trace_);
    if (call.category == CallCategory::set_property) return nullptr;
    if (arguments.size() < stub_kernels_.get_argument_types(*kernel->get_object()).size() && !call.failed)
      return "not all arguments of their kernels are known";
    for (const auto& entry : arguments) {
      if (entry.second) step.read_objects.push_back(*entry.second);
    }
    return nullptr;
  }

  const CallTrace& trace_;
  const CallSelection& selection_;
  const StubKernels& stub_kernels_;
  KernelMode kernel_mode_;
  std::vector<bool> is_created_;
  std::set<uint64_t> capturing_streams_;
  bool has_submitted_ = false;
  bool has_omitted_wait_ = false;
  /// For each event, whether the latest call that signals it is emitted. Before that call, whether the first
  /// one is selected.
  std::map<uint32_t, bool> signals_;
  std::map<uint32_t, std::map<uint64_t, std::optional<uint32_t>>> arguments_;
};

}  // namespace

std::vector<ProgramStep> plan_steps(const CallTrace& trace, const CallSelection& selection,
                                    const StubKernels& stub_kernels, KernelMode kernel_mode,
                                    Omissions& omissions) {
  // A signalling call that turns out to be omitted must not be waited for, so plan again without it.
  for (CallSelection feasible_selection = selection;;) {
    StepPlanner planner(trace, feasible_selection, stub_kernels, kernel_mode);
    std::vector<ProgramStep> steps;
    bool has_omitted_signal = false;
    omissions.clear();
    for (size_t index = 0; index < trace.calls.size(); ++index) {
      const GpuCall& call = trace.calls[index];
      ProgramStep step{index};
      const char* omission_reason = planner.plan_call(index, step);
      if (omission_reason == nullptr) steps.push_back(std::move(step));
      if (omission_reason == nullptr || call.category == CallCategory::other) continue;
      ++omissions[selection[index] && !feasible_selection[index] ? missing_object_reason : omission_reason]
                 [call.name];
      if (feasible_selection[index] && call.find_argument("signal") != nullptr &&
          call.find_argument("signal")->get_object())
        feasible_selection[index] = false, has_omitted_signal = true;
    }
    if (!has_omitted_signal) return steps;
  }
}

}  // namespace hangtrap::reproducer

#include "analysis/calls/gpu_objects.hpp"

#include <boost/core/demangle.hpp>
#include <map>
#include <set>

#include "analysis/calls/allocation_size.hpp"

namespace hangtrap::analysis {
namespace {

constexpr uint64_t context_platform = 0x1084;

class ObjectLinker {
 public:
  std::vector<GpuObject> objects;

  void link_call(GpuCall& call, size_t index) {
    for_each_operand(call, [&](Operand& operand) { link_input(call, operand, index); });
    for_each_operand(call, [&](Operand& operand) {
      for (size_t value_index = 0; operand.is_output() && value_index < operand.numbers.size(); ++value_index)
        operand.objects[value_index] =
            register_object(call, operand.symbolic_name, operand.numbers[value_index], index);
    });
  }

 private:
  using ObjectIdMap = std::map<uint64_t, uint32_t>;

  std::optional<uint32_t> find_by_handle(const GpuCall& call, uint64_t handle) {
    // A forked child inherits its parent's handles, which are also stored under pid 0.
    for (const pid_t pid : {call.pid, pid_t{0}}) {
      const ObjectIdMap& table = handles_[{call.api, pid}];
      if (const auto found = table.find(handle); found != table.end()) return found->second;
    }
    return std::nullopt;
  }

  std::optional<uint32_t> find_by_address(const GpuCall& call, uint64_t address) {
    const ObjectIdMap& table = memory_[{call.api, call.pid}];
    const auto after = table.upper_bound(address);
    if (after == table.begin()) return std::nullopt;
    const GpuObject& found = objects[std::prev(after)->second];
    return address - found.address < found.size.value_or(1) ? std::optional(std::prev(after)->second)
                                                            : std::nullopt;
  }

  void link_input(const GpuCall& call, Operand& operand, size_t index) {
    operand.objects.assign(operand.numbers.size(), std::nullopt);
    for (size_t value_index = 0; value_index < operand.numbers.size(); ++value_index) {
      const uint64_t number = operand.numbers[value_index];
      std::optional<uint32_t>& object = operand.objects[value_index];
      switch (operand.kind) {
        case OperandKind::properties:
          if (value_index % 2 == 1 && operand.numbers[value_index - 1] == context_platform)
            object = find_by_handle(call, number);
          break;
        case OperandKind::handle:
          object = operand.symbolic_name.empty()
                       ? find_by_handle(call, number)
                       : register_object(call, operand.symbolic_name, number, index);
          break;
        case OperandKind::handles:
          object = find_by_handle(call, number);
          break;
        case OperandKind::kernel_value:
          object = find_by_handle(call, number);
          if (!object || objects[*object].release_call_index) object = find_by_address(call, number);
          break;
        case OperandKind::memory:
          object = find_by_address(call, number);
          break;
        case OperandKind::retained:
        case OperandKind::released:
          object = find_by_handle(call, number);
          if (object && !call.failed && objects[*object].create_call_index < index)
            update_reference_count(call, operand.kind, *object, index);
          break;
        default:
          break;
      }
    }
  }

  void update_reference_count(const GpuCall& call, OperandKind operand_kind, uint32_t object, size_t index) {
    if (owners_[object] != call.pid) return;
    // A queue keeps its context alive, so the program can retain a context whose count has reached zero.
    references_[object] += operand_kind == OperandKind::retained ? 1 : -1;
    objects[object].release_call_index = references_[object] <= 0 ? std::optional(index) : std::nullopt;
    if (!objects[object].release_call_index) return;
    const uint64_t address = objects[object].address;
    memory_[{call.api, call.pid}].erase(address);
    if (const auto shadowed_mapping = shadowed_mappings_.extract(object))
      handles_[{call.api, call.pid}][address] = memory_[{call.api, call.pid}][address] =
          shadowed_mapping.mapped();
  }

  std::optional<uint32_t> register_object(const GpuCall& call, const std::string& type, uint64_t handle,
                                          size_t index) {
    GpuObject object{.type = type,
                     .address = handle,
                     .create_call_index = index,
                     .devices = get_call_devices(call, objects)};
    const ObjectIdMap& process_handles = handles_[{call.api, call.pid}];
    if (const auto existing = process_handles.find(handle); existing != process_handles.end() &&
                                                            object.is_preexisting() &&
                                                            objects[existing->second].type == type)
      return existing->second;
    object.number = object_counts_[{call.pid, type}]++;
    if (object.is_device()) object.devices = {object.number};
    // CUDA identifies a device by its ordinal.
    if (type == "CUcontext") object.devices = {static_cast<uint32_t>(call.get_number("device"))};
    if (object.get_kind() != "event") object.size = get_allocation_size(call);
    for_each_operand(call, [&](const Operand& call_operand) {
      if (call_operand.kind == OperandKind::name) object.name = call_operand.text;
      if (call_operand.name == "original" && call_operand.get_object())
        object.name = objects[*call_operand.get_object()].name;
      if (call_operand.kind == OperandKind::code && !call_operand.numbers.empty())
        object.code_hash = call_operand.get_number();
      if (call_operand.get_object() && !call_operand.is_output() && !object.code_hash &&
          object.get_kind() != "event")
        object.code_hash = objects[*call_operand.get_object()].code_hash;
    });
    const auto id = static_cast<uint32_t>(objects.size());
    if (const auto existing = process_handles.find(handle);
        type == "mapping" && existing != process_handles.end() && objects[existing->second].type == type &&
        !objects[existing->second].release_call_index)
      shadowed_mappings_[id] = existing->second;
    handles_[{call.api, call.pid}][handle] = handles_[{call.api, 0}][handle] = id;
    if (type == "memory" || type == "mapping") memory_[{call.api, call.pid}][handle] = id;
    objects.push_back(std::move(object));
    references_.push_back(1);
    owners_.push_back(call.pid);
    return id;
  }

  std::map<std::pair<Api, pid_t>, ObjectIdMap> handles_;
  std::map<std::pair<Api, pid_t>, ObjectIdMap> memory_;
  std::map<std::pair<pid_t, std::string>, uint32_t> object_counts_;
  /// A region can be mapped again, at the same address, before it is unmapped.
  std::map<uint32_t, uint32_t> shadowed_mappings_;
  std::vector<int64_t> references_;
  std::vector<pid_t> owners_;
};

/// Returns, for each object, the earlier calls that determine its state.
std::vector<std::vector<size_t>> find_setup_calls(const std::vector<GpuCall>& calls,
                                                  const std::vector<GpuObject>& objects,
                                                  const std::vector<bool>& recent) {
  std::vector<std::vector<size_t>> setup_calls(objects.size());
  std::map<std::tuple<uint32_t, std::string_view, uint64_t>, size_t> settings;
  for (size_t index = 0; index < calls.size(); ++index) {
    const GpuCall& call = calls[index];
    if (recent[index] || call.arguments.empty() || call.failed) continue;
    const auto released = std::ranges::find(call.arguments, OperandKind::released, &Operand::kind);
    const Operand& target_operand = released != call.arguments.end() ? *released : call.arguments.front();
    if (!target_operand.get_object()) continue;
    const uint32_t target_id = *target_operand.get_object();
    const bool is_immediate = calls[objects[target_id].create_call_index].name.ends_with("Immediate");
    if (call.category == CallCategory::reset) setup_calls[target_id].clear();
    if (call.category == CallCategory::set_property)
      settings[{target_id, call.find_argument("index") != nullptr ? "" : std::string_view(call.name),
                call.get_number("index")}] = index;
    if (call.category == CallCategory::reference_count || call.category == CallCategory::build ||
        (call.category == CallCategory::append && !is_immediate))
      setup_calls[target_id].push_back(index);
  }
  for (const auto& [key, index] : settings) setup_calls[std::get<0>(key)].push_back(index);
  // A retain and a following release cancel out.
  for (std::vector<size_t>& indexes : setup_calls) {
    std::vector<size_t> remaining;
    const auto has_operand_kind = [&](size_t index, OperandKind operand_kind) {
      return calls[index].arguments.back().kind == operand_kind;
    };
    for (const size_t index : indexes)
      has_operand_kind(index, OperandKind::released) && !remaining.empty() &&
              has_operand_kind(remaining.back(), OperandKind::retained)
          ? remaining.pop_back()
          : remaining.push_back(index);
    indexes = std::move(remaining);
  }
  return setup_calls;
}

}  // namespace

std::string GpuObject::get_kind() const {
  std::string_view short_name = type;
  for (const std::string_view start : {"cl_", "ze_", "hsa_", "command_", "CUmemGeneric", "CU", "hip"}) {
    if (short_name.starts_with(start)) short_name.remove_prefix(start.size());
  }
  for (const std::string_view end : {"_t", "_handle", "Handle", "_id"}) {
    if (short_name.ends_with(end)) short_name.remove_suffix(end.size());
  }
  std::string kind = short_name == "mem"     ? "buffer"
                     : short_name == "agent" ? "device"
                                             : std::string(short_name);
  if (!kind.empty()) kind[0] = static_cast<char>(std::tolower(kind[0]));
  return kind;
}

std::string demangle_kernel_name(std::string_view name) {
  return name.starts_with("_Z") ? boost::core::demangle(std::string(name).c_str()) : std::string(name);
}

std::vector<GpuObject> link_objects(std::vector<GpuCall>& calls) {
  ObjectLinker linker;
  for (size_t index = 0; index < calls.size(); ++index) linker.link_call(calls[index], index);
  return std::move(linker.objects);
}

std::vector<uint32_t> get_call_devices(const GpuCall& call, const std::vector<GpuObject>& objects) {
  std::vector<uint32_t> named;
  std::vector<uint32_t> inherited;
  for (const Operand& operand : call.arguments) {
    for (const std::optional<uint32_t>& id : operand.objects) {
      if (!id || operand.is_output()) continue;
      if (objects[*id].is_device()) named.push_back(objects[*id].number);
      if (inherited.empty()) inherited = objects[*id].devices;
    }
  }
  return named.empty() ? inherited : named;
}

bool is_blocked_by_unset_event(const std::vector<GpuCall>& calls) {
  // Events that cannot complete, and queues that have a command which waits for one.
  std::set<uint32_t> blocked;
  bool has_open_call = false;
  for (const GpuCall& call : calls) {
    if (call.is_event_unset && call.result && call.result->get_object())
      blocked.insert(*call.result->get_object());
    const auto is_blocked = [&](const char* name) {
      const Operand* operand = call.find_argument(name);
      return operand != nullptr && std::ranges::any_of(operand->objects, [&](const auto& id) {
               return id && blocked.contains(*id);
             });
    };
    const bool waits = (call.category == CallCategory::work || call.category == CallCategory::poll) &&
                       !call.failed && (is_blocked("waits") || is_blocked("queue"));
    if (!call.duration && !waits) return false;
    has_open_call = has_open_call || !call.duration;
    for (const char* name : {"queue", "event"}) {
      if (const Operand* operand = call.find_argument(name);
          waits && operand != nullptr && operand->get_object())
        blocked.insert(*operand->get_object());
    }
  }
  return has_open_call;
}

std::vector<bool> add_setup_calls(const std::vector<GpuCall>& calls, const std::vector<GpuObject>& objects,
                                  std::vector<bool> recent, UnusedObjects unused) {
  const std::vector<std::vector<size_t>> setup_calls = find_setup_calls(calls, objects, recent);
  std::vector<bool> is_needed(objects.size());
  std::vector<size_t> worklist;
  const auto keep_call = [&](size_t index) {
    if (!recent[index]) recent[index] = true, worklist.push_back(index);
  };
  const auto require_object = [&](uint32_t id) {
    const CallCategory origin = calls[objects[id].create_call_index].category;
    if (is_needed[id] || (origin != CallCategory::create && origin != CallCategory::enumerate)) return;
    is_needed[id] = true;
    keep_call(objects[id].create_call_index);
    std::ranges::for_each(setup_calls[id], keep_call);
  };
  std::set<pid_t> initialised;
  for (size_t index = 0; index < calls.size(); ++index) {
    if (recent[index]) worklist.push_back(index);
    if (is_initialization(calls[index]) && initialised.insert(calls[index].pid).second) keep_call(index);
  }
  for (uint32_t id = 0; id < objects.size(); ++id) {
    if (!objects[id].release_call_index && unused == UnusedObjects::kept) require_object(id);
  }
  while (!worklist.empty()) {
    const GpuCall& call = calls[worklist.back()];
    worklist.pop_back();
    for_each_operand(call, [&](const Operand& operand) {
      for (const std::optional<uint32_t>& id : operand.objects) {
        if (id) require_object(*id);
      }
    });
  }
  return recent;
}

std::vector<size_t> sort_by_effective_time(std::vector<GpuCall>& calls) {
  std::vector<std::pair<std::chrono::nanoseconds, size_t>> order;
  for (const GpuCall& call : calls) {
    const bool creates_object = call.result || std::ranges::any_of(call.arguments, &Operand::is_output);
    order.emplace_back(creates_object && call.duration ? call.start + *call.duration : call.start,
                       order.size());
  }
  std::ranges::sort(order);
  std::vector<GpuCall> sorted;
  sorted.reserve(calls.size());
  std::vector<size_t> former_indexes;
  former_indexes.reserve(calls.size());
  for (const auto& item : order) sorted.push_back(std::move(calls[former_indexes.emplace_back(item.second)]));
  calls = std::move(sorted);
  return former_indexes;
}

}  // namespace hangtrap::analysis

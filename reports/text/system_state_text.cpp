#include "reports/text/system_state_text.hpp"

#include <fmt/format.h>

#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"
#include "reports/text/stack_text.hpp"

namespace hangtrap::reports {
namespace {

void write_heading(TextWriter& writer, std::string_view heading) {
  writer.start_paragraph();
  writer.write_line(heading, Emphasis::bold);
}

void write_properties(TextWriter& writer, const std::vector<Setting>& properties) {
  for (const Setting& property : properties) {
    const bool is_multiline = property.value.find('\n') != std::string::npos;
    writer.write_line(fmt::format("  {}: {}", property.name, is_multiline ? "" : property.value));
    for (std::string_view remaining = is_multiline ? std::string_view(property.value) : "";
         !remaining.empty();) {
      std::string line(os::take_until(remaining, '\n'));
      std::ranges::replace(line, '\t', ' ');
      writer.write_line("    " + line);
    }
  }
}

std::vector<Setting> list_device_properties(const Device& device) {
  std::vector<Setting> properties;
  if (device.memory_total) properties.push_back({"memory", format_byte_size(*device.memory_total)});
  if (device.memory_used) properties.push_back({"memory used", format_byte_size(*device.memory_used)});
  std::vector<std::string> process_descriptions;
  for (const GpuProcess& gpu_process : device.processes) {
    process_descriptions.push_back(fmt::format(
        "process {}{}{}", gpu_process.pid, gpu_process.name.empty() ? "" : " \"" + gpu_process.name + '"',
        gpu_process.memory_bytes ? " with " + format_byte_size(*gpu_process.memory_bytes) : ""));
  }
  properties.push_back({"held by", process_descriptions.empty()
                                       ? "no visible process"
                                       : fmt::format("{}", fmt::join(process_descriptions, ", "))});
  properties.insert(properties.end(), device.properties.begin(), device.properties.end());
  return properties;
}

void write_device_changes(TextWriter& writer, const SystemState& state, const SystemState& initial_state) {
  write_heading(writer, "Changed since before the first run");
  for (const Device& initial_device : initial_state.devices) {
    const auto device = std::ranges::find_if(
        state.devices, [&](const Device& candidate) { return candidate.is_same_device(initial_device); });
    if (device == state.devices.end()) {
      writer.write_line(fmt::format("  {} is no longer present", to_string(initial_device)));
      continue;
    }
    const std::vector<Setting> properties = list_device_properties(*device);
    for (const Setting& initial_property : list_device_properties(initial_device)) {
      const auto property = std::ranges::find(properties, initial_property.name, &Setting::name);
      if (property != properties.end() && property->value == initial_property.value) continue;
      const std::string value =
          property != properties.end() ? std::string(property->value) : "no longer readable";
      const bool is_multiline = (initial_property.value + value).find('\n') != std::string::npos;
      writer.write_line(fmt::format("  {} {}: {}", initial_device.pci, initial_property.name,
                                    is_multiline ? "see below" : initial_property.value + " -> " + value));
    }
  }
}

}  // namespace

std::string format_byte_size(uint64_t bytes) {
  if (bytes != 0 && bytes < os::MiB)
    return bytes < 10 * os::KiB ? format_count(bytes, "byte") : fmt::format("{} KiB", bytes / os::KiB);
  const double mebibytes = static_cast<double>(bytes) / os::MiB;
  return mebibytes < 1024 ? fmt::format("{:.0f} MiB", mebibytes)
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

std::string to_string(const Device& device) {
  return fmt::format("{} {} ({}{}{})", device.pci, device.name,
                     device.driver == "none" ? "no driver" : device.driver, device.isa.empty() ? "" : ", ",
                     device.isa);
}

std::string to_string(const analysis::Hint& hint) {
  if (hint.kind == analysis::HintKind::mixed_runtimes) {
    return fmt::format("a mix of runtime installations is loaded: {}", fmt::join(hint.libraries, " and "));
  }
  const std::string text =
      fmt::format("{} has code for {} but not for this {}", os::get_file_name(hint.libraries.at(0)),
                  fmt::join(hint.supported_isas, ", "), hint.isa);
  return hint.override_version.empty()
             ? text
             : text + "; to test that, vary HSA_OVERRIDE_GFX_VERSION=" + hint.override_version;
}

std::string to_string(const GpuMemoryLeak& memory_leak) {
  return fmt::format("{} of GPU memory on {} was still in use after run {} had exited",
                     format_byte_size(memory_leak.bytes), memory_leak.pci, memory_leak.after_run);
}

std::string to_string(const DriverDump& dump) {
  return fmt::format("The driver has a dump{} ({}{}{}){}",
                     dump.is_preexisting ? " from before the first run" : "", dump.description,
                     dump.pci.empty() ? "" : " of ", dump.pci,
                     dump.file.empty() ? "" : "; a copy is in the output directory as " + dump.file);
}

void write_drivers(TextWriter& writer, const SystemState& state, const SystemState* initial_state) {
  if (initial_state != nullptr && !initial_state->devices.empty())
    write_device_changes(writer, state, *initial_state);
  for (const Device& device : state.devices) {
    write_heading(writer, "GPU " + to_string(device));
    write_properties(writer, list_device_properties(device));
  }
  if (!state.drivers.empty()) write_heading(writer, "Drivers");
  write_properties(writer, state.drivers);
}

void write_runtimes(TextWriter& writer, const SystemState& state) {
  for (const Runtime& runtime : state.runtimes) {
    write_heading(writer, fmt::format("{}: {}", runtime.name,
                                      runtime.error.empty() ? format_count(runtime.devices.size(), "device")
                                                            : std::string(runtime.error)));
    for (const RuntimeDevice& device : runtime.devices) {
      writer.write_line("  " + device.name);
      for (const Setting& property : device.properties)
        writer.write_line(fmt::format("    {}: {}", property.name, property.value), Emphasis::dim);
    }
  }
}

void write_packages(TextWriter& writer, const SystemState& state) {
  if (!state.packages.empty()) write_heading(writer, "GPU packages");
  for (const Package& package : state.packages) {
    writer.write_line(fmt::format(
        "  {:<5} {} {}{}", package.manager, package.name, package.version,
        package.installed ? ", installed " + hangtrap::format_timestamp(*package.installed) : ""));
  }
}

void write_modules(TextWriter& writer, const std::vector<Module>& modules) {
  for (const Module& module : modules) {
    writer.write_line(
        fmt::format("  {:<40} {}{}", module.build_id.empty() ? "(no build id)" : std::string(module.build_id),
                    module.path, module.deleted ? " (deleted or replaced since it was loaded)" : ""));
    if (!module.architectures.empty())
      writer.write_line(fmt::format("  {:<40}   GPU code: {}", "", fmt::join(module.architectures, ", ")));
  }
}

void write_doctor_report(TextWriter& writer, const SystemState& state,
                         const std::vector<EvidenceAccess>& access) {
  writer.write_line(
      fmt::format("{}, {}", state.machine.os.empty() ? "Unknown OS" : state.machine.os.c_str(),
                  state.machine.kernel.empty() ? "unknown kernel" : state.machine.kernel.c_str()),
      Emphasis::bold);
  write_properties(writer, state.machine.properties);
  write_heading(writer, state.devices.empty() ? "No GPU" : format_count(state.devices.size(), "GPU"));
  for (const Device& device : state.devices) {
    writer.write_line(fmt::format("  {}{}", to_string(device),
                                  device.memory_total ? ", " + format_byte_size(*device.memory_total) : ""));
  }
  write_runtimes(writer, state);
  write_heading(writer, "Evidence available on this machine");
  for (const EvidenceAccess& evidence_access : access) {
    writer.write_line(fmt::format("  {:<4}{}{}{}", evidence_access.available ? "yes" : "no",
                                  evidence_access.evidence, evidence_access.available ? "" : ": ",
                                  evidence_access.advice));
  }
  write_missing_evidence(writer, state.missing_evidence);
}

}  // namespace hangtrap::reports

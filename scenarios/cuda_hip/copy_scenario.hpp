#pragma once

// Passes a buffer down a chain of streams on several devices. Each copy waits for the event of the one
// before, on another stream, and nothing else orders them.

#include <numeric>

#include "capacity.hpp"

namespace gpu {

inline scenario::Description describe_copy_scenario(const char* name, const scenario::Runtime& runtime) {
  return {name,
          runtime,
          "chains transfers by events across streams and devices",
          120,
          {{"size", "auto", scenario::size_value_type, "size of each buffer; auto is at most 16m"},
           {"queues", "2", scenario::count_type, "number of streams per device"},
           {"devices", "all", scenario::all_or_count_type, "number of devices to use"},
           {"iterations", "10", scenario::repetition_type, "number of iterations per run"}}};
}

struct Link {
  Context context;
  Handle stream;
  /// Recorded after the copy into `buffer`.
  Handle event;
  void* buffer;
};

struct Chain {
  std::vector<Link> links;
  size_t buffer_size;
  /// Pinned, because a copy from or to pageable memory would synchronize with the host.
  uint32_t* expected;
  uint32_t* actual;
};

inline void copy_through_chain(const Api& api, const Chain& chain, size_t iteration) {
  uint32_t* expected_end = chain.expected + chain.buffer_size / 4;
  std::iota(chain.expected, expected_end, static_cast<uint32_t>(iteration) * 2654435761U);

  scenario::send_heartbeat("enqueue", iteration);
  const Link* previous = nullptr;
  for (const Link& link : chain.links) {
    api.make_current(link.context);
    if (previous == nullptr) {
      api.copy_to_device(link.buffer, chain.expected, chain.buffer_size, link.stream);
    } else {
      api.enqueue_event_wait(link.stream, previous->event, 0);
      api.copy_across_devices(link.buffer, previous->buffer, chain.buffer_size, link.stream);
    }
    api.record_event(link.event, link.stream);
    previous = &link;
  }
  const Link& last = chain.links.back();
  api.copy_to_host(chain.actual, last.buffer, chain.buffer_size, last.stream);

  scenario::send_heartbeat("wait", iteration);
  api.synchronize_stream(last.stream);
  const uint32_t* mismatch = std::mismatch(chain.expected, expected_end, chain.actual).first;
  if (mismatch != expected_end) scenario::fail("wrong data at byte ", (mismatch - chain.expected) * 4);
}

template <class VendorApi>
void run_copy_scenario(const scenario::Settings& settings) {
  scenario::send_heartbeat("start", 0);
  const VendorApi api;
  const std::vector<int> devices = settings.select_devices(find_devices(api));
  print_device_names(api, devices);
  settings.exit_if_check_only();
  const size_t link_count = devices.size() * settings.get_count("queues");
  const size_t size = scenario::choose_buffer_size(settings, get_capacity(api, devices[0]),
                                                   16 * scenario::MiB, link_count + 2);

  std::vector<Link> links;
  for (size_t index = 0; index < link_count; ++index) {
    links.push_back({api.open_context(devices[index % devices.size()], true), make_stream(api),
                     create_object(api.create_event, disable_timing_event_flag),
                     create_object(api.allocate_memory, size)});
  }
  const Chain chain{links, size, make_pinned_buffer(api, size), make_pinned_buffer(api, size)};
  for (size_t iteration = 1; iteration <= settings.get_count("iterations"); ++iteration)
    copy_through_chain(api, chain, iteration);

  scenario::send_heartbeat("release", settings.get_count("iterations"));
  api.free_pinned(chain.expected);
  api.free_pinned(chain.actual);
  for (const Link& link : links) {
    api.make_current(link.context);
    api.synchronize_stream(link.stream);
    api.free_memory(link.buffer);
    api.destroy_event(link.event);
    api.destroy_stream(link.stream);
    api.close_context(link.context);
  }
}

}  // namespace gpu

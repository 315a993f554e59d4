#include "capture/process/mpi/mpi_recorder_access.hpp"

namespace hangtrap::capture {
namespace {

/// A corrupt pointer in the state must not cause an access to a device.
class NonDeviceMemory final : public os::ProcessMemory {
 public:
  explicit NonDeviceMemory(const symbolizer::ProcessImage& image) : memory_(image.memory) {
    std::ranges::copy_if(image.maps, std::back_inserter(device_maps_), &os::Mapping::is_device);
  }

  os::Result<size_t> read_into(uint64_t address, std::span<char> buffer) const override {
    if (std::ranges::any_of(device_maps_, [&](const os::Mapping& mapping) {
          return address < mapping.end && address + buffer.size() > mapping.start;
        }))
      return std::make_error_code(std::errc::bad_address);
    return memory_->read_into(address, buffer);
  }

 private:
  std::shared_ptr<const os::ProcessMemory> memory_;
  std::vector<os::Mapping> device_maps_;
};

}  // namespace

std::optional<MpiStateLocation> locate_mpi_state(const CapturedProcess& captured,
                                                 symbolizer::Symbolizer& symbolizer) {
  const std::string& maps = captured.raw.memory_info.maps;
  if (!captured.memory || maps.find(mpi::library_name) == std::string::npos) return std::nullopt;
  const symbolizer::ProcessImage image{captured.raw.live_thread, os::parse_maps(maps), captured.memory};
  const uint64_t address = symbolizer.find_variables(image, {mpi::state_symbol})[0];
  if (address == 0) return std::nullopt;
  return MpiStateLocation{std::make_shared<NonDeviceMemory>(image), address};
}

watchdog::CallProgress get_call_progress(const mpi::StateHeader& header) {
  if (header.status != mpi::RecorderStatus::recording || header.completed_count == 0) return {};
  const uint64_t now = mpi::read_coarse_time();
  const std::chrono::nanoseconds age(now - std::min(now, header.last_completion_time));
  return {header.completed_count, std::chrono::floor<Duration>(age)};
}

}  // namespace hangtrap::capture

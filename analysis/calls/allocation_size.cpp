#include "analysis/calls/allocation_size.hpp"

#include <map>

// The constants are from OpenCL's cl.h.
namespace hangtrap::analysis {
namespace {

uint64_t get_pixel_size(uint64_t order, uint64_t type) {
  // From CL_R to CL_ABGR.
  constexpr uint64_t first_order = 0x10b0;
  constexpr uint8_t channels[] = {1, 1, 2, 2, 3, 4, 4, 4, 1, 1, 2, 3, 4, 1, 2, 3, 4, 4, 4, 4};
  // From CL_SNORM_INT8 to CL_UNORM_INT_101010_2. A packed type holds all channels of a pixel.
  constexpr uint64_t first_type = 0x10d0;
  struct ChannelType {
    uint8_t size;
    bool is_packed = false;
  };
  constexpr ChannelType channel_types[] = {{1}, {2}, {1}, {2}, {2, true}, {2, true}, {4, true}, {1},      {2},
                                           {4}, {1}, {2}, {4}, {2},       {4},       {4, true}, {4, true}};
  if (order - first_order >= std::size(channels) || type - first_type >= std::size(channel_types)) return 1;
  const ChannelType channel_type = channel_types[type - first_type];
  return uint64_t{channel_type.size} * (channel_type.is_packed ? 1 : channels[order - first_order]);
}

std::optional<uint64_t> get_image_size(const GpuCall& call, const Operand& format) {
  constexpr uint64_t image_2d = 0x10f1, image_3d = 0x10f2, image_2d_array = 0x10f3, image_1d_array = 0x10f5;
  std::map<std::string, uint64_t> values_by_name;
  for (const Operand& operand : call.arguments) values_by_name[operand.name] = operand.get_number();
  values_by_name["type"] = call.name.ends_with("3D") ? image_3d : image_2d;
  if (const Operand* image = call.find_argument("image")) {
    for (const Operand& operand : image->fields) values_by_name[operand.name] = operand.get_number();
  }
  // An image created from a buffer is a view of memory that is already counted.
  if (values_by_name["buffer"] != 0) return std::nullopt;
  const uint64_t type = values_by_name["type"];
  uint64_t pixel_count = values_by_name["width"];
  if (type == image_2d || type == image_3d || type == image_2d_array) pixel_count *= values_by_name["height"];
  if (type == image_3d) pixel_count *= values_by_name["depth"];
  if (type == image_2d_array || type == image_1d_array) pixel_count *= values_by_name["array_size"];
  return pixel_count * get_pixel_size(format.fields[0].get_number(), format.fields[1].get_number());
}

}  // namespace

std::optional<uint64_t> get_allocation_size(const GpuCall& call) {
  if (const Operand* format = call.find_argument("format"); format != nullptr && format->fields.size() == 2)
    return get_image_size(call, *format);
  std::optional<uint64_t> size;
  for_each_operand(call, [&](const Operand& operand) {
    if (operand.name == "size") size = operand.get_number();
  });
  return size;
}

}  // namespace hangtrap::analysis

#include "symbolizer/reference_finder.hpp"

#include <set>

#include "os/files/file_io.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr uint64_t max_scanned_stack_size = 64 * os::KiB;
constexpr uint64_t max_scanned_function_size = 64 * os::KiB;
/// A larger allocation or variable is shared by unrelated threads.
constexpr uint64_t max_enclosing_size = 1 * os::KiB;
/// A pointer this far below an object on a stack is taken to point to a structure that contains it.
constexpr uint64_t max_stack_member_offset = 48;
/// Closures and argument structures are smaller than this.
constexpr uint64_t max_followed_allocation_size = 128;
constexpr size_t max_followed_pointer_count = 20'000;
constexpr uint64_t malloc_alignment = 16;
/// The size of a shared_ptr's control block, which precedes the object of make_shared.
constexpr uint64_t control_block_size = 16;

class ReferenceFinder {
 public:
  ReferenceFinder(AddressSpace& space, const ReferenceQuery& query)
      : space_(space), references_(query.objects.size()) {
    for (const ReferenceQuery::Thread& thread : query.threads)
      stacks_.insert(os::find_mapping(space.get_maps(), thread.stack_pointer));
    for (size_t index = 0; index < query.objects.size(); ++index) add_object(query.objects[index], index);
  }

  void scan_thread(const ReferenceQuery::Thread& thread, size_t thread_index) {
    std::set<size_t> objects;
    for (const uint64_t address : thread.code_addresses) {
      const std::set<size_t>& referenced_objects = scan_function(address);
      objects.insert(referenced_objects.begin(), referenced_objects.end());
    }
    if (const os::Mapping* stack = os::find_mapping(space_.get_maps(), thread.stack_pointer)) {
      const uint64_t size = std::min(stack->end - thread.stack_pointer, max_scanned_stack_size);
      for (const uint64_t pointer : read_words(thread.stack_pointer, size)) {
        match_address(pointer, objects);
        for (const uint64_t member : read_small_allocation(pointer)) match_address(member, objects);
      }
    }
    for (const size_t object : objects) references_[object].threads.push_back(thread_index);
  }

  std::vector<ObjectReferences> take_references() && { return std::move(references_); }

 private:
  void add_object(const ReferenceQuery::Object& object, size_t index) {
    const uint64_t lowest_address = std::ranges::min(object.possible_addresses);
    const uint64_t highest_address = std::ranges::max(object.possible_addresses);
    uint64_t variable_start = 0;
    if (const LoadedModule* module = space_.find_module_by_data(highest_address)) {
      modules_with_objects_.insert(module->index);
      const Symbol& symbol = module->file->get_symbol(highest_address - *module->bias);
      references_[index].variable_name = symbol.name;
      if (!symbol.name.empty()) variable_start = *module->bias + symbol.start;
      if (highest_address - variable_start < max_enclosing_size)
        objects_by_address_.emplace(variable_start, index);
    } else if (stacks_.contains(os::find_mapping(space_.get_maps(), lowest_address))) {
      for (uint64_t offset = 0; offset <= max_stack_member_offset; offset += sizeof(uint64_t))
        objects_by_address_.emplace((lowest_address & ~uint64_t{7}) - offset, index);
    } else if (const auto allocation = find_enclosing_allocation(highest_address)) {
      objects_by_address_.emplace(*allocation, index);
      objects_by_address_.emplace(*allocation + control_block_size, index);
    }
    for (const uint64_t address : object.possible_addresses) {
      if (address >= variable_start) objects_by_address_.emplace(address, index);
    }
  }

  /// Returns the usable size of the glibc allocation at `address`, if the word before it is a valid size.
  std::optional<uint64_t> read_allocation_size(uint64_t address) {
    constexpr uint64_t flag_bits = 7;
    constexpr uint64_t previous_in_use_bit = 1;
    const uint64_t size = space_.get_memory().read_value(address - 8).value_or(0) & ~flag_bits;
    if (size < 2 * malloc_alignment || size > max_enclosing_size || size % malloc_alignment != 0)
      return std::nullopt;
    const uint64_t next_header = space_.get_memory().read_value(address + size - 8).value_or(0);
    return (next_header & previous_in_use_bit) != 0 ? std::optional(size - 8) : std::nullopt;
  }

  std::optional<uint64_t> find_enclosing_allocation(uint64_t address) {
    for (uint64_t offset = address % malloc_alignment; offset < max_enclosing_size;
         offset += malloc_alignment) {
      if (const auto size = read_allocation_size(address - offset); size && offset < *size)
        return address - offset;
    }
    return std::nullopt;
  }

  std::vector<uint64_t> read_words(uint64_t address, size_t size) {
    const std::string bytes = space_.get_memory().read_bytes(address & ~uint64_t{7}, size);
    std::vector<uint64_t> words(bytes.size() / sizeof(uint64_t));
    if (!words.empty()) std::memcpy(words.data(), bytes.data(), words.size() * sizeof(uint64_t));
    return words;
  }

  std::vector<uint64_t> read_small_allocation(uint64_t pointer) {
    if (pointer % malloc_alignment != 0 || followed_pointer_count_ == max_followed_pointer_count) return {};
    const os::Mapping* mapping = os::find_mapping(space_.get_maps(), pointer);
    if (mapping == nullptr || mapping->inode != 0 || stacks_.contains(mapping)) return {};
    ++followed_pointer_count_;
    const auto size = read_allocation_size(pointer);
    return size && *size <= max_followed_allocation_size ? read_words(pointer, *size)
                                                         : std::vector<uint64_t>();
  }

  void match_address(uint64_t address, std::set<size_t>& objects) const {
    for (auto [entry, end] = objects_by_address_.equal_range(address); entry != end; ++entry)
      objects.insert(entry->second);
  }

  /// Takes each four bytes as an absolute address and as one that is relative to the next instruction, which
  /// is faster than decoding. A match by chance is unlikely.
  const std::set<size_t>& scan_function(uint64_t code_address) {
    const auto [entry, is_new] = objects_by_code_address_.try_emplace(code_address);
    const LoadedModule* module = is_new ? space_.find_module_by_code(code_address) : nullptr;
    const auto function = module != nullptr && modules_with_objects_.contains(module->index)
                              ? space_.find_function(code_address)
                              : std::nullopt;
    if (!function) return entry->second;
    const std::string code = space_.read_code(
        function->start, std::min(function->end - function->start, max_scanned_function_size));
    for (size_t end = sizeof(int32_t); end <= code.size(); ++end) {
      const auto operand = static_cast<uint64_t>(*read_at_offset<int32_t>(code, end - sizeof(int32_t)));
      match_address(operand, entry->second);
      match_address(function->start + end + operand, entry->second);
    }
    return entry->second;
  }

  AddressSpace& space_;
  std::vector<ObjectReferences> references_;
  std::multimap<uint64_t, size_t> objects_by_address_;
  std::set<const os::Mapping*> stacks_;
  std::set<uint32_t> modules_with_objects_;
  std::map<uint64_t, std::set<size_t>> objects_by_code_address_;
  size_t followed_pointer_count_ = 0;
};

}  // namespace

std::vector<ObjectReferences> find_references(AddressSpace& space, const ReferenceQuery& query) {
  // Variables are found only in modules that have been opened.
  for (const ReferenceQuery::Thread& thread : query.threads) {
    for (const uint64_t address : thread.code_addresses) space.find_module_by_code(address);
  }
  ReferenceFinder finder(space, query);
  for (size_t index = 0; index < query.threads.size(); ++index)
    finder.scan_thread(query.threads[index], index);
  return std::move(finder).take_references();
}

}  // namespace hangtrap::symbolizer

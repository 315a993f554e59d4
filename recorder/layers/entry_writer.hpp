#pragma once

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "recorder/apis/call_table.hpp"
#include "recorder/layers/thread_buffers.hpp"

namespace hangtrap::probes {

template <class T>
const T* to_pointer(uint64_t address) {
  return reinterpret_cast<const T*>(address);
}

inline void prefault_page(const uint64_t& word) {
  [[maybe_unused]] const uint64_t content = *static_cast<const volatile uint64_t*>(&word);
}

/// Copies the entries of `launch` out of the ring, unless they have been copied or overwritten by `position`.
inline void save_last_launch(LastLaunch& launch, uint64_t position) {
  if (launch.end_position == 0 || position - launch.start_position > thread_buffer_length) return;
  launch.version |= 1;
  launch.length = 0;
  for (const uint64_t entry_position : {launch.start_position, launch.end_position}) {
    const uint64_t* entry = &thread_recording_state.words[entry_position % thread_buffer_length];
    const uint64_t length = std::min<uint64_t>(std::bit_cast<EntryHeader>(*entry).length,
                                               std::size(launch.words) - launch.length);
    memcpy(launch.words + launch.length, entry, length * sizeof *entry);
    launch.length += length;
  }
  ++launch.version;
  launch.end_position = 0;
}

[[gnu::cold, gnu::noinline]] inline uint64_t enter_next_block(ThreadBuffer& thread_buffer) {
  const uint64_t position = align_entry_position(thread_buffer.position.load(std::memory_order_relaxed));
  save_last_launch(thread_buffer.last_launch, position);
  // A read fault also maps the neighbouring pages, which the reader has populated. A write fault does not.
  prefault_page(thread_recording_state.words[position % thread_buffer_length]);
  prefault_page(thread_recording_state.words[position % thread_buffer_length + block_length - 1]);
  return position;
}

[[gnu::always_inline]] inline uint64_t get_next_entry_position(ThreadBuffer& thread_buffer) {
  const uint64_t position = thread_buffer.position.load(std::memory_order_relaxed);
  return has_capacity_at(position) ? position : enter_next_block(thread_buffer);
}

/// Appends one entry to a thread buffer. recorder/reader/entry_decoder.cpp decodes this format.
class EntryWriter {
 public:
  [[gnu::always_inline]] EntryWriter(ThreadBuffer& thread_buffer, CallId call, bool is_end, uint64_t time)
      : thread_buffer_(thread_buffer),
        position_(get_next_entry_position(thread_buffer)),
        start_(&thread_recording_state.words[position_ % thread_buffer_length]),
        next_(start_ + 1),
        header_((std::bit_cast<uint64_t>(thread_buffer.owner) & ~(is_end ? get_pid_bits() : 0)) |
                std::bit_cast<uint64_t>(EntryHeader{.call = static_cast<uint16_t>(call) & entry_call_mask})) {
    write_word(time);
  }
  EntryWriter(const EntryWriter&) = delete;

  [[gnu::always_inline]] ~EntryWriter() {
    const auto length = static_cast<uint64_t>(next_ - start_);
    // Cache lines that the reader has accessed would delay the driver's next locked instruction.
    __builtin_prefetch(start_ + 256, 1);
    if (length > 8) __builtin_prefetch(start_ + 264, 1);
    // Stored as one word: bit fields would be stored separately, and reading them back as a word stalls.
    *start_ = header_ | length;
    thread_buffer_.position.store(position_ + length, std::memory_order_release);
  }

  uint64_t get_position() const { return position_; }

  void write_word(uint64_t word) { *next_++ = word; }

  /// Writes one word, or for a list a count and its items. With a constant `parameter`, the compiler
  /// eliminates the switch.
  [[gnu::always_inline]] void write_input(const Parameter& parameter, const uint64_t* values, size_t index) {
    const uint64_t value = values[index];
    const uint64_t length = values[parameter.length_index];
    switch (parameter.form) {
      case ParameterForm::handles:
        return write_words(value, value != 0 ? length : 0);
      case ParameterForm::short_number_pair:
        return write_word(2), write_word(value & UINT32_MAX), write_word(value >> 32);
      case ParameterForm::sizes:
        return write_sizes(value, length);
      case ParameterForm::three_sizes:
        return write_sizes(value, 3);
      case ParameterForm::kernel_value:
        // Writes only the bytes. The reader already has the length, and treats the end of the entry as a null
        // pointer.
        if (value != 0 && length >= 4 && length <= 16) return write_short_bytes(value, length);
        return write_bytes(value, value != 0 ? std::min(length, max_value_length) : 0);
      case ParameterForm::name:
      case ParameterForm::options:
      case ParameterForm::binary:
      case ParameterForm::binaries:
      case ParameterForm::sources:
      case ParameterForm::properties:
      case ParameterForm::structure:
        return value != 0 ? write_uncommon_input(parameter, values + index, length) : write_word(0);
      default:
        return write_word(value);
    }
  }

  [[gnu::noinline]] void write_inputs(const ParameterList& parameters, const uint64_t* values) {
    for (size_t index = 0; index < parameters.count; ++index)
      write_input(parameters.list[index], values, index);
  }

  [[gnu::always_inline]] void write_output(const Parameter& parameter, const uint64_t* values, size_t index,
                                           bool has_capacity_argument) {
    constexpr uint64_t context_devices = 0x1081;
    const uint64_t value = values[index];
    if (parameter.form == ParameterForm::handle_out)
      write_word(value != 0 ? *to_pointer<uint64_t>(value) : 0);
    if (parameter.form != ParameterForm::handles_out && parameter.form != ParameterForm::devices_out) return;
    const uint64_t count_address = values[parameter.length_index];
    if (value == 0 || count_address == 0 ||
        (parameter.form == ParameterForm::devices_out && values[1] != context_devices))
      return write_word(0);
    if (parameter.form == ParameterForm::devices_out)
      return write_words(value, *to_pointer<size_t>(count_address) / sizeof(void*));
    write_words(value, std::min<uint64_t>(*to_pointer<uint32_t>(count_address),
                                          has_capacity_argument ? values[index - 1] : UINT32_MAX));
  }

 private:
  static uint64_t get_pid_bits() { return std::bit_cast<uint64_t>(EntryHeader{.pid = (1U << 22) - 1}); }

  template <class T>
  static T load_unaligned(uint64_t address) {
    T value;
    memcpy(&value, to_pointer<void>(address), sizeof value);
    return value;
  }

  void write_words(uint64_t address, uint64_t count) {
    count = std::min(count, max_list_length);
    write_word(count);
    for (size_t index = 0; index < count; ++index) write_word(to_pointer<uint64_t>(address)[index]);
  }

  [[gnu::always_inline]] void write_sizes(uint64_t address, uint64_t dimensions) {
    if (address != 0 && dimensions == 1) [[likely]]
      return write_word(1), write_word(*to_pointer<uint64_t>(address));
    write_words(address, address != 0 ? std::min<uint64_t>(dimensions, 3) : 0);
  }

  void write_bytes(uint64_t address, uint64_t size) {
    // One memcpy would become `rep movsq`, which takes longer to start than this takes for a float4.
    for (; size >= 8; size -= 8, address += 8) write_word(load_unaligned<uint64_t>(address));
    if (size != 0) memcpy(next_++, to_pointer<void>(address), size);
  }

  /// `size` is from 4 to 16. Copies two chunks that may overlap.
  [[gnu::always_inline]] void write_short_bytes(uint64_t address, uint64_t size) {
    const auto copy_two_chunks = [&](uint64_t chunk_size) {
      memcpy(next_, to_pointer<char>(address), chunk_size);
      memcpy(reinterpret_cast<char*>(next_) + size - chunk_size,
             to_pointer<char>(address) + size - chunk_size, chunk_size);
    };
    size >= 8 ? copy_two_chunks(8) : copy_two_chunks(4);
    // Nothing follows a kernel argument, so an unused word is harmless.
    next_ += 2;
  }

  [[gnu::noinline]] void write_uncommon_input(const Parameter& parameter, const uint64_t* value,
                                              uint64_t length) {
    if (parameter.form == ParameterForm::structure)
      return write_structure(*find_structure_by_name(parameter.type_or_prefix), *value);
    if (parameter.form == ParameterForm::binaries &&
        (length == 0 || value[-1] == 0 || *to_pointer<const char*>(*value) == nullptr))
      return write_word(0);
    if (parameter.form == ParameterForm::binary || parameter.form == ParameterForm::binaries) {
      const CodeFragment binary_fragment =
          parameter.form == ParameterForm::binary
              ? CodeFragment{to_pointer<char>(*value), length}
              : CodeFragment{*to_pointer<const char*>(*value), *to_pointer<size_t>(value[-1])};
      return write_word(store_code(
          1, [](const void* fragment, size_t) { return *static_cast<const CodeFragment*>(fragment); },
          &binary_fragment));
    }
    if (parameter.form == ParameterForm::sources)
      return write_word(store_code(value[-1], get_source_fragment, value));
    if (parameter.form != ParameterForm::properties) {
      const size_t size = strnlen(to_pointer<char>(*value), max_text_length);
      return write_word(size), write_bytes(*value, size);
    }
    size_t count = 0;
    while (count < max_list_length && to_pointer<uint64_t>(*value)[count] != 0) count += 2;
    write_words(*value, count);
  }

  static CodeFragment get_source_fragment(const void* arguments, size_t index) {
    const auto* values = static_cast<const uint64_t*>(arguments);
    const char* text = to_pointer<const char*>(values[0])[index];
    const size_t length = values[1] != 0 ? to_pointer<size_t>(values[1])[index] : 0;
    return text == nullptr ? CodeFragment{"", 0} : CodeFragment{text, length != 0 ? length : strlen(text)};
  }

  void write_fields(const StructureRow& row, uint64_t address) {
    uint64_t values[max_argument_count]{};
    for (size_t index = 0; index < row.fields.count; ++index) {
      const uint64_t field = address + row.get_field_offset(index);
      values[index] = StructureRow::get_field_width(row.fields.list[index].form) == 4
                          ? load_unaligned<uint32_t>(field)
                          : load_unaligned<uint64_t>(field);
    }
    write_inputs(row.fields, values);
  }

  /// A driver may ignore an uninitialized pNext, so following one must not fault.
  static bool copy_safely(uint64_t* to, uint64_t address, size_t size) {
    const int saved_errno = errno;
    const iovec local{to, size};
    const iovec remote{reinterpret_cast<void*>(address), size};
    // syscall takes whole words, and the upper half of an int on the stack is undefined.
    const long copied = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &local, 1UL, &remote, 1UL, 0UL);
    errno = saved_errno;
    return copied == static_cast<long>(size);
  }

  /// Writes the structure's fields, then the stype and known fields of each pNext structure, then 0.
  void write_structure(const StructureRow& row, uint64_t address) {
    write_word(1);
    write_fields(row, address);
    uint64_t link = row.stype != 0 ? to_pointer<uint64_t>(address)[1] : 0;
    for (size_t count = 0; link != 0 && count < max_chain_length; ++count) {
      uint64_t copy[2 + max_argument_count]{};
      const bool has_start = copy_safely(copy, link, 16);
      const uint64_t stype = copy[0] & UINT32_MAX;
      const StructureRow* link_row = find_chain_structure(stype);
      if (!has_start || stype == 0 ||
          (link_row != nullptr &&
           !copy_safely(copy, link, link_row->get_field_offset(link_row->fields.count)))) {
        write_word(unreadable_link);
        break;
      }
      write_word(stype);
      if (link_row != nullptr) write_fields(*link_row, reinterpret_cast<uint64_t>(copy));
      link = copy[1];
    }
    write_word(0);
  }

  ThreadBuffer& thread_buffer_;
  uint64_t position_;
  uint64_t* start_;
  uint64_t* next_;
  const uint64_t header_;
};

}  // namespace hangtrap::probes

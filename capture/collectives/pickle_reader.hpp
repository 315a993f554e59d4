#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <vector>

namespace hangtrap::capture {

struct PickleValue {
  std::optional<int64_t> number;
  std::string_view text;
  /// The elements of a list or tuple, or the alternating keys and values of a dict.
  std::vector<const PickleValue*> items;

  /// Each returns an empty value if there is no such member.
  const PickleValue& get_member(std::string_view key) const;
  const PickleValue& get_item(size_t index) const;
};

/// The plain data of a pickle of protocol 2. It has no opcode that imports or calls anything.
class PickleDocument {
 public:
  /// `bytes` must outlive the document. Throws std::runtime_error if they are truncated or not plain data.
  explicit PickleDocument(std::string_view bytes);
  PickleDocument(const PickleDocument&) = delete;

  /// The values can form cycles.
  const PickleValue& get_root() const { return *stack_.back(); }

 private:
  std::string_view take_bytes(uint64_t size);
  uint64_t take_integer(size_t size);
  void push_value(PickleValue value);
  PickleValue& get_top();
  std::vector<const PickleValue*> pop_values(size_t count);
  std::vector<const PickleValue*> pop_to_mark();
  void append_items(const std::vector<const PickleValue*>& items);
  void execute_opcode(unsigned char opcode);

  std::string_view remaining_;
  std::deque<PickleValue> values_;
  std::vector<PickleValue*> stack_;
  std::vector<PickleValue*> memo_;
  std::vector<size_t> marks_;
};

}  // namespace hangtrap::capture

#include "capture/collectives/pickle_reader.hpp"

#include <cstring>
#include <stdexcept>

namespace hangtrap::capture {
namespace {

constexpr size_t max_pickle_value_count = 4'000'000;
const PickleValue empty_pickle_value;

void require_valid_pickle(bool condition) {
  if (!condition) throw std::runtime_error("the pickle is truncated, too large, or not plain data");
}

}  // namespace

const PickleValue& PickleValue::get_member(std::string_view key) const {
  for (size_t index = 0; index + 1 < items.size(); index += 2) {
    if (items[index]->text == key) return *items[index + 1];
  }
  return empty_pickle_value;
}

const PickleValue& PickleValue::get_item(size_t index) const {
  return index < items.size() ? *items[index] : empty_pickle_value;
}

PickleDocument::PickleDocument(std::string_view bytes) : remaining_(bytes) {
  for (char opcode; (opcode = take_bytes(1)[0]) != '.';) execute_opcode(static_cast<unsigned char>(opcode));
  require_valid_pickle(stack_.size() == 1);
}

std::string_view PickleDocument::take_bytes(uint64_t size) {
  require_valid_pickle(size <= remaining_.size());
  const std::string_view bytes = remaining_.substr(0, size);
  remaining_.remove_prefix(size);
  return bytes;
}

uint64_t PickleDocument::take_integer(size_t size) {
  uint64_t value = 0;
  require_valid_pickle(size <= sizeof value);
  std::memcpy(&value, take_bytes(size).data(), size);
  return value;
}

void PickleDocument::push_value(PickleValue value) {
  require_valid_pickle(values_.size() < max_pickle_value_count);
  stack_.push_back(&values_.emplace_back(std::move(value)));
}

PickleValue& PickleDocument::get_top() {
  require_valid_pickle(!stack_.empty());
  return *stack_.back();
}

std::vector<const PickleValue*> PickleDocument::pop_values(size_t count) {
  require_valid_pickle(count <= stack_.size());
  std::vector<const PickleValue*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
  stack_.resize(stack_.size() - count);
  return items;
}

std::vector<const PickleValue*> PickleDocument::pop_to_mark() {
  require_valid_pickle(!marks_.empty() && marks_.back() <= stack_.size());
  const size_t count = stack_.size() - marks_.back();
  marks_.pop_back();
  return pop_values(count);
}

void PickleDocument::append_items(const std::vector<const PickleValue*>& items) {
  std::vector<const PickleValue*>& target = get_top().items;
  target.insert(target.end(), items.begin(), items.end());
}

void PickleDocument::execute_opcode(unsigned char opcode) {
  switch (opcode) {
    case 0x80:  // PROTO
      take_bytes(1);
      return;
    case '(':  // MARK
      return marks_.push_back(stack_.size());
    case 'N':  // NONE, EMPTY_DICT, EMPTY_LIST, EMPTY_TUPLE
    case '}':
    case ']':
    case ')':
      return push_value({});
    case 0x88:  // NEWTRUE, NEWFALSE
    case 0x89:
      return push_value({opcode == 0x88 ? 1 : 0});
    case 'K':  // BININT1, BININT2
    case 'M':
      return push_value({static_cast<int64_t>(take_integer(opcode == 'K' ? 1 : 2))});
    case 'J':  // BININT
      return push_value({static_cast<int32_t>(take_integer(4))});
    case 0x8a:  // LONG1; PyTorch always writes eight bytes
      return push_value({static_cast<int64_t>(take_integer(take_integer(1)))});
    case 'G':  // BINFLOAT, whose value no caller needs
      take_bytes(8);
      return push_value({});
    case 'X':  // BINUNICODE
      return push_value({.text = take_bytes(take_integer(4))});
    case 0x85:  // TUPLE1 to TUPLE3
    case 0x86:
    case 0x87:
      return push_value({.items = pop_values(opcode - 0x84U)});
    case 't':  // TUPLE
      return push_value({.items = pop_to_mark()});
    case 'a':  // APPEND, SETITEM
    case 's':
      return append_items(pop_values(opcode == 'a' ? 1 : 2));
    case 'e':  // APPENDS, SETITEMS
    case 'u':
      return append_items(pop_to_mark());
    case 'q':  // BINPUT, LONG_BINPUT; picklers number their memo entries consecutively
    case 'r':
      require_valid_pickle(take_integer(opcode == 'q' ? 1 : 4) == memo_.size());
      return memo_.push_back(&get_top());
    case 'h':  // BINGET, LONG_BINGET
    case 'j': {
      const uint64_t index = take_integer(opcode == 'h' ? 1 : 4);
      require_valid_pickle(index < memo_.size());
      return stack_.push_back(memo_[index]);
    }
    default:
      require_valid_pickle(false);
  }
}

}  // namespace hangtrap::capture

#include "reproducer/codegen/loop_folding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <span>
#include <unordered_map>

#include "os/text_fields.hpp"

namespace hangtrap::reproducer {
namespace {

constexpr size_t max_loop_body_length = 400;

struct StatementBlock {
  /// Equal for blocks that differ only in their numbers.
  size_t template_id;
  std::vector<int64_t> numbers;
  size_t line_count = 1;
  /// The nesting depth of the loops in the block.
  int depth = 0;
};

class LoopFolder {
 public:
  StatementBlock make_block(const std::string& text, std::vector<int64_t> numbers) {
    const auto [entry, is_new] = template_ids_.try_emplace(text, texts_.size());
    if (is_new) texts_.push_back(text);
    return {entry->second, std::move(numbers)};
  }

  const std::string& get_text(const StatementBlock& block) const { return texts_[block.template_id]; }

  /// Returns true if it folded a loop whose body is `period` blocks long.
  bool fold_loops(std::vector<StatementBlock>& blocks, size_t period) {
    std::vector<std::pair<size_t, size_t>> loops;
    for (size_t position = 0; position + 2 * period <= blocks.size();) {
      const std::span rest = std::span(blocks).subspan(position);
      const size_t iteration_count = count_iterations(rest, period);
      size_t lines = 0;
      for (size_t index = 0; iteration_count > 1 && index < period; ++index) lines += rest[index].line_count;
      const bool saves_lines = (iteration_count - 1) * lines > 2;
      if (saves_lines) loops.emplace_back(position, iteration_count);
      position += saves_lines ? iteration_count * period : 1;
    }
    if (loops.empty()) return false;
    std::vector<StatementBlock> folded_blocks;
    size_t consumed_count = 0;
    for (const auto& [position, iteration_count] : loops) {
      for (; consumed_count < position; ++consumed_count)
        folded_blocks.push_back(std::move(blocks[consumed_count]));
      folded_blocks.push_back(make_loop(std::span(blocks).subspan(position), period, iteration_count));
      consumed_count += iteration_count * period;
    }
    for (; consumed_count < blocks.size(); ++consumed_count)
      folded_blocks.push_back(std::move(blocks[consumed_count]));
    blocks = std::move(folded_blocks);
    return true;
  }

 private:
  static size_t count_iterations(std::span<const StatementBlock> blocks, size_t period) {
    bool has_stride = false;
    size_t position = period;
    const auto continues_loop = [&] {
      const size_t body_index = position % period;
      if (blocks[position].template_id != blocks[body_index].template_id) return false;
      for (size_t index = 0; index < blocks[position].numbers.size(); ++index) {
        const int64_t stride = blocks[position].numbers[index] - blocks[position - period].numbers[index];
        if (stride != blocks[body_index + period].numbers[index] - blocks[body_index].numbers[index])
          return false;
        has_stride = has_stride || stride != 0;
      }
      return true;
    };
    while (position < blocks.size() && continues_loop()) ++position;
    // Any two numbers have a constant stride, so a nonzero stride needs three iterations.
    return has_stride && position / period < 3 ? 1 : position / period;
  }

  StatementBlock make_loop(std::span<const StatementBlock> blocks, size_t period, size_t iteration_count) {
    const std::span body = blocks.first(period);
    const int depth = std::ranges::max(body, {}, &StatementBlock::depth).depth;
    const std::string counter = depth < 6 ? std::string(1, "ijklmn"[depth]) : fmt::format("i{}", depth);
    std::string text = fmt::format("for (long {0} = 0; {0} < {1}; ++{0}) {{", counter, iteration_count);
    std::vector<int64_t> numbers;
    size_t lines = 2;
    for (size_t index = 0; index < period; ++index) {
      size_t number = 0;
      for (const char character : '\n' + get_text(body[index])) {
        text += character;
        if (character == '\n') text += "  ";
        if (character != number_placeholder) continue;
        numbers.push_back(body[index].numbers[number]);
        if (const int64_t stride = blocks[index + period].numbers[number++] - numbers.back(); stride != 0)
          text += fmt::format(" {} {} * {}", stride > 0 ? '+' : '-', std::abs(stride), counter);
      }
      lines += body[index].line_count;
    }
    StatementBlock loop = make_block(text + "\n}", std::move(numbers));
    loop.line_count = lines;
    loop.depth = depth + 1;
    return loop;
  }

  std::unordered_map<std::string, size_t> template_ids_;
  std::vector<std::string> texts_;
};

}  // namespace

std::vector<std::string> fold_into_loops(const std::vector<Statement>& statements) {
  LoopFolder loop_folder;
  std::vector<StatementBlock> blocks;
  blocks.reserve(statements.size());
  for (const Statement& statement : statements)
    blocks.push_back(loop_folder.make_block(statement.text, statement.numbers));
  // Inner loops first: folding one can make the iterations of an outer loop equal.
  for (size_t period = 1; period <= std::min(max_loop_body_length, blocks.size() / 2);)
    period = loop_folder.fold_loops(blocks, period) ? 1 : period + 1;
  std::vector<std::string> lines;
  for (const StatementBlock& block : blocks) {
    std::string text;
    auto number = block.numbers.begin();
    for (const char character : loop_folder.get_text(block)) {
      if (character != number_placeholder) {
        text += character;
      } else if (const int64_t value = *number++; value == 0 && text.ends_with(" + ")) {
        text.resize(text.size() - 3);
      } else {
        text += std::to_string(value);
      }
    }
    boost::replace_all(text, ", 0 + ", ", ");
    for (std::string_view rest = text; !rest.empty();) lines.emplace_back(os::take_until(rest, '\n'));
  }
  return lines;
}

}  // namespace hangtrap::reproducer

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace doubles {

/// Runs straight-line integer kernels with one pointer argument.
struct SpirvModule {
  std::vector<uint32_t> words;

  template <class Visit>
  bool for_each_instruction(Visit visit) const {
    if (words.size() < 5 || words[0] != 0x07230203) return false;
    for (size_t word_index = 5; word_index < words.size(); word_index += words[word_index] >> 16) {
      if (words[word_index] >> 16 == 0 || word_index + (words[word_index] >> 16) > words.size()) return false;
      visit(words[word_index] & 0xffff, &words[word_index + 1]);
    }
    return true;
  }

  std::string get_entry_point() const {
    std::string name;
    const bool is_well_formed = for_each_instruction([&](uint32_t opcode, const uint32_t* operands) {
      if (opcode == 15) name = reinterpret_cast<const char*>(operands + 2);
    });
    return is_well_formed ? name : "";
  }

  void run_work_item(uint64_t global_id, uint64_t argument,
                     const std::function<void(uint64_t, uint32_t)>& store) const {
    enum : uint32_t {
      constant = 43,
      parameter = 55,
      load = 61,
      store_word = 62,
      access_chain = 70,
      extract = 81,
      convert = 113,
      add = 128,
      multiply = 132
    };
    std::map<uint32_t, uint64_t> value;
    for_each_instruction([&](uint32_t opcode, const uint32_t* id) {
      if (opcode == constant) value[id[1]] = id[2];
      if (opcode == parameter) value[id[1]] = argument;
      if (opcode == load) value[id[1]] = global_id;
      if (opcode == extract || opcode == convert) value[id[1]] = value.at(id[2]);
      if (opcode == add) value[id[1]] = value.at(id[2]) + value.at(id[3]);
      if (opcode == multiply) value[id[1]] = value.at(id[2]) * value.at(id[3]);
      if (opcode == access_chain) value[id[1]] = value.at(id[2]) + 4 * value.at(id[3]);
      if (opcode == store_word) store(value.at(id[0]), static_cast<uint32_t>(value.at(id[1])));
    });
  }
};

}  // namespace doubles

#pragma once

#include <cstdint>
#include <vector>

namespace ze {

/// Level Zero takes no source text, so this assembles the SPIR-V for
///   kernel void add(global uint* out) { size_t i = get_global_id(0); out[i] = (uint)i * 3 + offset; }
inline std::vector<uint32_t> assemble_spirv_kernel(uint32_t offset) {
  enum Opcode : uint32_t {
    MemoryModel = 14,
    EntryPoint = 15,
    Capability = 17,
    TypeVoid = 19,
    TypeInt = 21,
    TypeVector = 23,
    TypePointer = 32,
    TypeFunction = 33,
    Constant = 43,
    Function = 54,
    FunctionParameter = 55,
    FunctionEnd = 56,
    Variable = 59,
    Load = 61,
    Store = 62,
    InBoundsPtrAccessChain = 70,
    Decorate = 71,
    CompositeExtract = 81,
    UConvert = 113,
    IAdd = 128,
    IMul = 132,
    Label = 248,
    Return = 253
  };
  enum Id : uint32_t {
    add = 1,
    global_id,
    void_type,
    u32,
    u64,
    u64x3,
    id_pointer,
    out_pointer,
    add_type,
    three,
    addend,
    out,
    entry,
    ids,
    i,
    narrow_i,
    product,
    sum,
    element,
    id_bound
  };
  constexpr uint32_t addresses = 4, kernel = 6, int64 = 11, physical64 = 2, opencl = 2, input = 1,
                     cross_workgroup = 5, built_in = 11, global_invocation_id = 28, constant = 22,
                     name = 'a' | 'd' << 8 | 'd' << 16;
  const std::vector<std::vector<uint32_t>> instructions{
      {Capability, addresses},
      {Capability, kernel},
      {Capability, int64},
      {MemoryModel, physical64, opencl},
      {EntryPoint, kernel, add, name, global_id},
      {Decorate, global_id, built_in, global_invocation_id},
      {Decorate, global_id, constant},
      {TypeVoid, void_type},
      {TypeInt, u32, 32, 0},
      {TypeInt, u64, 64, 0},
      {TypeVector, u64x3, u64, 3},
      {TypePointer, id_pointer, input, u64x3},
      {TypePointer, out_pointer, cross_workgroup, u32},
      {TypeFunction, add_type, void_type, out_pointer},
      {Constant, u32, three, 3},
      {Constant, u32, addend, offset},
      {Variable, id_pointer, global_id, input},
      {Function, void_type, add, 0, add_type},
      {FunctionParameter, out_pointer, out},
      {Label, entry},
      {Load, u64x3, ids, global_id},
      {CompositeExtract, u64, i, ids, 0},
      {UConvert, u32, narrow_i, i},
      {IMul, u32, product, narrow_i, three},
      {IAdd, u32, sum, product, addend},
      {InBoundsPtrAccessChain, out_pointer, element, out, i},
      {Store, element, sum},
      {Return},
      {FunctionEnd}};
  std::vector<uint32_t> words{0x07230203, 0x00010000, 0, id_bound, 0};
  for (const std::vector<uint32_t>& instruction : instructions) {
    words.push_back(static_cast<uint32_t>(instruction.size()) << 16 | instruction[0]);
    words.insert(words.end(), instruction.begin() + 1, instruction.end());
  }
  return words;
}

}  // namespace ze

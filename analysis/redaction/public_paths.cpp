#include "analysis/redaction/public_paths.hpp"

#include "analysis/regex.hpp"

namespace hangtrap::analysis {
namespace {

const std::string public_package =
    R"(/(site|dist)-packages/(torch(vision|audio|gen)?|functorch|triton|jax(lib)?|tensorflow|keras|cupy(x|_backends)?|numpy|scipy|numba|)"
    R"(pyopencl|pycuda|mpi4py|nvidia|deepspeed|transformers|accelerate|(pytorch_)?lightning|vllm|ray|openmm|_?pytest|pluggy))";

const std::string standard_library = R"(/lib(64)?/python3[\d.]*t?)";
const std::string standard_package =
    "/(asyncio|concurrent|ctypes|http|importlib|lib-dynload|logging|multiprocessing|unittest|urllib)";

bool has_parent_reference(std::string_view path) {
  return path.find("/..") != std::string_view::npos;
}

}  // namespace

bool is_system_directory(std::string_view path) {
  static const Regex system_directory(
      R"((/usr)?/lib(64)?(/x86_64-linux-gnu(/(nvidia(/current)?|pocl|intel-opencl|openmpi/lib|gallium-pipe|dri))?)?|/usr/bin|/bin|/etc/OpenCL/vendors|/\.singularity\.d/libs|)"
      R"((/opt/rocm(/core)?(-[\d.]+)?|/opt/amdgpu(-pro)?|/opt/intel/oneapi/[a-z]+/([\d.]+|latest)|/usr/local/(cuda(-[\d.]+)?|nvidia))(/(lib|lib64|llvm|bin|opencl|hip|hsa|targets|compat|x86_64-linux(-gnu)?))*)");
  return system_directory.matches_fully(path.substr(0, path.find_last_not_of('/') + 1));
}

bool is_public_directory(std::string_view path) {
  static const Regex directory(
      R"((/usr/(lib(32|64|exec)?|s?bin|share|include)|/lib(32|64)?|/s?bin|/sys|/etc/OpenCL|/opt/(rocm(-[\d.]+)?|amdgpu(-pro)?|intel|nvidia)|)"
      R"(/usr/local/(cuda(-[\d.]+)?|nvidia))(/[^:]*)?|(/usr(/local(/lib(64)?|/s?bin)?)?|/opt|/etc|/tmp|/boot|/proc(/(\d+|self)(/fd)?|/driver/nvidia.*|/sys/.*)?|)"
      R"(/dev(/(dri(/by-path)?|accel|pts|shm|infiniband|nvidia-caps))?|/\.singularity\.d/libs)?/?)");
  return directory.matches_fully(path) && !has_parent_reference(path);
}

bool is_public_python_file(std::string_view path) {
  static const Regex file(
      "^<frozen [\\w.]+>$|" + public_package + '/' + '|' + standard_library + '(' + standard_package +
      R"(/|/(contextlib|functools|os|pickle|queue|runpy|selectors|shutil|signal|socket(server)?|ssl|subprocess|threading|weakref)\.py$))");
  const auto found = file.find_first(path);
  return found && !has_parent_reference({found->begin(), path.end()});
}

std::string_view get_public_suffix(std::string_view directory) {
  static const Regex suffix(
      '(' + public_package + "(/.*)?|" + standard_library + '(' + standard_package + "(/.*)?)?|" +
      R"((/(lib|lib64|bin|include|targets|x86_64-linux(-gnu)?|(rocm|cuda|nccl|cudnn|oneapi|pocl|openmpi|mpich)(-?\d[\d.]*|/\d[\d.]*)?))+)$)");
  const auto found = suffix.find_first(directory);
  return found && !has_parent_reference(*found) ? *found : std::string_view();
}

}  // namespace hangtrap::analysis

#include "capture/core/core_input.hpp"

#include <archive.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <climits>

#include "os/files/file_io.hpp"
#include "os/files/sparse_write.hpp"
#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::capture {
namespace {

constexpr size_t compressed_core_read_size = 256 * os::KiB;
constexpr uint64_t space_check_interval = 16 * os::MiB;

/// `start` is the beginning of the uncompressed file.
CoreKind identify_core(std::string_view start) {
  if (start.empty()) throw std::runtime_error("it is empty");
  if (!start.starts_with(ELFMAG)) throw std::runtime_error("it is not a core file");
  const auto header = symbolizer::read_at_offset<Elf64_Ehdr>(start);
  if (!header) throw std::runtime_error("it is truncated within its ELF header");
  if (header->e_ident[EI_DATA] == ELFDATA2LSB && header->e_type != ET_CORE)
    throw std::runtime_error("it is an executable, a library or an object file, not a core file");
  if (header->e_machine == EM_CUDA) return CoreKind::nvidia_gpu;
  if (header->e_machine == EM_AMDGPU)
    throw std::runtime_error(
        "it is an AMD GPU core, which rocgdb reads; give the core of the process instead");
  if (header->e_machine != EM_X86_64 || header->e_ident[EI_CLASS] != ELFCLASS64)
    throw std::runtime_error("it is not the core file of an x86-64 process");
  return CoreKind::process;
}

/// Prefers /var/tmp to /tmp, which is often in memory.
std::pair<os::FileDescriptor, std::string> create_unlinked_file() {
  for (const char* directory : {static_cast<const char*>(std::getenv("TMPDIR")), "/var/tmp", "/tmp"}) {
    if (directory == nullptr || *directory == '\0') continue;
    std::string path = std::string(directory) + "/hangtrap-core-XXXXXX";
    os::FileDescriptor file(::mkostemp(path.data(), O_CLOEXEC));
    if (!file) continue;
    ::unlink(path.c_str());
    return {std::move(file), directory};
  }
  throw std::runtime_error("no temporary file can be created to decompress it; set TMPDIR");
}

uint64_t get_free_space(int file) {
  struct statvfs status {};
  return ::fstatvfs(file, &status) == 0 ? status.f_bavail * status.f_frsize : 0;
}

/// Data after a damaged block is dropped, which leaves a truncated core.
void decompress_core(CoreInput& input) {
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  for (const auto add_support :
       {archive_read_support_filter_zstd, archive_read_support_filter_lz4, archive_read_support_filter_xz,
        archive_read_support_filter_gzip, archive_read_support_format_raw})
    add_support(reader.get());
  const auto make_read_error = [&] {
    const char* cause = archive_error_string(reader.get());
    return std::runtime_error(
        fmt::format("it cannot be decompressed: {}", cause != nullptr ? cause : "it is empty"));
  };
  archive_entry* entry = nullptr;
  if (archive_read_open_fd(reader.get(), input.file.get(), compressed_core_read_size) != ARCHIVE_OK ||
      archive_read_next_header(reader.get(), &entry) != ARCHIVE_OK)
    throw make_read_error();
  const void* block = nullptr;
  size_t block_size = 0;
  la_int64_t offset = 0;
  const auto read_block = [&] {
    const int status = archive_read_data_block(reader.get(), &block, &block_size, &offset);
    input.is_damaged = status != ARCHIVE_OK && status != ARCHIVE_EOF;
    return status == ARCHIVE_OK;
  };
  if (!read_block()) throw make_read_error();
  input.kind = identify_core({static_cast<const char*>(block), block_size});

  auto [file, directory] = create_unlinked_file();
  uint64_t size = 0;
  std::error_code error;
  // Other users share the directory.
  const uint64_t min_free_space = get_free_space(file.get()) / 2;
  do {
    error = os::write_sparse(file.get(), size, {static_cast<const char*>(block), block_size});
    const bool checks_space = size / space_check_interval != (size + block_size) / space_check_interval;
    size += block_size;
    if (checks_space && get_free_space(file.get()) < min_free_space)
      error = std::make_error_code(std::errc::no_space_on_device);
  } while (!error && read_block());
  if (!error && ::ftruncate(file.get(), static_cast<off_t>(size)) != 0) error = os::get_last_error();
  if (error)
    throw std::runtime_error(
        fmt::format("it cannot be decompressed into {}: {}; set TMPDIR to another directory", directory,
                    error.message()));
  input.file = std::move(file);
}

}  // namespace

CoreInput open_core_input(const std::string& path) {
  auto file = os::open_regular_file(path);
  if (!file)
    throw std::runtime_error(file.error() == std::errc::invalid_argument ? "it is not a regular file"
                                                                         : file.error().message());
  struct stat status {};
  const auto start = os::read_at(file->get(), 0, sizeof(Elf64_Ehdr));
  if (!start || ::fstat(file->get(), &status) != 0) throw std::runtime_error(os::get_last_error().message());
  char host_name[HOST_NAME_MAX];
  const ssize_t host_name_size =
      ::fgetxattr(file->get(), "user.coredump.hostname", host_name, sizeof host_name);
  CoreInput input{
      .file = std::move(*file),
      .dump_time = Timestamp(std::chrono::seconds(status.st_mtim.tv_sec) +
                             std::chrono::floor<Duration>(std::chrono::nanoseconds(status.st_mtim.tv_nsec))),
      .host_name = {host_name, static_cast<size_t>(std::max<ssize_t>(host_name_size, 0))}};
  if (start->empty() || start->starts_with(ELFMAG)) {
    input.kind = identify_core(*start);
  } else {
    decompress_core(input);
  }
  return input;
}

}  // namespace hangtrap::capture

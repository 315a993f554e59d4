// Collective mismatch: a rank that checks output_directory after rank 0 has created it skips the conditional
// barrier. https://github.com/SeisSol/SeisSol/pull/1107
#include <mpi.h>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

static std::string format_mesh_header() {
  std::string header;
  for (int index = 0; index < 100000; ++index) header += std::to_string(std::sin(index)) + '\n';
  return header;
}

static void create_output_directory(const std::filesystem::path& output_directory, int rank) {
  if (!std::filesystem::exists(output_directory)) {
    if (rank == 0) std::filesystem::create_directory(output_directory);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  char run_directory[] = "mpi-output-XXXXXX";
  if (rank == 0 && mkdtemp(run_directory) == nullptr) MPI_Abort(MPI_COMM_WORLD, 1);
  MPI_Bcast(run_directory, sizeof run_directory, MPI_CHAR, 0, MPI_COMM_WORLD);
  const std::filesystem::path output_directory = std::filesystem::path(run_directory) / "output";

  const std::string header = rank == 0 ? format_mesh_header() : "";
  create_output_directory(output_directory, rank);

  double local_energy = 0, total_energy = 0;
  for (int index = 0; index < 10000; ++index) local_energy += std::abs(std::cos(index + rank));
  std::ofstream(output_directory / std::to_string(rank)) << header << local_energy << '\n';
  MPI_Allreduce(&local_energy, &total_energy, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) std::filesystem::remove_all(run_directory);
  MPI_Finalize();
  return total_energy > 0 ? 0 : 1;
}

// Two consecutive exchanges on exactly 2 ranks whose messages can be mismatched.
// Modelled on https://github.com/dealii/dealii/pull/8935
#include <mpi.h>

#include <chrono>
#include <thread>

constexpr int request_tag = 1;
constexpr int reply_tag = 2;

static bool try_receive_value(int tag, int& value) {
  int available = 0;
  MPI_Status status;
  MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &available, &status);
  if (available != 0) MPI_Recv(&value, 1, MPI_INT, status.MPI_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return available != 0;
}

// Nonblocking consensus: serves requests until every rank has received its reply.
static int query_owner(int peer_rank, int cell_index) {
  MPI_Send(&cell_index, 1, MPI_INT, peer_rank, request_tag, MPI_COMM_WORLD);
  MPI_Request barrier = MPI_REQUEST_NULL;
  int owner_rank = -1;
  int finished = 0;
  while (finished == 0) {
    if (try_receive_value(reply_tag, owner_rank)) MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    int requested_index = 0;
    if (try_receive_value(request_tag, requested_index)) {
      const int reply = requested_index % 2;
      MPI_Send(&reply, 1, MPI_INT, peer_rank, reply_tag, MPI_COMM_WORLD);
    }
    if (barrier != MPI_REQUEST_NULL) MPI_Test(&barrier, &finished, MPI_STATUS_IGNORE);
  }
  return owner_rank;
}

static int exchange_cell_count(int peer_rank, int cell_count) {
  int peer_cell_count = 0;
  MPI_Sendrecv(&cell_count, 1, MPI_INT, peer_rank, request_tag, &peer_cell_count, 1, MPI_INT, peer_rank,
               request_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return peer_cell_count;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int peer_rank = 1 - rank;
  const int owner_rank = query_owner(peer_rank, 10 + peer_rank);
  std::this_thread::sleep_for(std::chrono::milliseconds(15));  // Simulated local mesh refinement.
  const int peer_cell_count = exchange_cell_count(peer_rank, 100 + rank);
  MPI_Finalize();
  return owner_rank == peer_rank && peer_cell_count == 100 + peer_rank ? 0 : 1;
}

#pragma once

#include <cstdint>

namespace hangtrap::mpi {

/// A predefined data type, and how each ABI identifies it.
struct DataType {
  const char* name;
  const char* open_mpi_symbol;
  uint32_t mpich_handle;
};

constexpr DataType data_types[] = {
    {"MPI_CHAR", "ompi_mpi_char", 0x4c000101},
    {"MPI_SIGNED_CHAR", "ompi_mpi_signed_char", 0x4c000118},
    {"MPI_UNSIGNED_CHAR", "ompi_mpi_unsigned_char", 0x4c000102},
    {"MPI_BYTE", "ompi_mpi_byte", 0x4c00010d},
    {"MPI_SHORT", "ompi_mpi_short", 0x4c000203},
    {"MPI_UNSIGNED_SHORT", "ompi_mpi_unsigned_short", 0x4c000204},
    {"MPI_INT", "ompi_mpi_int", 0x4c000405},
    {"MPI_UNSIGNED", "ompi_mpi_unsigned", 0x4c000406},
    {"MPI_LONG", "ompi_mpi_long", 0x4c000807},
    {"MPI_UNSIGNED_LONG", "ompi_mpi_unsigned_long", 0x4c000808},
    {"MPI_LONG_LONG_INT", "ompi_mpi_long_long_int", 0x4c000809},
    {"MPI_UNSIGNED_LONG_LONG", "ompi_mpi_unsigned_long_long", 0x4c000819},
    {"MPI_FLOAT", "ompi_mpi_float", 0x4c00040a},
    {"MPI_DOUBLE", "ompi_mpi_double", 0x4c00080b},
    {"MPI_LONG_DOUBLE", "ompi_mpi_long_double", 0x4c00100c},
    {"MPI_INT8_T", "ompi_mpi_int8_t", 0x4c000137},
    {"MPI_INT16_T", "ompi_mpi_int16_t", 0x4c000238},
    {"MPI_INT32_T", "ompi_mpi_int32_t", 0x4c000439},
    {"MPI_INT64_T", "ompi_mpi_int64_t", 0x4c00083a},
    {"MPI_UINT8_T", "ompi_mpi_uint8_t", 0x4c00013b},
    {"MPI_UINT16_T", "ompi_mpi_uint16_t", 0x4c00023c},
    {"MPI_UINT32_T", "ompi_mpi_uint32_t", 0x4c00043d},
    {"MPI_UINT64_T", "ompi_mpi_uint64_t", 0x4c00083e},
    {"MPI_C_BOOL", "ompi_mpi_c_bool", 0x4c00013f},
    {"MPI_C_FLOAT_COMPLEX", "ompi_mpi_c_float_complex", 0x4c000840},
    {"MPI_C_DOUBLE_COMPLEX", "ompi_mpi_c_double_complex", 0x4c001041},
    {"MPI_FLOAT_INT", "ompi_mpi_float_int", 0x8c000000},
    {"MPI_DOUBLE_INT", "ompi_mpi_double_int", 0x8c000001},
    {"MPI_2INT", "ompi_mpi_2int", 0x4c000816},
    {"MPI_CHARACTER", "ompi_mpi_character", 0x4c00011a},
    {"MPI_LOGICAL", "ompi_mpi_logical", 0x4c00041d},
    {"MPI_INTEGER", "ompi_mpi_integer", 0x4c00041b},
    {"MPI_INTEGER4", "ompi_mpi_integer4", 0x4c000430},
    {"MPI_INTEGER8", "ompi_mpi_integer8", 0x4c000831},
    {"MPI_REAL", "ompi_mpi_real", 0x4c00041c},
    {"MPI_REAL4", "ompi_mpi_real4", 0x4c000427},
    {"MPI_REAL8", "ompi_mpi_real8", 0x4c000829},
    {"MPI_DOUBLE_PRECISION", "ompi_mpi_dblprec", 0x4c00081f},
    {"MPI_COMPLEX", "ompi_mpi_cplex", 0x4c00081e},
    {"MPI_DOUBLE_COMPLEX", "ompi_mpi_dblcplex", 0x4c001022},
};

}  // namespace hangtrap::mpi

#!/bin/sh
# libgfortran buffers standard output if it is a regular file.
fortran_time_steps >run.log

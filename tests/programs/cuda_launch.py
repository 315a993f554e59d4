"""Launches an endless kernel on the libcuda double, through a function of the standard library."""

import ctypes
import functools
import heapq

cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuModuleLoadData(ctypes.byref(module), b".entry endless")
cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"endless")


def run_étape():
    launch = functools.partial(cuda.cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, None, None)
    heapq.nsmallest(2, iter([None]), key=launch)  # stuck launch


run_étape()
cuda.cuCtxSynchronize()

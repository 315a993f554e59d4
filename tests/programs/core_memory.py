"""core_memory.py MIB: fills that much memory, makes mappings that a core must omit, prints their addresses, and waits."""
import ctypes
import mmap
import signal
import sys


def get_address(mapping):
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping))


def wait_for_signal():
    print("ready", flush=True)
    signal.pause()


payload = b"x" * (int(sys.argv[1]) << 20)
sparse = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
sparse[1 << 29 : (1 << 29) + 5] = b"alone"
print(f"sparse {get_address(sparse) + (1 << 29):#x}")
excluded = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)
excluded.madvise(mmap.MADV_DONTDUMP)
excluded[0] = 1
print(f"excluded {get_address(excluded):#x}")
IO_URING_SETUP = 425
ring_descriptor = ctypes.CDLL(None).syscall(IO_URING_SETUP, 4, ctypes.create_string_buffer(120))
if ring_descriptor >= 0:
    ring = mmap.mmap(ring_descriptor, 256)
    print(f"excluded {get_address(ring):#x}")
wait_for_signal()

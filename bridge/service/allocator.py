"""Sets glibc's allocator up for many threads that pass large buffers to each other."""

import ctypes
import os

# Each with mallopt's number, and the variable by which a user can choose another value.
_SETTINGS = (
    # Records are allocated on one thread and freed on another, and each arena keeps its own peak.
    (-8, "MALLOC_ARENA_MAX", 2),
    # Or each message's buffers go back to the kernel, and the next one's pages fault in one by one.
    (-3, "MALLOC_MMAP_THRESHOLD_", 16 << 20),
    (-1, "MALLOC_TRIM_THRESHOLD_", 16 << 20),
)


def tune_allocator() -> None:
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    for number, variable, value in _SETTINGS:
        if mallopt is not None and variable not in os.environ:
            mallopt(number, value)

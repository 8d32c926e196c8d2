"""Sets glibc's allocator up for many threads that pass large buffers to each other."""

import ctypes
import os

# Each has mallopt's number for it, the variable by which a user can choose another value, and our value.
_SETTINGS = (
    # Few arenas, because each keeps as much memory as it has ever needed. Records are allocated on one
    # thread and freed on another, so with an arena for each thread those peaks would add up.
    (-8, "MALLOC_ARENA_MAX", 2),
    # Keep freed buffers in the process. Otherwise each message's buffers would go back to the kernel, and
    # the next message would take a page fault for each page that it fills.
    (-3, "MALLOC_MMAP_THRESHOLD_", 16 << 20),
    (-1, "MALLOC_TRIM_THRESHOLD_", 16 << 20),
    # No fast bins. librdkafka frees several small blocks for each record. Fast bins put off merging them
    # until they have left the processor's cache, which costs a fifth of a narrow row's CPU.
    (1, "GLIBC_TUNABLES", 0),
)


def tune_allocator() -> None:
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    for number, variable, value in _SETTINGS:
        if mallopt is not None and variable not in os.environ:
            mallopt(number, value)

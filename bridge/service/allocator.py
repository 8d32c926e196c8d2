"""Keeps glibc from holding on to memory for each thread."""

import ctypes
import os

_M_ARENA_MAX = -8


def limit_arenas() -> None:
    """Records are allocated on one thread and freed on another, and each arena keeps its own peak."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt is not None and "MALLOC_ARENA_MAX" not in os.environ:
        mallopt(_M_ARENA_MAX, 2)

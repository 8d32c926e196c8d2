"""A lock for each name, so that slow work on one topic or schema does not hold up the others."""

import threading
from collections.abc import Hashable
from weakref import WeakValueDictionary


class NamedLocks:
    """Safe to share between threads. A name's lock exists only while some thread holds it or waits for it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()
        self._guard = threading.Lock()

    def of(self, name: Hashable) -> threading.Lock:
        with self._guard:
            return self._locks.setdefault(name, threading.Lock())

"""Lets workers ask slow questions side by side, and share an answer where that is as good as asking."""

import itertools
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

Answer = TypeVar("Answer")


class NamedLocks:
    """Safe to share between threads. A name's lock exists only while some thread holds it or waits for it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()
        self._guard = threading.Lock()

    def of(self, name: Hashable) -> threading.Lock:
        with self._guard:
            return self._locks.setdefault(name, threading.Lock())


class SharedAnswers(Generic[Answer]):
    """Gives a thread another's answer only if it was asked for after a moment that the thread names.

    Such an answer is never older than one that the thread could have asked for itself at that moment, so
    nothing here needs to be invalidated. Safe to share between threads.
    """

    def __init__(self, size: int) -> None:
        self._answers: LRUCache[Hashable, tuple[int, Answer]] = LRUCache(size)
        self._moments = itertools.count()
        self._asking = NamedLocks()
        self._guard = threading.Lock()

    def now(self) -> int:
        with self._guard:
            return next(self._moments)

    def get(self, question: Hashable, since: int, ask: Callable[[], Answer]) -> Answer:
        with self._asking.of(question):
            with self._guard:
                known = self._answers.get(question)
            if known is None or known[0] < since:
                known = self.now(), ask()
                with self._guard:
                    self._answers[question] = known
            return known[1]

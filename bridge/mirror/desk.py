"""Where the audit's thread hands work to a vgroup's worker, which alone can write to Kafka.

The audit has one *errand* at a time at the desk. The worker puts it into its next transaction.

| Errand     | The worker                                                              | Next       |
|------------|-------------------------------------------------------------------------|------------|
| Submitted  | Has the tag watch ask the vnode for the WAL's end, if it must catch up  | Asking     |
| Submitted  | Takes it, if it need not catch up                                       | Taken      |
| Submitted  | Refuses it, if the journal has since got an entry for one of its rows   | none       |
| Asking     | Has the answer                                                          | CatchingUp |
| CatchingUp | Has converted the WAL up to there                                       | Taken      |
| Taken      | Has committed                                                           | none       |
"""

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from bridge.errors import BridgeError
from bridge.mirror.checkpoint import ALL_TABLES, Checkpoint
from bridge.mirror.ports import Batch, Output
from bridge.mirror.queue import VgroupQueue


class DeskClosedError(BridgeError):
    """The worker has let go of its producer. Whoever acquires the vgroup next opens another desk."""


def place_of(offset: int, cut: str | None) -> int:
    """A position as one number. One with a cut lies before the same offset without."""
    return 2 * offset - (cut is not None)


@dataclass(frozen=True, slots=True, eq=False)
class Errand:
    output: Output = field(default_factory=Output)
    catches_up: bool = False
    """It waits until every row that TMQ gives for the WAL as of now is in the same transaction or earlier."""
    notes: Sequence[bytes] = ()
    """The audit's own state, for the journal."""
    completes: frozenset[str] = frozenset()
    """Tables that the checkpoint need no longer name as incomplete."""
    is_overtaken: Callable[[list[bytes]], bool] = lambda _: False
    """Judges the journal's entries since `Desk.watching` began."""
    id: int = field(default_factory=lambda: secrets.randbits(63) + 1)
    done: Future[bool] = field(default_factory=Future)
    """False if it was refused."""


@dataclass(frozen=True, slots=True)
class Step:
    """What the journal says of one transaction."""

    start: int
    end: int
    """The `place_of` its checkpoint. If the next step starts elsewhere, the journal has a hole."""
    output: Output
    errand: Errand | None


@dataclass(frozen=True, slots=True)
class _Submitted:
    errand: Errand


@dataclass(frozen=True, slots=True)
class _Asking:
    errand: Errand
    look_ups: int


@dataclass(frozen=True, slots=True)
class _CatchingUp:
    errand: Errand
    offset: int


@dataclass(frozen=True, slots=True)
class _Taken:
    errand: Errand


class Desk:
    """Lives for one acquire. The audit's thread calls `submit` and `watching`, and the worker's the rest."""

    def __init__(self, queue: VgroupQueue, checkpoint: Checkpoint, seal: Callable[[Step], Batch]) -> None:
        """`seal` gives the journal's records for a transaction."""
        self.checkpoint = checkpoint
        """The last one committed."""
        self.is_closed = False
        self.doubted: set[str] = set()
        """The tables that the reader has given up since the audit last emptied this."""
        self._queue = queue
        self._seal = seal
        self._state: _Submitted | _Asking | _CatchingUp | _Taken | None = None
        self._recent: list[bytes] | None = None
        self._lock = threading.Lock()

    def submit(self, errand: Errand) -> Future[bool]:
        """The errand before it must be done, or cancelled through its future."""
        with self._lock:
            if self.is_closed:
                raise DeskClosedError
            self._state = _Submitted(errand)
        self._queue.wake.set()
        return errand.done

    @contextmanager
    def watching(self) -> Iterator[list[bytes]]:
        """Gives a list that grows by the journal's entries of each transaction committed meanwhile."""
        self._recent = recent = list[bytes]()
        try:
            yield recent
        finally:
            self._recent = None

    @property
    def has_taken(self) -> bool:
        return isinstance(self._state, _Taken)

    def take(self, place: int, uncommitted: Output) -> Errand | None:
        """The errand, if the time has come to add it to the pending transaction."""
        if self._state is None:
            return None
        queue = self._queue
        with self._lock:
            match self._state:
                case _Submitted(errand) if errand.catches_up:
                    queue.looked_up()
                    self._state = _Asking(errand, queue.look_ups)
                    return None
                case _Asking(errand, look_ups) if queue.confirmed_look_ups >= look_ups:
                    self._state = _CatchingUp(errand, queue.confirmed_to)
            match self._state:
                case _Submitted(errand):
                    return self._begin(errand, uncommitted)
                case _CatchingUp(errand, offset) if place >= place_of(offset, None):
                    return self._begin(errand, uncommitted)
        return None

    def still_incomplete(self, tables: tuple[str, ...], errand: Errand) -> tuple[str, ...]:
        if self.doubted and (ALL_TABLES in tables or ALL_TABLES in self.doubted):
            return tables
        return tuple(table for table in tables if table not in errand.completes or table in self.doubted)

    def seal(self, output: Output, checkpoint: Checkpoint) -> Batch:
        """The journal's records, for the transaction that has this output and ends with this checkpoint."""
        last, state = self.checkpoint, self._state
        start, end = place_of(last.offset, last.cut), place_of(checkpoint.offset, checkpoint.cut)
        return self._seal(Step(start, end, output, state.errand if isinstance(state, _Taken) else None))

    def committed(self, output: Output, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        if (recent := self._recent) is not None:
            recent += output.journal
        if isinstance(state := self._state, _Taken):
            self._state = None
            state.errand.done.set_result(True)

    def close(self) -> None:
        with self._lock:
            state, self._state, self.is_closed = self._state, None, True
        if state and (isinstance(state, _Taken) or state.errand.done.set_running_or_notify_cancel()):
            state.errand.done.set_exception(DeskClosedError())

    def _begin(self, errand: Errand, uncommitted: Output) -> Errand | None:
        self._state = None
        if not errand.done.set_running_or_notify_cancel():
            return None
        if errand.is_overtaken([*(self._recent or ()), *uncommitted.journal]):
            errand.done.set_result(False)
            return None
        self._state = _Taken(errand)
        return errand

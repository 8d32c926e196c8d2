"""Where the audit's thread hands requests to a vgroup's worker, which alone can write to Kafka."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from bridge.errors import BridgeError
from bridge.mirror.barrier import Barrier
from bridge.mirror.checkpoint import Checkpoint, JournalPlace
from bridge.mirror.holes import Holes
from bridge.mirror.ports import Batch, Comparison, Output
from bridge.mirror.queue import VgroupQueue


@dataclass(slots=True, eq=False)
class AuditRequest:
    """One thing that the audit wants committed."""

    catches_up: bool = False
    """The request waits until the worker has converted the WAL as of now."""
    comparison: Comparison | None = None
    """The request waits until the repairer has made this comparison."""
    read_to: int = 0
    """The sequence number of the last checkpoint that the audit knew of when it chose the comparison."""
    notes: Sequence[bytes] = ()
    """The audit's own state, for the journal."""
    closes: Holes = ()
    """A hole that has grown since the audit saw it is no longer equal to these, and stays open."""
    opens: Holes = ()
    state: Literal["waiting", "taken", "committed", "failed"] = "waiting"
    """Only the worker changes it."""
    error: BridgeError | None = None
    """Why the comparison has failed."""
    barrier: Barrier | None = None
    """The last one that the worker has raised for it."""


@dataclass(frozen=True, slots=True)
class Step:
    """What the journal says of one transaction."""

    before: Checkpoint
    after: Checkpoint
    output: Output
    notes: Sequence[bytes]
    gap_copies_all: bool = False
    """The copy of a gap sends every stored row, as it does in a changelog, and so counts as history."""


class AuditMailbox:
    """The audit's requests during one acquire. Its thread calls `submit`, and the worker's the rest."""

    def __init__(
        self,
        queue: VgroupQueue,
        checkpoint: Checkpoint,
        journal: JournalPlace,
        seal: Callable[[Step], Batch],
        audit_wake: threading.Event,
    ) -> None:
        """`seal` gives the journal's records for a transaction."""
        self.checkpoint = checkpoint
        """The last one committed."""
        self.journal = journal
        self.is_closed = False
        self.last_gap = 0
        """The sequence number of the last checkpoint that has passed expired WAL."""
        self._queue = queue
        self._seal = seal
        self._audit_wake = audit_wake
        self._requests: list[AuditRequest] = []

    def submit(self, request: AuditRequest) -> None:
        # The list is replaced and never changed, so the worker can read it without a lock.
        still_open = [other for other in self._requests if other.state in ("waiting", "taken")]
        self._requests = [*still_open, request]
        self._queue.wake.set()

    @property
    def comparisons(self) -> dict[AuditRequest, Comparison]:
        return {request: request.comparison for request in self._in_state("waiting") if request.comparison}

    @property
    def has_taken(self) -> bool:
        return bool(self._in_state("taken"))

    def take(self, offset: int, cut: str | None) -> list[AuditRequest]:
        """The requests whose time has come at this position. Comparisons are the repairer's to take."""
        taken = []
        for request in self._in_state("waiting"):
            if request.catches_up and request.barrier is None:
                request.barrier = Barrier(self._queue)
            if not request.comparison and (request.barrier is None or request.barrier.follow(offset, cut)):
                request.state = "taken"
                taken.append(request)
        return taken

    def fail(self, request: AuditRequest, error: BridgeError) -> None:
        request.error, request.state = error, "failed"
        self._audit_wake.set()

    def seal(self, output: Output, checkpoint: Checkpoint) -> Batch:
        """The journal's records, for the transaction that has this output and ends with this checkpoint."""
        notes = [note for request in self._in_state("taken") for note in request.notes]
        return self._seal(Step(self.checkpoint, checkpoint, output, notes))

    def committed(self, output: Output, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        if output.gaps:
            self.last_gap = checkpoint.sequence
        for request in self._in_state("taken"):
            request.state = "committed"
            self._audit_wake.set()

    def close(self) -> None:
        self.is_closed = True
        self._audit_wake.set()

    def _in_state(self, state: str) -> list[AuditRequest]:
        return [request for request in self._requests if request.state == state]

"""What the audit asks of a vgroup's worker, and how it waits for that without blocking its thread."""

from collections import Counter
from collections.abc import Callable, Generator
from typing import TypeVar

from bridge.audit.journal_reader import JournalReader, NewBeginningError
from bridge.mirror.holes import Holes
from bridge.mirror.mailbox import AuditMailbox, AuditRequest
from bridge.mirror.ports import Clock, Comparison

_Returned = TypeVar("_Returned")
Steps = Generator[float, None, _Returned]
"""A piece of the audit's work. It yields the seconds to wait wherever other work may come in between."""
Counts = Steps[Counter[bytes]]
"""Work that gives a number of rows for each table."""

# The worker wakes the audit when it has done a request.
_WAIT_S = 1
_HELD_S = 5


class WorkerClient:
    """Submits the audit's requests and waits for them. Every call can raise NewBeginningError."""

    def __init__(
        self,
        mailbox: AuditMailbox,
        journal: JournalReader,
        clock: Clock,
        add_wal_entry: Callable[[], None] | None,
    ) -> None:
        """`add_wal_entry` is for a query topic, which needs one to move on to the end of a quiet WAL."""
        self.mailbox = mailbox
        self._journal = journal
        self._clock = clock
        self._add_wal_entry = add_wal_entry
        self._read_to = 0
        """The journal has been read at least up to the checkpoint with this sequence number."""

    def open(self) -> Steps[None]:
        """Waits until the journal has a step of this worker, and no backlog would spoil a pass."""
        yield from self._run(AuditRequest(catches_up=self._add_wal_entry is None))
        self._journal.open()
        yield from self.read_on()
        if self._journal.holes_to_open:
            yield from self.save()

    def read_on(self) -> Steps[None]:
        """Reads what is committed. That is enough wherever the sums then agree."""
        sequence, beginnings = self.mailbox.checkpoint.sequence, self._journal.beginnings
        yield from self._journal.read_on()
        self._read_to = sequence
        if self._journal.beginnings != beginnings:
            raise NewBeginningError

    def catch_up(self) -> Steps[None]:
        """Reads on until the journal has every row that TMQ gives for what was stored when this began."""
        yield from self._run(AuditRequest(catches_up=True))
        yield from self.read_on()

    def compare(self, comparison: Comparison) -> Counts:
        """Gives, by table, the rows that Kafka still lacks afterwards."""
        if comparison.ranges:
            yield from self._run(AuditRequest(comparison=comparison, read_to=self._read_to))
        return comparison.left

    def save(self, *notes: bytes, closes: Holes = (), opens: Holes = ()) -> Steps[None]:
        """Commits the audit's state together with these notes and changes of holes."""
        journal = self._journal
        opens, journal.holes_to_open = (*journal.holes_to_open, *opens), ()
        yield from self._run(AuditRequest(notes=[*notes, journal.note()], closes=closes, opens=opens))
        yield from self.read_on()

    def _run(self, request: AuditRequest) -> Steps[None]:
        self.mailbox.submit(request)
        barrier, entry_due_at = None, float("inf")
        while request.state != "committed":
            if request.error:
                raise request.error
            if request.barrier is not barrier:
                barrier, entry_due_at = request.barrier, self._clock.monotonic() + _HELD_S
            if (
                self._add_wal_entry
                and barrier
                and not barrier.is_passed
                and self._clock.monotonic() > entry_due_at
            ):
                entry_due_at = float("inf")
                self._add_wal_entry()
            yield _WAIT_S

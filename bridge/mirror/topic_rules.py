"""The decisions that a vgroup's cursor leaves to the kind of topic, and the rules for the simple kinds."""

from dataclasses import dataclass
from typing import Protocol

from bridge.mirror.ports import Message, Source, WalRange
from bridge.mirror.queue import CutNotFound, Idle, QueueItem, ReadRequest


@dataclass(frozen=True, slots=True)
class Reply:
    """A message that a poll has just returned. The client then has no request in flight for its vgroup."""

    message: Message
    position: int | None
    """The client's position after that poll, if it is known."""


@dataclass(frozen=True, slots=True)
class Advance:
    """Queue the item, if there is one, and go on from `offset`."""

    offset: int
    item: QueueItem | None


@dataclass(frozen=True, slots=True)
class ReadAgain:
    """Queue nothing, and seek again."""


@dataclass(frozen=True, slots=True)
class StopWorker:
    """Queue an item that stops the worker, and read no more for this request."""

    item: QueueItem


Verdict = Advance | ReadAgain | StopWorker


class TopicRules(Protocol):
    """Belongs to one cursor, and is called only by that. It may move the client, but never the cursor."""

    @property
    def awaits_request(self) -> bool:
        """`may_seek` waits only for the client to send a request, which it does at the start of a poll."""

    @property
    def is_outrun(self) -> bool:
        """A seek needs the WAL's end, which moves away faster than the client reads."""

    def start(self, request: ReadRequest) -> StopWorker | None:
        """The worker wants to read from another place."""

    def park(self, wal: WalRange, reply: Reply | None) -> bool:
        """Moves the client to the WAL's end. False if that has to be tried again."""

    def may_seek(self, wal: WalRange, reply: Reply | None) -> bool:
        """False while something else must happen first. The cursor asks again before each poll."""

    def seek_target(self, offset: int) -> int:
        """The cursor is about to seek, in order to go on from `offset`. Gives the offset to ask for."""

    def polled(self, now: float, is_empty: bool, is_placed: bool) -> None:
        """After each poll. `is_placed` says that the client was where the cursor wants it."""

    def check_wait(self, now: float, is_silent: bool) -> Verdict | None:
        """After each poll while the cursor reads. `is_silent`: it was empty, and the WAL's range is known."""

    def screen(self, reply: Reply, wal: WalRange | None, after_seek: bool, now: float) -> bool:
        """Sees each message of the vgroup. False if it must be dropped, even though its offsets fit."""

    def on_message(self, message: Message) -> Verdict:
        """The message has passed all checks."""

    def on_idle(self, offset: int) -> Verdict:
        """TMQ has no further message before `offset`."""

    def on_gap(self, offset: int) -> int:
        """The WAL has expired under the cursor's `offset`. Gives the first offset whose rows are lost."""

    def on_rebalance(self) -> None:
        """The client has the WAL's range again, after a rebalance had wiped it."""


class WholeEntryRules:
    """The `TopicRules` of a supertable or database topic, whose messages hold whole WAL entries.

    An offset alone is then a position, and there is nothing to remember between two messages.
    """

    awaits_request = is_outrun = False

    def __init__(self, source: Source, vgroup: int) -> None:
        self._source = source
        self._vgroup = vgroup

    def start(self, request: ReadRequest) -> StopWorker | None:
        if request.offset is not None and request.cut is not None:
            # The checkpoint was made on a query topic, partway through an entry. This topic's blocks have
            # other columns, so the mark cannot be matched, and going on would skip the rest of that entry.
            return StopWorker(CutNotFound(request.offset))
        return None

    def park(self, wal: WalRange, reply: Reply | None) -> bool:
        # A parked client goes on fetching what is written. As long as it keeps up, it needs no seek.
        is_at_end = reply is not None and reply.position is not None and reply.position >= wal.end
        return is_at_end or self._source.seek(self._vgroup, wal.end)

    def may_seek(self, wal: WalRange, reply: Reply | None) -> bool:
        return True

    def seek_target(self, offset: int) -> int:
        return offset

    def polled(self, now: float, is_empty: bool, is_placed: bool) -> None:
        pass

    def check_wait(self, now: float, is_silent: bool) -> Verdict | None:
        return None

    def screen(self, reply: Reply, wal: WalRange | None, after_seek: bool, now: float) -> bool:
        return True

    def on_message(self, message: Message) -> Verdict:
        return Advance(message.end, message)

    def on_idle(self, offset: int) -> Verdict:
        return Advance(offset, Idle(offset))

    def on_gap(self, offset: int) -> int:
        return offset

    def on_rebalance(self) -> None:
        pass

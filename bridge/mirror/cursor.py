"""Keeps TMQ's client at the place in one vgroup's WAL that the worker wants, and checks what it brings.

TMQ reports neither a rebalance nor expired WAL, and may hand over a reply to a request from before a seek.
docs/architecture.md has the cursor's states, and docs/tmq.md the behaviour behind each rule. A query topic's
rules can also send an Unconfirmed or Following cursor to Seeking.
"""

from dataclasses import dataclass

from bridge.mirror.policy import Policy
from bridge.mirror.ports import Message, Source, WalRange
from bridge.mirror.queue import Gap, Overrun, VgroupQueue
from bridge.mirror.topic_rules import Advance, ReadAgain, Reply, StopWorker, TopicRules, Verdict

# After a seek, the position can jump ahead for two reasons. The WAL may hold nothing for the topic there.
# Or a rebalance has made the client forget the seek, and the reply to an older request has moved it. So the
# cursor seeks again, and believes the jump when it has seen it this many times. To deceive it would take as
# many rebalances, each in the moment between a seek and a reply.
_SIGHTINGS = 3
_OVERRUN_SEEKS = 5
# A reply states a WAL end that includes the entries which the vnode is still applying.
_ENTRIES_IN_FLIGHT = 2


@dataclass(frozen=True, slots=True)
class Seeking:
    """The client has to be moved to `offset`. Until then, its messages are dropped."""

    offset: int
    sightings: int = 0
    """How often the position has jumped ahead after a seek to this offset."""


@dataclass(frozen=True, slots=True)
class Unconfirmed:
    """The client was moved to `offset`, but the next reply may still be to a request from before that."""

    offset: int
    sightings: int


@dataclass(frozen=True, slots=True)
class Following:
    """The client reads on from `offset`, and no older request is in flight."""

    offset: int


@dataclass(frozen=True, slots=True)
class BeyondEnd:
    """`offset` lies beyond the WAL's end. The client's idea of that end may just be out of date."""

    offset: int
    seeks: int
    """Those made so far to get a fresh end."""
    sought_at: float


@dataclass(frozen=True, slots=True)
class Parking:
    """Nothing is to be read for now. TMQ cannot pause a vgroup, so the client has to go to the WAL's end."""

    offset: int | None
    """Where to go on once the queue has room. None if it waits for the worker's next request instead."""


@dataclass(frozen=True, slots=True)
class Parked:
    """The client waits at the WAL's end, where it has little to fetch. Its messages are dropped."""

    offset: int | None
    """As in `Parking`."""


CursorState = Seeking | Unconfirmed | Following | BeyondEnd | Parking | Parked


class VgroupCursor:
    """Fills one vgroup's queue with items that cover the WAL from the worker's request on, each part once.

    Everything before the state's `offset` has gone into the queue, and nothing after it. A message that
    cannot be shown to continue from there is dropped, and read again.

    It lives for one assignment, and only its subscription calls it: for each poll, `before_poll` and
    `after_poll`. It may then call `on_wal`, `on_run`, and `on_message` or `on_position`.
    """

    def __init__(self, queue: VgroupQueue, source: Source, policy: Policy, rules: TopicRules) -> None:
        self.queue = queue
        self.state: CursorState = Parking(None)
        self.wal: WalRange | None = None
        """None while the client does not know it, as after a rebalance."""
        self._source = source
        self._policy = policy
        self._rules = rules
        self._request = queue.request

    @property
    def reading_at(self) -> int | None:
        """The offset that the next message should have, or None if no message would be accepted."""
        if isinstance(self.state, Unconfirmed | Following) and self._request is self.queue.request:
            return self.state.offset
        return None

    @property
    def is_behind(self) -> bool:
        """It has to seek, or the last reply has left more to read."""
        if self._request is not self.queue.request or self.wal is None:
            return True
        match self.state:
            case Following(offset) | Unconfirmed(offset):
                return offset + _ENTRIES_IN_FLIGHT < self.wal.end
            case Parked(None) | Parking(None):
                return False
        return True

    @property
    def needs_seek(self) -> bool:
        """The worker is kept waiting, for a seek or for the first sight of the WAL's range."""
        return self.queue.wal is None or isinstance(self.state, Seeking | BeyondEnd)

    @property
    def awaits_request(self) -> bool:
        """That seek waits only for the client to send a request, which it does at the start of a poll."""
        return self._rules.awaits_request and self.needs_seek

    @property
    def is_outrun(self) -> bool:
        """No seek holds in this consumer group, for as long as the inserts go on like this."""
        return self._rules.is_outrun

    def may_join_run(self, message: Message, offset: int | None) -> bool:
        """Whether a message goes on from `offset` with no seek in between."""
        if not (isinstance(self.state, Following) and self.wal) or offset is None:
            return False
        return offset <= message.start

    def has_more_after(self, message: Message) -> bool:
        return self.wal is not None and message.end + _ENTRIES_IN_FLIGHT < self.wal.end

    def before_poll(self, now: float) -> None:
        """Moves the client to where the worker wants it."""
        if self._request is not self.queue.request:
            request = self._request = self.queue.request
            self.state = Parking(None) if request.offset is None else Seeking(request.offset)
            self._apply(self._rules.start(request))
        match self.state:
            case Parking(int(offset)) | Parked(int(offset)) if self.queue.fill <= 0.5:
                self.state = Seeking(offset)
        self._move_client(now, reply=None)

    def after_poll(self, now: float, is_empty: bool) -> None:
        """`is_empty` says that the poll had no message for any vgroup."""
        self._rules.polled(now, is_empty, isinstance(self.state, Unconfirmed | Following | Parked))
        if self.reading_at is not None:
            self._apply(self._rules.check_wait(now, is_empty and self.wal is not None))

    def on_wal(self, wal: WalRange | None, unix_time: float) -> None:
        """The WAL's range after a poll. It is the only sign that TMQ has skipped expired entries."""
        if wal is not None and self.wal is None:
            self._rules.on_rebalance()
        self.wal = wal
        if wal is None:
            return
        self.queue.saw(wal, unix_time)
        offset = self.state.offset
        if offset is not None and offset < wal.begin:
            self.queue.put(self._request, Gap(self._rules.on_gap(offset), wal.begin))
            is_parked = isinstance(self.state, Parking | Parked)
            self.state = Parking(wal.begin) if is_parked else Seeking(wal.begin)
        elif offset is not None and offset > wal.end:
            self._lose_place()

    def on_message(self, message: Message, position: int | None, now: float) -> None:
        """The poll has brought a message of this vgroup, and left the client at `position`."""
        reply = Reply(message, position)
        is_sound = self._rules.screen(reply, self.wal, isinstance(self.state, Unconfirmed), now)
        if is_sound and self._continues(message, position):
            self._apply(self._rules.on_message(message))
        else:
            self._lose_place()
            self._move_client(now, reply)

    def on_run(self, messages: list[Message], next_offset: int | None) -> None:
        """Takes messages that `may_join_run` has accepted. The client went on from `next_offset`."""
        # A reply to a request from before a seek leaves the client where it was.
        has_moved = next_offset is not None and next_offset >= messages[-1].end
        for message in messages:
            if has_moved and self._continues(message, message.end):
                self._apply(self._rules.on_message(message))
            else:
                self._lose_place()

    def on_position(self, position: int | None) -> None:
        """The poll had no message for this vgroup. TMQ moves the position over entries that give none."""
        offset = self.reading_at
        if offset is None or self.wal is None or position is None or position == offset:
            return
        match self.state:
            case _ if position < offset:
                self._lose_place()
            case Unconfirmed(sightings=sightings) if sightings + 1 < _SIGHTINGS:
                self.state = Seeking(offset, sightings + 1)
            case _:
                self._apply(self._rules.on_idle(position))

    def skip_to(self, offset: int) -> None:
        """The caller has shown that the WAL holds nothing more for the topic before `offset`."""
        self._apply(self._rules.on_idle(offset))
        self._lose_place()

    def park(self) -> None:
        """The queue has stayed full. Nothing is read until it has room, so that other vgroups can go on."""
        self.state = Parking(self.state.offset)

    def _continues(self, message: Message, position: int | None) -> bool:
        offset = self.reading_at
        # Without the WAL's range, expired entries might have been skipped unnoticed.
        if offset is None or self.wal is None:
            return False
        # A reply to a request from before a seek is handed over, but leaves the position as it was.
        if message.end != position:
            return False
        # After a rebalance such a reply does move the position. Then only its start gives it away.
        if isinstance(self.state, Unconfirmed):
            return message.start == offset
        # A later start means that the entries in between gave no message. An earlier one means that a
        # rebalance has sent the client back to the WAL's beginning.
        return message.start >= offset

    def _apply(self, verdict: Verdict | None) -> None:
        match verdict:
            case Advance(offset, item):
                if item is not None:
                    self.queue.put(self._request, item)
                self.state = Following(offset)
            case ReadAgain():
                self._lose_place()
            case StopWorker(item):
                self.queue.put(self._request, item)
                self.state = Parking(None)

    def _lose_place(self) -> None:
        """The client is no longer known to be where it should be."""
        match self.state:
            case Unconfirmed(offset, sightings):
                self.state = Seeking(offset, sightings)
            case Following(offset):
                self.state = Seeking(offset)
            case Parked() as parked:
                self.state = Parking(parked.offset)

    def _move_client(self, now: float, reply: Reply | None) -> None:
        """`reply` is the message just dropped, if any. A move that fails is tried again at the next poll."""
        if self.wal is None:
            return
        match self.state:
            case Parking(offset) if self._rules.park(self.wal, reply):
                self.state = Parked(offset)
            case Seeking() | BeyondEnd() as state if self._rules.may_seek(self.wal, reply):
                offset = self._rules.seek_target(state.offset)
                if offset > self.wal.end:
                    self._ask_for_end(offset, self.wal, now)
                else:
                    self._seek(offset, state.sightings if isinstance(state, Seeking) else 0, reply)

    def _seek(self, offset: int, sightings: int, reply: Reply | None) -> None:
        if not self._source.seek(self.queue.vgroup, offset):
            self.state = Seeking(offset, sightings)
        elif reply is None:
            self.state = Unconfirmed(offset, sightings)
        else:
            self.state = Following(offset)

    def _ask_for_end(self, offset: int, wal: WalRange, now: float) -> None:
        """A seek makes the vnode send a reply, and each reply states the WAL's end."""
        seeks = 0
        if isinstance(self.state, BeyondEnd):
            seeks = self.state.seeks
            if now - self.state.sought_at < self._policy.overrun_s / (_OVERRUN_SEEKS - 1):
                return
        if not self._source.seek(self.queue.vgroup, wal.end):
            return
        self.state = BeyondEnd(offset, seeks + 1, now)
        if seeks >= _OVERRUN_SEEKS:
            self._apply(StopWorker(Overrun(wal.end)))

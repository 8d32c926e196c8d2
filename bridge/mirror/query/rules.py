"""The `TopicRules` of a query topic, whose messages can end in the middle of a WAL entry.

Going to a position takes up to three steps here: have a request carry off the blocks that the vnode has
kept (`KeptBlocks`), read the cut entry again, and drop its blocks up to the mark (`CutEntry`).
"""

from collections import deque
from enum import Enum, auto

from bridge.mirror.ports import Message, Source, WalRange
from bridge.mirror.query.cut_entry import CutEntry
from bridge.mirror.query.kept_blocks import CarryingOff, KeptBlocks
from bridge.mirror.queue import ReadRequest
from bridge.mirror.topic_rules import Reply, Verdict

_MOST_DROPPED = 10


class QueryRules:
    """Hands each of a cursor's events to the part that it concerns. It is used on the reader's thread."""

    def __init__(self, source: Source, vgroup: int, vgroups: int, since: float) -> None:
        """The first arguments are those of `KeptBlocks`. The client sent no request before `since`."""
        self._kept = KeptBlocks(source, vgroup, vgroups)
        self._entry = CutEntry()
        self._age = _ReplyAge(vgroups, since)
        self._next = _NextReply.UNASKED
        self._dropped = 0
        """The messages in a row that were dropped while a seek was wanted."""

    @property
    def awaits_request(self) -> bool:
        return isinstance(self._kept.state, CarryingOff)

    @property
    def is_outrun(self) -> bool:
        return self._dropped >= _MOST_DROPPED

    def start(self, request: ReadRequest) -> None:
        if self._next is _NextReply.CURRENT:
            self._next = _NextReply.MAYBE_OLD
        self._entry.start(request)

    def park(self, wal: WalRange, reply: Reply | None) -> bool:
        self._dropped = 0
        return self._kept.go_to_end(wal, reply)

    def may_seek(self, wal: WalRange, reply: Reply | None) -> bool:
        self._dropped += reply is not None
        return self._kept.clear(wal, reply)

    def seek_target(self, offset: int) -> int:
        return self._entry.seek_target(offset)

    def polled(self, now: float, is_empty: bool, is_placed: bool) -> None:
        if self._next is _NextReply.UNASKED:
            self._next = _NextReply.CURRENT
        self._age.polled(now, is_empty)
        self._kept.polled(is_empty, is_placed)

    def check_wait(self, now: float, is_silent: bool) -> Verdict | None:
        return self._entry.check_wait(now, is_silent)

    def screen(self, reply: Reply, wal: WalRange | None, after_seek: bool, now: float) -> bool:
        message = reply.message
        follows_loss = message.blocks is not None and message.blocks.follows_loss
        has_stray_blocks = after_seek and self._kept.may_be_in(message, wal)
        self._kept.on_message(message)
        self._age.on_message(now)
        may_be_old, self._next = self._next is _NextReply.MAYBE_OLD, _NextReply.CURRENT
        return not (follows_loss or has_stray_blocks or may_be_old)

    def on_message(self, message: Message) -> Verdict:
        self._dropped = 0
        return self._entry.on_message(message, self._age.made_after)

    def on_idle(self, offset: int) -> Verdict:
        self._dropped = 0
        return self._entry.on_idle(offset)

    def on_gap(self, offset: int) -> int:
        return self._entry.on_gap(offset)

    def on_rebalance(self) -> None:
        self._entry.on_rebalance()


class _NextReply(Enum):
    """A reply from before a request to read again may lack the rows that a tag change hid.

    A rebalance makes the client forget the seek, and such a reply would then pass for the new reading. A
    vgroup has one request in flight at most, so it is enough to drop the first message.
    """

    UNASKED = auto()
    CURRENT = auto()
    MAYBE_OLD = auto()


class _ReplyAge:
    """Tells how old one vgroup's message can be when a poll returns it.

    A reply waits in the client for as long as the reader is held up, so the time of its poll says little.
    But it cannot be older than the vgroup's message before it, or than the start of an empty poll. And the
    client hands replies over in turn, so it has waited for at most one poll for each vgroup.
    """

    def __init__(self, vgroups: int, since: float) -> None:
        self.made_after = since
        """The vnode made the latest message after this time."""
        self._vgroups = vgroups
        self._polled_at = deque([since])
        """When each poll ended, back to the last one that the next message cannot be older than."""

    def polled(self, now: float, is_empty: bool) -> None:
        self._polled_at.append(now)
        while len(self._polled_at) > (2 if is_empty else self._vgroups + 2):
            self._polled_at.popleft()

    def on_message(self, now: float) -> None:
        self.made_after = self._polled_at[0]
        self._polled_at = deque([now])

"""Gets rid of the blocks that a vnode has kept from a cut message, before a seek.

When a query topic's message ends inside a WAL entry, the vnode keeps the entry's other blocks. It puts them
in front of its next reply, whatever offset that is asked for. After a seek they would pass for rows of the
new offset. So the client first sends a request near the WAL's end, whose reply carries them off and is
dropped. A vnode that is written faster than it is read cuts those replies too, and only a new consumer group
is then free of kept blocks.

| State                | Event                                   | Next state                    |
|----------------------|-----------------------------------------|-------------------------------|
| any                  | A message that is cut                   | MaybeKept                     |
| any                  | A message that is not cut               | NoneKept                      |
| MaybeKept            | The client is moved to the WAL's end    | CarryingOff                   |
| MaybeKept            | The client asks for the rest by itself  | NoneKept                      |
| CarryingOff          | The client has sent its request         | CarriedOff                    |
| NoneKept, CarriedOff | The client is moved to the WAL's end    | CarriedOff                    |
"""

from dataclasses import dataclass

from bridge.mirror.ports import Message, Source, WalRange
from bridge.mirror.topic_rules import Reply


@dataclass(frozen=True, slots=True)
class NoneKept:
    """The vnode has no blocks that could turn up after a seek."""


@dataclass(frozen=True, slots=True)
class MaybeKept:
    """The last message was cut."""

    polls: int = 0
    """Those since then in which the client could have asked for the rest."""


@dataclass(frozen=True, slots=True)
class CarryingOff:
    """The client is at `offset`, near the WAL's end, and may not have sent its request yet."""

    offset: int
    polls: int = 0


@dataclass(frozen=True, slots=True)
class CarriedOff:
    """The vnode keeps nothing any more, but the reply to the request for `offset` may still come."""

    offset: int


class KeptBlocks:
    """Knows whether one vgroup's vnode may have kept blocks. It is used on the reader's thread."""

    def __init__(self, source: Source, vgroup: int, vgroups: int) -> None:
        """`vgroups` is the number that the database has. The consumer group must be a new one."""
        self.state: NoneKept | MaybeKept | CarryingOff | CarriedOff = NoneKept()
        self._source = source
        self._vgroup = vgroup
        self._vgroups = vgroups

    def clear(self, wal: WalRange, reply: Reply | None) -> bool:
        """Starts to carry off what may be kept, and tells whether that is done."""
        if isinstance(self.state, MaybeKept):
            self.go_to_end(wal, reply)
        return isinstance(self.state, NoneKept | CarriedOff)

    def go_to_end(self, wal: WalRange, reply: Reply | None) -> bool:
        # It asks for the last entry, since a request for one that is not yet written carries nothing off.
        offset, is_there = max(wal.end - 1, wal.begin), False
        if reply is not None and reply.message.end >= offset:
            # The last entry may itself be cut. Going back to it after each message would then never end.
            offset, is_there = reply.message.end, reply.position == reply.message.end
        has_moved = is_there or self._source.seek(self._vgroup, offset)
        if isinstance(self.state, MaybeKept | CarryingOff):
            self.state = CarryingOff(offset) if has_moved else MaybeKept()
        else:
            self.state = CarriedOff(offset) if has_moved else NoneKept()
        return has_moved

    def polled(self, is_empty: bool, is_placed: bool) -> None:
        match self.state:
            case MaybeKept(polls) if is_placed:
                self.state = NoneKept() if self._has_sent(polls, is_empty) else MaybeKept(polls + 1)
            case CarryingOff(offset, polls):
                has_sent = self._has_sent(polls, is_empty)
                self.state = CarriedOff(offset) if has_sent else CarryingOff(offset, polls + 1)

    def may_be_in(self, message: Message, wal: WalRange | None) -> bool:
        """Whether this could be the reply that carries the kept blocks off."""
        # A message that covers no entry of its own consists of kept blocks.
        if message.start == message.end:
            return True
        if isinstance(self.state, CarryingOff | CarriedOff):
            # A request for an entry that has expired is answered from the WAL's beginning.
            return message.start == max(self.state.offset, wal.begin if wal else 0)
        return False

    def on_message(self, message: Message) -> None:
        is_cut = message.blocks is not None and message.blocks.cut is not None
        self.state = MaybeKept() if is_cut else NoneKept()

    def _has_sent(self, earlier_polls: int, is_empty: bool) -> bool:
        # The client sends new requests once it has handed over all the replies that it holds. An empty poll
        # shows that. So do enough polls with a message, since it holds at most one reply for each vgroup.
        return is_empty or earlier_polls > self._vgroups

"""A query topic's vgroup, whose messages can end in the middle of a WAL entry.

Such a message states the entry's end as its own. The vnode keeps the entry's other blocks, and puts them in
front of its next reply, whatever offset that is asked for. So a position here is an offset and a cut: the
mark of the last block that was taken. Going to one takes three steps: let a request near the WAL's end carry
off what the vnode has kept, read the entry again, and drop its blocks up to the mark.
"""

from collections import deque
from dataclasses import dataclass, replace

from bridge.mirror.policy import Policy
from bridge.mirror.ports import Message, Source, WalRange
from bridge.mirror.queue import CutNotFound, Idle, VgroupQueue
from bridge.mirror.track import Track

# A vnode that restarts forgets what it kept, and says nothing. It cannot restart within this time.
_PROMPT_S = 1
# A cut at its entry's end has no rest, and a slow link brings each rest late. Both must get on in the end.
_REREADS = 2
_SETTLED_S = 10


@dataclass(slots=True)
class _Cut:
    end: int
    mark: str
    made_after: float
    rereads: int = 0
    """Only those for a rest that did not come: a new owner's shows nothing about it."""
    silent_since: float | None = None
    """The first empty poll after the last of those, by which the request for the rest had gone out."""
    misses: int = 0


class QueryTrack(Track):
    def __init__(self, queue: VgroupQueue, source: Source, policy: Policy) -> None:
        super().__init__(queue, source, policy)
        self._cut: _Cut | None = None
        self._searching = False
        """The cut entry is being read again."""
        self._kept = True
        """The vnode may have kept blocks, and no request is known to have gone out since."""
        self._polls = 0
        self._asked: int | None = None
        """The offset of the request that carries them off."""
        self._reached = (0, False)
        """Where the last message ended, and whether the client goes on from there."""
        self._polled_at: deque[float] = deque([0])
        """The reply that is handed over next was made after the first of these times."""

    @property
    def awaits_request(self) -> bool:
        """The next seek waits only for the client to send the request that carries off what was kept."""
        return self._kept and self._asked is not None and self.needs_seek

    def polled(self, now: float, empty: bool, vgroups: int) -> None:
        """After each poll, before its message is taken."""
        # A reply waits in the client for as long as the reader is held up, but for one round at most.
        self._polled_at.append(now)
        while len(self._polled_at) > (2 if empty else vgroups + 2):
            self._polled_at.popleft()
        if self._placed or self._asked is not None:
            # The client sends its requests once it has handed over every reply, one a vgroup at most.
            self._polls += 1
            self._kept &= not empty and self._polls <= vgroups + 1
        cut = self._cut
        if cut is None or self._searching or not self.following:
            return
        if cut.rereads < _REREADS:
            if now - cut.made_after > _PROMPT_S:
                self._read_again(cut)
        elif empty and self.wal is not None:
            cut.silent_since = now if cut.silent_since is None else cut.silent_since
            if now - cut.silent_since > _SETTLED_S:
                self.queue.put(self._request, Idle(cut.end))
                self._cut = None

    def see(self, wal: WalRange | None, unix_time: float) -> None:
        before = self.next
        if self._cut and wal and self.wal is None:
            # The rebalance that hid the range may have discarded the rest.
            self._cut.rereads, self._cut.silent_since = 0, None
        if self._cut and wal and before is not None and before < wal.begin:
            # The rest of the cut entry is lost too.
            self.next = self._cut.end - 1
        super().see(wal, unix_time)
        if self.next != before:
            self._cut, self._searching = None, False

    def take(self, message: Message, position: int | None, now: float) -> None:
        self._kept = message.blocks is not None and message.blocks.cut is not None
        self._polls = 0
        self._reached = message.end, position == message.end
        follows_loss = message.blocks is not None and message.blocks.follows_loss
        # A request for an entry that has expired is answered from the WAL's beginning.
        carrier = None if self._asked is None else max(self._asked, self.wal.begin if self.wal else 0)
        if follows_loss or (self._doubtful and message.start in (carrier, message.end)):
            self._placed = False
        self._asked = None
        super().take(message, position, now)
        self._polled_at = deque([now])

    def _obey(self) -> None:
        super()._obey()
        offset, mark = self._request.offset, self._request.cut
        self._cut = _Cut(offset, mark, 0) if offset is not None and mark is not None else None
        self._searching = False

    def _accept(self, message: Message) -> None:
        cut, blocks = self._cut, message.blocks
        mark = blocks.cut if blocks else None
        if self._searching and cut is not None:
            # A damaged payload has no blocks, and the worker says so.
            rest = blocks.after(cut.mark) if blocks else message.payload
            if rest is None and (mark is None or message.end > cut.end or (blocks and blocks.has(cut.mark))):
                self._miss(cut)
                return
            self._reach(message.end)
            if rest is None:
                return
            self._searching = False
            if not rest and mark is not None and message.end == cut.end:
                cut.made_after, cut.silent_since = self._polled_at[0], None
                return
            message = replace(message, payload=rest)
        self._cut = None if mark is None else _Cut(message.end, mark, self._polled_at[0])
        super()._accept(message)

    def _pass(self, offset: int) -> None:
        if self._searching and self._cut is not None:
            self._miss(self._cut)
        elif self._cut is not None and self._cut.rereads < _REREADS:
            # A discarded reply may have held the rest of the entry.
            self._read_again(self._cut)
        else:
            self._cut = None
            super()._pass(offset)

    def _read_again(self, cut: _Cut) -> None:
        self._placed = False
        cut.rereads += 1

    def _miss(self, cut: _Cut) -> None:
        self._placed = self._searching = False
        # A restart of the vnode also hides the rest of an entry.
        cut.misses += 1
        if cut.misses > _REREADS:
            self.queue.put(self._request, CutNotFound(cut.end))
            self.next = self._cut = None

    def _place(self, now: float, settled: bool) -> None:
        if self.wal is None:
            return
        if self._parked:
            self._placed = self._go_to_end(self.wal, settled)
        elif self._kept:
            if self._asked is None:
                self._go_to_end(self.wal, settled)
        elif self._cut is not None and self._cut.end <= self.wal.begin:
            # The next look reports the gap.
            self.next = self._cut.end - 1
        else:
            if self._cut is not None:
                self.next, self._searching = self._cut.end - 1, True
            super()._place(now, settled)

    def _go_to_end(self, wal: WalRange, settled: bool) -> bool:
        # Not the very end: a request for an entry that is not there yet carries nothing off.
        offset, (reached, goes_on) = max(wal.end - 1, wal.begin), self._reached
        # Going back to a last entry that is itself cut would never end.
        continues = settled and reached >= offset
        offset = reached if continues else offset
        self._polls = 0
        self._asked = offset if (continues and goes_on) or self._seek(offset, settled) else None
        return self._asked is not None

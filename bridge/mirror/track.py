"""Decides, for one vgroup, what TMQ's answers prove. docs/tmq.md has the behaviour behind each rule."""

from bridge.mirror.policy import Policy
from bridge.mirror.ports import Message, Source, WalRange
from bridge.mirror.queue import Gap, Idle, Overrun, VgroupQueue

# Each false sighting needs a rebalance of its own, between a seek and the reply that was in flight.
_SIGHTINGS = 3
_OVERRUN_SEEKS = 5


class Track:
    def __init__(self, queue: VgroupQueue, source: Source, policy: Policy) -> None:
        self.queue = queue
        self.wal: WalRange | None = None
        """None while the client does not know it."""
        self.next: int | None = None
        """Everything before it has gone into the queue."""
        self._source = source
        self._policy = policy
        self._request = queue.request
        self._placed = False
        """The client has been moved to `next`, or while parked to the WAL's end."""
        self._full = False
        self._doubtful = False
        """A request from before a seek may be unanswered, so a jump forward may be its reply."""
        self._sightings = 0
        self._overrun: list[float] = []

    @property
    def following(self) -> bool:
        return self._placed and not self._parked and self._request is self.queue.request

    @property
    def needs_seek(self) -> bool:
        return self.queue.wal is None or not (self._placed or self._parked)

    @property
    def _parked(self) -> bool:
        return self.next is None or self._full

    def steer(self, now: float) -> None:
        """Before each poll: moves the client to where the worker wants it."""
        if self._request is not self.queue.request:
            self._obey()
        if self._full and self.queue.fill <= 0.5:
            self._placed = self._full = False
        if not self._placed:
            self._place(now, settled=False)

    def park(self) -> None:
        """TMQ cannot pause a vgroup, so the client waits at the WAL's end until the queue has room."""
        self._full = True
        self._placed = False

    def see(self, wal: WalRange | None, unix_time: float) -> None:
        """After a poll, and before anything that it brought is accepted."""
        self.wal = wal
        if wal is None:
            return
        self.queue.saw(wal, unix_time)
        if self.next is not None and self.next < wal.begin:
            self.queue.put(self._request, Gap(self.next, wal.begin))
            self.next = wal.begin
            self._placed = False
        elif self.next is not None and self.next > wal.end:
            self._placed = False

    def take(self, message: Message, position: int | None, now: float) -> None:
        if self._is_current(message, position):
            self._accept(message)
        else:
            self._placed = False
            # A poll that returns a message has sent no further request for its vgroup.
            self._doubtful = False
            self._place(now, settled=True)

    def rest(self, position: int | None) -> None:
        """The position of a vgroup for which the poll had no message."""
        if not self.following or self.wal is None or position is None or self.next in (None, position):
            return
        if position < self.next:
            self._placed = False
        elif self._doubtful and self._sightings + 1 < _SIGHTINGS:
            self._sightings += 1
            self._placed = False
        else:
            self._pass(position)

    def skip_to(self, offset: int) -> None:
        """The caller has shown that the WAL holds nothing for the topic before `offset`."""
        self._pass(offset)
        self._placed = False

    def _obey(self) -> None:
        self._request = self.queue.request
        self.next = self._request.offset
        self._placed = self._full = False
        self._sightings = 0
        self._overrun.clear()

    def _accept(self, message: Message) -> None:
        self.queue.put(self._request, message)
        self._reach(message.end)

    def _pass(self, offset: int) -> None:
        self.queue.put(self._request, Idle(offset))
        self._reach(offset)

    def _is_current(self, message: Message, position: int | None) -> bool:
        if not self.following or self.next is None or self.wal is None:
            return False
        if message.end != position or message.start < self.next:
            return False
        return message.start == self.next or not self._doubtful

    def _reach(self, offset: int) -> None:
        self.next = offset
        self._doubtful = False
        self._sightings = 0

    def _place(self, now: float, settled: bool) -> None:
        if self.wal is None:
            return
        if self.next is None or self._full:
            self._placed = self._seek(self.wal.end, settled)
        elif self.next <= self.wal.end:
            self._overrun.clear()
            self._placed = self._seek(self.next, settled)
        elif not self._overrun or now - self._overrun[-1] >= self._policy.overrun_s / (_OVERRUN_SEEKS - 1):
            # The end may only be out of date. A seek makes the vnode send a reply, which has a new one.
            if self._seek(self.wal.end, settled):
                self._overrun.append(now)
            if len(self._overrun) > _OVERRUN_SEEKS:
                self.queue.put(self._request, Overrun(self.wal.end))
                self.next = None

    def _seek(self, offset: int, settled: bool) -> bool:
        # A rebalance makes the client forget a seek, and then an old reply moves its position.
        self._doubtful |= not settled
        return self._source.seek(self.queue.vgroup, offset)

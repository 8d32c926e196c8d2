"""Makes sure that the rest of a WAL entry is read once, after a query topic's message has ended inside it.

Such a message is "cut". It states the entry's end as its own, and the rest normally leads the next message.
But a vnode that restarts forgets the rest, a rebalance can discard it, and TMQ reports neither. Nor does it
tell whether there is any rest. So a position on a query topic is an offset and the mark of the last block
that was taken. In doubt, the entry is read again, and its blocks up to that mark are dropped.

| State        | Event                                                    | Next state   | Queues         |
|--------------|----------------------------------------------------------|--------------|----------------|
| any          | The worker asks for a position with a cut                | Searching    |                |
| any (*)      | A message that is cut                                    | AwaitingRest | the message    |
| any (*)      | A message that is not cut                                | Uncut        | the message    |
| AwaitingRest | A second passes, or the position moves with no message   | Searching    |                |
| with a cut   | The cursor seeks, for any reason                         | Searching    |                |
| Searching    | A cut message of the entry, from before the mark         | Searching    |                |
| Searching    | The mark, with blocks after it or in an uncut message    | as a message | those blocks   |
| Searching    | The mark, again at the end of a cut message              | AwaitingRest |                |
| Searching    | The same, after two readings for a rest that never came  | Settling     |                |
| Searching    | The entry ends without the mark, once or twice           | Searching    |                |
| Searching    | The same, for the third time                             | Uncut        | CutNotFound    |
| Settling     | Ten seconds of silence, or the position moves            | Uncut        | Idle           |
| Settling     | A rebalance                                              | AwaitingRest |                |
| any          | The entry has expired                                    | Uncut        | Gap, from it   |

(*) Except Searching, which has the rows below.
"""

from dataclasses import dataclass, replace

from bridge.mirror.ports import Message
from bridge.mirror.queue import CutNotFound, Idle, ReadRequest
from bridge.mirror.topic_rules import Advance, ReadAgain, StopWorker, Verdict

# No vnode restarts within this time. So a message that follows a cut one this soon has the rest in front.
_PROMPT_S = 1
# A rest that does not come may not exist, if the cut fell on the entry's last block. And on a slow link
# every rest comes late. Reading again for ever would get nowhere in either case, so it is done this often.
_REREADS = 2
_SETTLED_S = 10
# One search can miss a mark that exists, if the vnode restarts during it.
_SEARCHES = 3


@dataclass(frozen=True, slots=True)
class Cut:
    end: int
    """The offset after the entry."""
    mark: str
    rereads: int = 0
    """How often the entry was read again because no rest came. A search for a new owner does not count."""
    misses: int = 0
    """How many searches have not found the mark."""


@dataclass(frozen=True, slots=True)
class Uncut:
    """Every entry before the cursor's offset has been taken whole."""


@dataclass(frozen=True, slots=True)
class AwaitingRest:
    """The next message is trusted to begin with the rest, provided that it comes promptly."""

    cut: Cut
    made_after: float
    """The vnode made the cut message after this time."""


@dataclass(frozen=True, slots=True)
class Searching:
    """The entry is being read again, and its blocks are dropped up to the mark."""

    cut: Cut


@dataclass(frozen=True, slots=True)
class Settling:
    """Reading again has brought no rest. The next message is trusted, and silence means there is none."""

    cut: Cut
    made_after: float
    silent_since: float | None = None
    """The first empty poll in this state. By then the client had asked for the rest."""


class CutEntry:
    """Follows the one entry of a vgroup that may have been taken in part. It is used on the reader's thread.

    It makes no call. Its methods are events of `TopicRules`, and return what the cursor is to do.
    """

    def __init__(self) -> None:
        self.state: Uncut | AwaitingRest | Searching | Settling = Uncut()

    def start(self, request: ReadRequest) -> None:
        if request.offset is None or request.cut is None:
            self.state = Uncut()
        else:
            self.state = Searching(Cut(request.offset, request.cut))

    def seek_target(self, offset: int) -> int:
        if isinstance(self.state, Uncut):
            return offset
        self.state = Searching(self.state.cut)
        return self.state.cut.end - 1

    def check_wait(self, now: float, is_silent: bool) -> Verdict | None:
        match self.state:
            case AwaitingRest(cut, made_after) if now - made_after > _PROMPT_S:
                return self._read_again(cut)
            case Settling(silent_since=None) as state if is_silent:
                self.state = replace(state, silent_since=now)
            case Settling(cut, _, since) if is_silent and since is not None and now - since > _SETTLED_S:
                self.state = Uncut()
                return Advance(cut.end, Idle(cut.end))
        return None

    def on_message(self, message: Message, made_after: float) -> Verdict:
        if isinstance(self.state, Searching):
            return self._search(self.state.cut, message, made_after)
        return self._take(message, made_after)

    def on_idle(self, offset: int) -> Verdict:
        match self.state:
            case Searching(cut):
                return self._miss(cut)
            case AwaitingRest(cut):
                # The position may have been moved by a reply that held the rest, and that was discarded.
                return self._read_again(cut)
            case _:
                self.state = Uncut()
                return Advance(offset, Idle(offset))

    def on_gap(self, offset: int) -> int:
        state, self.state = self.state, Uncut()
        # The rest of the cut entry is lost too.
        return offset if isinstance(state, Uncut) else state.cut.end - 1

    def on_rebalance(self) -> None:
        # It may have discarded a reply with the rest, so the readings so far do not show that there is none.
        match self.state:
            case AwaitingRest(cut, made_after) | Settling(cut, made_after):
                self.state = AwaitingRest(replace(cut, rereads=0), made_after)
            case Searching(cut):
                self.state = Searching(replace(cut, rereads=0))

    def _take(self, message: Message, made_after: float) -> Verdict:
        mark = message.blocks.cut if message.blocks else None
        self.state = Uncut() if mark is None else AwaitingRest(Cut(message.end, mark), made_after)
        return Advance(message.end, message)

    def _search(self, cut: Cut, message: Message, made_after: float) -> Verdict:
        blocks = message.blocks
        if blocks is None:
            # The payload is damaged. The worker reports that when it tries to convert it.
            return self._take(message, made_after)
        rest = blocks.after(cut.mark)
        entry_goes_on = blocks.cut is not None and message.end <= cut.end
        if rest is None:
            # If the message has the mark all the same, several blocks have it, and none can be chosen.
            may_come = entry_goes_on and not blocks.has(cut.mark)
            return Advance(message.end, None) if may_come else self._miss(cut)
        if not rest and entry_goes_on:
            # The message was cut at the same block as before, so it is still open whether a rest follows.
            is_settling = cut.rereads >= _REREADS
            self.state = Settling(cut, made_after) if is_settling else AwaitingRest(cut, made_after)
            return Advance(message.end, None)
        return self._take(replace(message, payload=rest), made_after)

    def _read_again(self, cut: Cut) -> Verdict:
        self.state = Searching(replace(cut, rereads=cut.rereads + 1))
        return ReadAgain()

    def _miss(self, cut: Cut) -> Verdict:
        if cut.misses + 1 < _SEARCHES:
            self.state = Searching(replace(cut, misses=cut.misses + 1))
            return ReadAgain()
        self.state = Uncut()
        return StopWorker(CutNotFound(cut.end))

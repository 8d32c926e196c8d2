"""A vgroup's tag watch and gate, and how long one has waited for the other."""

from dataclasses import dataclass

from bridge.mirror.queue import ReadRequest
from bridge.mirror.safe.gate import Gate
from bridge.mirror.safe.tag_watch import TagWatch


@dataclass(slots=True)
class OwnedVgroup:
    """A vgroup that the shared group has given to this process."""

    watch: TagWatch
    gate: Gate
    waiting: tuple[int, float] | None = None
    """While a read or a barrier waits for the tag watch: its position, and since when it has been there."""
    stall: tuple[ReadRequest, float, float] | None = None
    """A position, and the first and the last time at which the gate has waited there for a new group."""
    looked_back_for: ReadRequest | None = None

    def look_back_for_drops(self) -> None:
        """A query topic has no events, so only the watch can find the drops since the worker's checkpoint."""
        request = self.gate.queue.request
        if request is not self.looked_back_for and request.offset is not None:
            self.looked_back_for = request
            self.watch.rewind(request.offset)

    @property
    def has_unconfirmed_barriers(self) -> bool:
        return self.gate.queue.barriers > self.watch.confirmed_barriers

    @property
    def awaits_watch(self) -> bool:
        return self.gate.awaited > (self.watch.position or 0) or self.has_unconfirmed_barriers

    def stalled_s(self, now: float, patience_s: float) -> float:
        """For how long one new group after another has failed to move the position."""
        position, since, last = self.stall or (None, now, now)
        if position is not self.gate.position or now - last > patience_s:
            self.stall, since = None, now
        if self.gate.is_waiting:
            self.stall = self.gate.position, since, now
        return now - since

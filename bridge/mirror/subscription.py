"""One membership of a TMQ group: polls it, and keeps a queue for each vgroup that it is given."""

import math
import threading
from collections.abc import Callable

from bridge.errors import ResubscribeError, StopError
from bridge.mirror.nudge import Nudge
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Clock, Message, Source, Topic, WalRange
from bridge.mirror.query_track import QueryTrack
from bridge.mirror.queue import VgroupQueue
from bridge.mirror.timeline import Timeline
from bridge.mirror.track import Track

_QUIET_S = 5
_BRIEF_S = 0.005
# If the old node still lives, the next poll makes the client learn the new one.
_REDIRECT_S = 2


class Subscription:
    def __init__(
        self,
        source: Source,
        topic: Topic,
        policy: Policy,
        clock: Clock,
        wake: threading.Event,
        assigned: Callable[[VgroupQueue], None],
        rebalanced: Callable[[list[int]], None],
    ) -> None:
        self.topic = topic
        self.established = False
        """TMQ has said which vgroups are ours."""
        self._source = source
        self._policy = policy
        self._clock = clock
        self._rebalanced = rebalanced
        self._wake = wake
        self._assigned = assigned
        self._tracks: dict[int, Track] = {}
        self._nudges: dict[int, Nudge] = {}
        self._sighted_at: dict[int, float] = {}
        self._opened_at = clock.time()
        self._heard_at = clock.monotonic()
        self._looked_at = -policy.look_s
        self._filling: tuple[Track, float] | None = None
        self._leaders = topic.leaders
        self._ping_at = math.inf

    def step(self, longest_poll_s: float = math.inf, look: bool = False) -> float:
        """Polls once, and returns the seconds to wait before the next step.

        With `look`, each queue then has all that the client knows. Otherwise that may take `policy.look_s`.
        """
        now = self._clock.monotonic()
        if wait_s := self._wait_for_room(now):
            return wait_s
        self._check_reach(now)
        for track in self._tracks.values():
            track.steer(now)
        policy = self._policy
        message = self._source.poll(min(self._poll_s(now), longest_poll_s))
        now = self._clock.monotonic()
        if message:
            self._heard_at = now
        for track in self._tracks.values():
            if isinstance(track, QueryTrack):
                track.polled(now, message is None, len(self.topic.vgroups))
        period_s = policy.poll_s / 2 if self._is_hurried(now) else policy.look_s
        whole = look or now - self._looked_at >= period_s
        if message or whole:
            self._look(message, whole, now)
        return 0

    def close(self) -> None:
        for track in self._tracks.values():
            track.queue.close()
        self._source.close()

    def _check_reach(self, now: float) -> None:
        # Polls to a node that is gone are just empty, but a question fails. Subscribing again is no way
        # to find out: TDengine refuses that for as long as it moves a vgroup.
        leaders = self.topic.leaders
        if leaders not in (None, self._leaders):
            self._leaders, self._ping_at = leaders, now + _REDIRECT_S
        elif leaders and now >= self._ping_at:
            self._ping_at = math.inf
            self._source.committed(list(self._tracks))

    def _wait_for_room(self, now: float) -> float:
        if self._filling is None:
            return 0
        track, since = self._filling
        if track.queue.fill >= 1:
            if now - since < self._policy.room_s:
                return self._policy.room_s - (now - since)
            track.park()
        self._filling = None
        return 0

    def _poll_s(self, now: float) -> float:
        # Under a stream of large inserts, a longer poll would always end with another cut message.
        if any(isinstance(track, QueryTrack) and track.awaits_request for track in self._tracks.values()):
            return _BRIEF_S
        is_quiet = now - self._heard_at >= _QUIET_S and not self._is_hurried(now)
        return self._policy.quiet_poll_s if is_quiet else self._policy.poll_s

    def _is_hurried(self, now: float) -> bool:
        return any(track.needs_seek for track in self._tracks.values()) or any(
            nudge.awaits_reply(now) for nudge in self._nudges.values()
        )

    def _look(self, message: Message | None, whole: bool, now: float) -> None:
        sender = message.vgroup if message else None
        # Before the WAL's range: a regained vgroup's position is the WAL's beginning as of this call.
        positions = self._source.positions(
            [v for v, track in self._tracks.items() if v == sender or (whole and track.wal)]
        )
        assignment = self._source.assignment()
        if assignment is not None and assignment.keys() != self._tracks.keys():
            self._reassign(assignment, now)
        self.established |= assignment is not None
        vgroups = [v for v in self._tracks if whole or v == sender]
        unix_time = self._clock.time()
        for vgroup in vgroups:
            self._tracks[vgroup].see(assignment[vgroup] if assignment else None, unix_time)
        for vgroup in vgroups:
            track, nudge = self._tracks[vgroup], self._nudges.get(vgroup)
            track.queue.confirmations += assignment is not None
            if message and message.vgroup == vgroup:
                track.take(message, positions.get(vgroup), now)
                if track.following and track.queue.fill >= 1:
                    self._filling = track, now
                if nudge:
                    nudge.restart(now)
            else:
                track.rest(positions.get(vgroup))
                if nudge:
                    nudge.step(now)
        if whole:
            self._looked_at = now
            self._check_sight(now)

    def _reassign(self, assignment: dict[int, WalRange | None], now: float) -> None:
        for vgroup in self._tracks.keys() - assignment.keys():
            self._tracks.pop(vgroup).queue.close()
            self._nudges.pop(vgroup, None)
            self._sighted_at.pop(vgroup)
        new = sorted(assignment.keys() - self._tracks.keys())
        if not set(new) <= set(self.topic.vgroups):
            raise ResubscribeError(f"The vgroups of {self.topic.database!r} have changed")
        if self._source.committed(new):
            raise StopError(
                f"The mapping's consumer group on {self.topic.name!r} has committed offsets, so another "
                "program uses it. Give the mapping another `name`, or run DROP CONSUMER GROUP."
            )
        self._rebalanced(sorted(assignment))
        # For a new vgroup the client asks every vnode for its range, so a new end is no nudge's reply.
        for nudge in self._nudges.values():
            nudge.restart(now)
        for vgroup in new:
            queue = VgroupQueue(vgroup, self._policy.queue_bytes, self._wake, Timeline(self._opened_at))
            kind = QueryTrack if self.topic.kind == "query" else Track
            track = self._tracks[vgroup] = kind(queue, self._source, self._policy)
            track.see(assignment[vgroup], self._clock.time())
            self._sighted_at[vgroup] = now
            if self.topic.kind == "query":
                self._nudges[vgroup] = Nudge(track, self._source, self._nudge_s, now)
            self._assigned(queue)

    @property
    def _retention_s(self) -> float:
        return self.topic.wal_retention_s if self.topic.wal_retention_s > 0 else 3600

    @property
    def _nudge_s(self) -> float:
        return min(self._policy.nudge_s, max(self._retention_s / 40, 1))

    def _check_sight(self, now: float) -> None:
        # A rebalance wipes the WAL's range until the next reply, and a query topic may send none for hours.
        # Subscribing again blinds the other replicas in turn, so they first get the time for a few nudges.
        at_ease_s = max(self._retention_s / 8, 5 * self._nudge_s)
        for vgroup, track in self._tracks.items():
            patience_s = self._policy.blind_s if track.needs_seek else at_ease_s
            if track.wal is not None:
                self._sighted_at[vgroup] = now
            elif now - self._sighted_at[vgroup] > patience_s:
                raise ResubscribeError(f"TMQ does not tell the WAL range of vgroup {vgroup}")

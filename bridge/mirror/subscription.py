"""One membership of a TMQ consumer group: polls it, and keeps a queue for each vgroup that it is given."""

import math
import threading
from collections.abc import Callable, Set

from bridge.errors import ResubscribeError, StopError
from bridge.mirror.cursor import VgroupCursor
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Clock, Message, Source, Topic, WalRange
from bridge.mirror.query.held_request import HeldRequest
from bridge.mirror.query.rules import QueryRules
from bridge.mirror.queue import VgroupQueue, size_of
from bridge.mirror.timeline import Timeline
from bridge.mirror.topic_rules import WholeEntryRules

# After this long with no message, polls get longer.
_QUIET_S = 5
_BRIEF_S = 0.005
# When a vgroup has a new leader and the old node still lives, polls find the new one within this time.
_REDIRECT_S = 2
_RUN_S = 0.1
_RUN_BYTES = 1 << 17


class Subscription:
    """Gives each assigned vgroup a queue and a cursor, and tells the cursors what each poll has shown.

    It calls `assigned` with each new queue, and closes a queue when its vgroup is taken away. After an
    error from `step`, it must be closed. One thread calls it at a time. Another thread may read
    `established`, and may replace `topic` by a newer description of the same topic.
    """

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
        self.sender: int | None = None
        """The vgroup of the last step's last message."""
        self.senders: set[int] = set()
        """The vgroups of all its messages."""
        self.is_drained = False
        """Its last poll was empty."""
        self._source = source
        self._policy = policy
        self._clock = clock
        self._rebalanced = rebalanced
        self._created_at = clock.monotonic()
        self._wake = wake
        self._assigned = assigned
        self._cursors: dict[int, VgroupCursor] = {}
        self._held_requests: dict[int, HeldRequest] = {}
        """Empty unless it is a query topic."""
        self._wal_known_at: dict[int, float] = {}
        self._opened_at = clock.time()
        self._last_message_at = clock.monotonic()
        self._looked_at: float | None = None
        self._full: tuple[VgroupCursor, float] | None = None
        """The cursor whose queue the last message has filled, and when."""
        self._leaders = topic.leaders
        self._ping_at = math.inf

    @property
    def is_behind(self) -> bool:
        return any(cursor.is_behind for cursor in self._cursors.values())

    @property
    def is_outrun(self) -> bool:
        return any(cursor.is_outrun for cursor in self._cursors.values())

    @property
    def offsets(self) -> dict[int, int]:
        """By vgroup that is being read, the offset before which everything has been queued."""
        return {v: offset for v, cursor in self._cursors.items() if (offset := cursor.reading_at) is not None}

    def step(
        self,
        longest_poll_s: float = math.inf,
        look: bool = False,
        awaited: Set[int] = frozenset(),
        drain: bool = False,
    ) -> float:
        """Polls, and returns the seconds to wait before the next step.

        With `look`, each queue then has all that the client knows. Otherwise that may take `policy.look_s`.
        It may go on polling until each of the `awaited` vgroups has sent a message, or with `drain` until a
        poll is empty. Neither applies to a query topic.
        """
        # 1. Give a full queue a moment to drain, and notice a node that has gone.
        now = self._clock.monotonic()
        if self._looked_at is None:
            # A first poll would fetch each vgroup's oldest rows, only to drop them. So the first step just
            # learns the vgroups, and the next can seek before it polls.
            self._look(None, {}, True, now)
            return 0
        if wait_s := self._wait_for_room(now):
            return wait_s
        self._check_reach(now)

        # 2. Move the client to where the workers want it, and poll.
        for held in self._held_requests.values():
            held.before_poll(now)
        for cursor in self._cursors.values():
            cursor.before_poll(now)
        runs, message = self._poll_run(min(self._poll_s(now), longest_poll_s), awaited, drain)
        now, self.sender = self._clock.monotonic(), message.vgroup if message else next(iter(runs), None)
        self.senders, self.is_drained = {*runs, *([message.vgroup] if message else [])}, message is None
        if message or runs:
            self._last_message_at = now
        for cursor in self._cursors.values():
            cursor.after_poll(now, is_empty=self.sender is None)

        # 3. Look at the client's state: for the message's vgroup always, and for all of them now and then.
        period_s = self._policy.poll_s / 2 if self._is_hurried(now) else self._policy.look_s
        at_all = look or now - self._looked_at >= period_s
        if message or runs or at_all:
            self._look(message, runs, at_all, now)
        return 0

    def close(self) -> None:
        for cursor in self._cursors.values():
            cursor.queue.close()
        self._source.close()

    def _poll_run(
        self, timeout_s: float, awaited: Set[int], drain: bool
    ) -> tuple[dict[int, list[Message]], Message | None]:
        """Polls, and goes on while more small messages must follow: awaited ones, or after a lone entry.

        Gives those by vgroup, and the last poll's. Each table change is a message of its own, as is each
        insert in a patching group, and a look at the client costs more than such a message. One look serves
        for all: it shows any expiry under them, and a WAL end that is no earlier than theirs.
        """
        runs: dict[int, list[Message]] = {}
        size, message = 0, self._source.poll(timeout_s)
        # A query topic's rules judge each message by the client's state right after it.
        if message is None or self.topic.kind == "query" or not (drain or awaited or _is_one_entry(message)):
            return runs, message
        until = self._clock.monotonic() + _RUN_S
        while message and (cursor := self._cursors.get(message.vgroup)) and self._clock.monotonic() < until:
            size += size_of(message)
            offset = runs[message.vgroup][-1].end if message.vgroup in runs else cursor.reading_at
            unheard = awaited - runs.keys()
            expects_more = drain or cursor.has_more_after(message) or unheard > {message.vgroup}
            if size > _RUN_BYTES or not (expects_more and cursor.may_join_run(message, offset)):
                break
            runs.setdefault(message.vgroup, []).append(message)
            message = self._source.poll(_BRIEF_S)
        return runs, message

    def _wait_for_room(self, now: float) -> float:
        """Waiting is cheaper than parking, which costs two seeks. But it holds up the other vgroups."""
        if self._full is None:
            return 0
        cursor, since = self._full
        if cursor.queue.fill >= 1:
            if now - since < self._policy.room_s:
                return self._policy.room_s - (now - since)
            cursor.park()
        self._full = None
        return 0

    def _check_reach(self, now: float) -> None:
        # Polls to a node that is gone are just empty. So when a leader has changed, this asks the vnodes for
        # their committed offsets, only because that call raises if one cannot be reached. Subscribing again
        # is no way to find out, since TDengine refuses that for as long as it moves a vgroup.
        leaders = self.topic.leaders
        if leaders not in (None, self._leaders):
            self._leaders, self._ping_at = leaders, now + _REDIRECT_S
        elif leaders and now >= self._ping_at:
            self._ping_at = math.inf
            self._source.committed(list(self._cursors))

    def _poll_s(self, now: float) -> float:
        # Such a cursor can seek after an empty poll. Under a stream of large inserts, a longer poll would
        # always end with another cut message instead, and the seek would never be made.
        if any(cursor.awaits_request for cursor in self._cursors.values()):
            return _BRIEF_S
        is_quiet = now - self._last_message_at >= _QUIET_S and not self._is_hurried(now)
        return self._policy.quiet_poll_s if is_quiet else self._policy.poll_s

    def _is_hurried(self, now: float) -> bool:
        return any(cursor.needs_seek for cursor in self._cursors.values()) or any(
            held.awaits_reply(now) for held in self._held_requests.values()
        )

    def _look(
        self, message: Message | None, runs: dict[int, list[Message]], at_all: bool, now: float
    ) -> None:
        senders = self.senders
        # Positions are read before the WAL's ranges. A position that has jumped over expired entries is then
        # always judged against a range that shows the expiry.
        wanted = [v for v, cursor in self._cursors.items() if v in senders or (at_all and cursor.wal)]
        positions = self._source.positions(wanted)
        assignment = self._source.assignment()
        if assignment is not None and assignment.keys() != self._cursors.keys():
            self._reassign(assignment, now)
        self.established |= assignment is not None
        vgroups = [v for v in self._cursors if at_all or v in senders]
        unix_time = self._clock.time()
        for vgroup in vgroups:
            self._cursors[vgroup].on_wal(assignment[vgroup] if assignment else None, unix_time)
        for vgroup in vgroups:
            cursor, held = self._cursors[vgroup], self._held_requests.get(vgroup)
            cursor.queue.confirmations += assignment is not None
            own = message if message and message.vgroup == vgroup else None
            if vgroup in runs:
                cursor.on_run(runs[vgroup], own.start if own else positions.get(vgroup))
            if own:
                cursor.on_message(own, positions.get(vgroup), now)
                if held:
                    held.restart(now)
            else:
                cursor.on_position(positions.get(vgroup))
                if held:
                    held.step(now)
            if vgroup in senders and cursor.reading_at is not None and cursor.queue.fill >= 1:
                self._full = cursor, now
        if at_all:
            self._looked_at = now
            self._check_wal_known(now)

    def _reassign(self, assignment: dict[int, WalRange | None], now: float) -> None:
        for vgroup in self._cursors.keys() - assignment.keys():
            self._cursors.pop(vgroup).queue.close()
            self._held_requests.pop(vgroup, None)
            self._wal_known_at.pop(vgroup)
        new = sorted(assignment.keys() - self._cursors.keys())
        if not set(new) <= set(self.topic.vgroups):
            raise ResubscribeError(f"The vgroups of {self.topic.database!r} have changed")
        if self._source.committed(new):
            raise StopError(
                f"The mapping's consumer group on {self.topic.name!r} has committed offsets, so another "
                "program uses it. Give the mapping another `name`."
            )
        self._rebalanced(sorted(assignment))
        # When it gains a vgroup, the client asks every vnode for its WAL's range. The new ends that come
        # from that must not be taken for the replies to released requests.
        for held in self._held_requests.values():
            held.restart(now)
        for vgroup in new:
            cursor = self._add_cursor(vgroup, now)
            cursor.on_wal(assignment[vgroup], self._clock.time())
            self._wal_known_at[vgroup] = now
            self._assigned(cursor.queue)

    def _add_cursor(self, vgroup: int, now: float) -> VgroupCursor:
        source, policy = self._source, self._policy
        queue = VgroupQueue(vgroup, policy.queue_bytes, self._wake, Timeline(self._opened_at))
        if self.topic.kind == "query":
            rules = QueryRules(source, vgroup, len(self.topic.vgroups), self._created_at)
            cursor = VgroupCursor(queue, source, policy, rules)
            self._held_requests[vgroup] = HeldRequest(cursor, source, self._release_period_s, now)
        else:
            cursor = VgroupCursor(queue, source, policy, WholeEntryRules(source, vgroup))
        self._cursors[vgroup] = cursor
        return cursor

    @property
    def _retention_s(self) -> float:
        return self.topic.wal_retention_s if self.topic.wal_retention_s > 0 else 3600

    @property
    def _release_period_s(self) -> float:
        return min(self._policy.release_s, max(self._retention_s / 40, 1))

    def _check_wal_known(self, now: float) -> None:
        # A rebalance wipes the WAL's range until the vnode's next reply, and a query topic may send none for
        # hours. Subscribing again brings it back, but is itself a rebalance for the other replicas. So unless
        # a worker is waiting, those first get enough time to move their own idle positions on.
        unhurried_s = max(self._retention_s / 8, 5 * self._release_period_s)
        for vgroup, cursor in self._cursors.items():
            patience_s = self._policy.blind_s if cursor.needs_seek else unhurried_s
            if cursor.wal is not None:
                self._wal_known_at[vgroup] = now
            elif now - self._wal_known_at[vgroup] > patience_s:
                raise ResubscribeError(f"TMQ does not tell the WAL range of vgroup {vgroup}")


def _is_one_entry(message: Message) -> bool:
    return message.end == message.start + 1

"""One process's safe reading of a mapping: a shared group for changes, and a private one for rows."""

import logging
import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from bridge.errors import ResubscribeError, RetryError, UnreachableError
from bridge.mirror.policy import Policy
from bridge.mirror.ports import FirstGroup, Ports, Route, Source, Topic
from bridge.mirror.queue import DroppedUnread, ReadRequest, VgroupQueue
from bridge.mirror.safe.database_gate import DatabaseGate
from bridge.mirror.safe.gate import Gate, Need
from bridge.mirror.safe.query_gate import QueryGate
from bridge.mirror.safe.rounds import Resting, Rounds, Waiting
from bridge.mirror.safe.tag_watch import PastDrops, TagWatch
from bridge.mirror.subscription import Subscription
from bridge.mirror.wording import HELD_UP

log = logging.getLogger(__name__)

# Long enough for a vnode nearby to answer. A later reply is found by the next poll.
_CHANGES_POLL_S = 0.005
# TDengine's client waits this long before it asks a vnode again that had nothing.
_SOONEST_S = 0.01
_LATE_REPLY_S = 0.025
# A vgroup that has needed this many new groups in a row, and got nothing from them, shows as degraded.
_FRUITLESS_GROUPS = 6
_MAX_REFUSALS = 10


@dataclass(slots=True)
class _Owned:
    """A vgroup that the shared group has given to this process."""

    watch: TagWatch
    gate: Gate
    queue: VgroupQueue
    """The worker's."""
    waiting: tuple[int, float] | None = None
    """While a read or a look-up waits for the tag watch: its position, and since when it has been there."""
    fruitless: tuple[ReadRequest | None, int] = (None, 0)
    """A position, and how many new groups the vgroup has needed without getting beyond it."""
    looked_back_for: ReadRequest | None = None

    def look_back_for_drops(self) -> None:
        """A query topic has no events, so only the watch can find the drops since the worker's checkpoint."""
        request = self.queue.request
        if request is not self.looked_back_for and request.offset is not None:
            self.looked_back_for = request
            self.watch.rewind(request.offset)

    @property
    def has_news(self) -> bool:
        """Whether its gate has work that does not come from the tag watch."""
        rows = self.gate.pending.queue
        has_rows = rows is not None and rows.first() is not None
        return has_rows or self.gate.outlet.has_new_request or self.has_unconfirmed_look_ups

    @property
    def has_unconfirmed_look_ups(self) -> bool:
        return self.queue.look_ups > self.watch.confirmed_look_ups

    @property
    def fruitless_groups(self) -> int:
        position, count = self.fruitless
        return count if position is self.gate.outlet.position else 0


@dataclass(slots=True)
class _PrivateGroup:
    subscription: Subscription
    entry_by_entry: bool
    queues: dict[int, VgroupQueue]
    ready_at: float
    needed_at: float
    """When a vgroup last held ranges, for which the group reads entry by entry."""


class SafeReading:
    """Fills each owned vgroup's queue with what its gate lets through. All of it runs on the reader's thread.

    The shared group reads the changes topic at the WAL's end, and decides which vgroups this process owns.
    Rows come from a group with no other member, so that it can be replaced without a rebalance of replicas.
    """

    def __init__(
        self,
        source: Source,
        first: FirstGroup | None,
        topic: Topic,
        route: Route,
        policy: Policy,
        ports: Ports,
        wake: threading.Event,
        assigned: Callable[[VgroupQueue], None],
        rebalanced: Callable[[list[int]], None],
    ) -> None:
        self._topic = topic
        self._route = route
        self._policy = policy
        self._upstream = ports.upstream
        self._clock = ports.clock
        self._wake = wake
        self._assigned = assigned
        self._changes = Subscription(
            source, self._as_changes(topic), policy, ports.clock, wake, self._own, rebalanced
        )
        self._watched_at = self._watch_due_at = -math.inf
        self._owned: dict[int, _Owned] = {}
        self._group: _PrivateGroup | None = None
        self._rounds = Rounds(policy)
        self._refusals = 0
        self._made_after = dict(first.made_after) if first else {}
        """Until the first vgroups are assigned: where their watches must start to cover the first group."""
        if first:
            self._use_group(first.source, entry_by_entry=False)
        self.established = False
        """TMQ has said which vgroups are ours, and they have had a group to read them. It stays true while
        that group is replaced, or every tag change would make the process unready."""

    @property
    def topic(self) -> Topic:
        return self._topic

    @topic.setter
    def topic(self, topic: Topic) -> None:
        """Called by the probe's thread, with the vgroups' present leaders and the WAL's retention."""
        self._topic, self._changes.topic = topic, self._as_changes(topic)
        if (group := self._group) is not None:
            group.subscription.topic = topic

    def step(self) -> float:
        """Reads rows, or changes when they are due. Returns the seconds to wait before the next step."""
        watch_in_s = self._watch_due_at - self._clock.monotonic()
        if self._group is not None and watch_in_s > 0:
            wait_s = self._read_rows(self._group.subscription, watch_in_s)
            return min(wait_s, max(self._watch_due_at - self._clock.monotonic(), 0))
        # A subscription's first step only learns its vgroups.
        is_polled = self._changes.established
        self._watch_tags()
        self._step_gates(self._owned.values())
        if any(owned.waiting for owned in self._owned.values()):
            # A vnode's reply has come too late for this watch, and should not have to wait a whole period.
            self._watch_due_at = min(self._watch_due_at, self._watched_at + _LATE_REPLY_S)
        # Making a group takes seconds. TDengine would drop this member of the shared group meanwhile, unless
        # it has just polled.
        if is_polled and self._is_new_group_due(now := self._clock.monotonic()):
            self._replace_group(now)
        self.established |= self._changes.established and (self._group is not None or not self._owned)
        return 0

    def close(self) -> None:
        for owned in self._owned.values():
            owned.queue.close()
        # The shared group first, so that another replica need not wait for the private one's drop.
        self._changes.close()
        self._close_group()

    def _read_rows(self, rows: Subscription, longest_poll_s: float) -> float:
        rounds = self._rounds
        wait_s = rounds.rest_s(self._clock.monotonic(), rows.is_behind)
        was_waiting = isinstance(rounds.state, Waiting)
        if not wait_s:
            wait_s = rows.step(min(longest_poll_s, rounds.longest_poll_s))
            # A query topic's vnode holds requests back, and the rules for that depend on prompt polls.
            if self.topic.kind != "query":
                rounds.polled(self._clock.monotonic(), rows.sender, self._owned.keys(), rows.is_behind)
        self._step_gates([owned for owned in self._owned.values() if owned.has_news])
        # A round's first message is followed by the watch, which gives the other vgroups time to answer and
        # confirms most of their replies. What it does not confirm should not wait for the next round.
        has_begun = was_waiting and not isinstance(rounds.state, Waiting)
        is_left = isinstance(rounds.state, Resting) and any(owned.waiting for owned in self._owned.values())
        if has_begun or is_left:
            self._watch_due_at = min(self._watch_due_at, self._watched_at + _SOONEST_S)
        return wait_s

    def _own(self, changes: VgroupQueue) -> None:
        self._disown_lost()
        queue = VgroupQueue(changes.vgroup, self._policy.queue_bytes, self._wake, changes.timeline)
        gate = (QueryGate if self.topic.kind == "query" else DatabaseGate)(queue, self._policy)
        owned = self._owned[changes.vgroup] = _Owned(TagWatch(changes), gate, queue)
        if changes.vgroup in self._made_after and changes.wal is not None:
            owned.watch.start_at(min(self._made_after[changes.vgroup], changes.wal.end))
            gate.replace_group(self._clock.monotonic())
        self._assigned(queue)

    def _disown_lost(self) -> None:
        for vgroup in [v for v, owned in self._owned.items() if owned.watch.queue.closed]:
            owned = self._owned.pop(vgroup)
            owned.queue.close()
            if self._group is not None and vgroup in self._group.queues:
                self._group.queues[vgroup].read_from(None)

    def _watch_tags(self) -> None:
        """Polls the changes topic until it has no more, or it is the rows' turn again."""
        policy, heard = self._policy, True
        until = self._clock.monotonic() + policy.confirm_s
        while heard and self._clock.monotonic() < until:
            self._changes.step(math.inf if self._group is None else _CHANGES_POLL_S, look=True)
            self._made_after.clear()
            self._disown_lost()
            now, heard = self._clock.monotonic(), False
            for owned in self._owned.values():
                for changes, watched_to in owned.watch.changes():
                    if not isinstance(changes, PastDrops):
                        owned.gate.tables_changed(changes, watched_to, now)
                    elif changes.tables:
                        owned.gate.outlet.warn(DroppedUnread(changes.tables))
                    heard = True
        self._watched_at = self._clock.monotonic()
        self._watch_due_at = self._watched_at + (_SOONEST_S if heard else policy.look_s)
        if not self._owned:
            self._close_group()

    def _step_gates(self, vgroups: Iterable[_Owned]) -> None:
        now = self._clock.monotonic()
        for owned in vgroups:
            watch, gate, queue = owned.watch, owned.gate, owned.queue
            if watch.position is None:
                continue
            if self.topic.kind == "query":
                owned.look_back_for_drops()
            gate.step(watch.position, now)
            watch.refresh(queue.look_ups)
            if queue.confirmed_look_ups != watch.confirmed_look_ups:
                queue.confirm_look_ups(watch.confirmed_look_ups, watch.position)
                owned.waiting = None
            if gate.pending.awaited is None and not owned.has_unconfirmed_look_ups:
                owned.waiting = None
            elif owned.waiting is None or owned.waiting[0] != watch.position:
                owned.waiting = watch.position, now
            self._watch_due_at = min(self._watch_due_at, self._watched_at + self._watch_period_s(owned))
            # The worker learns from its queue that the vgroup is still ours, and where its WAL ends.
            queue.first_end = watch.queue.first_end
            queue.wal = (gate.pending.queue and gate.pending.queue.wal) or watch.queue.wal
            queue.confirmations = watch.queue.confirmations
            queue.is_held_up = owned.fruitless_groups >= _FRUITLESS_GROUPS

    def _watch_period_s(self, owned: _Owned) -> float:
        if not owned.waiting:
            return self._policy.look_s
        is_urgent = owned.has_unconfirmed_look_ups or not owned.gate.has_room
        return _SOONEST_S if is_urgent else self._policy.confirm_s

    def _is_new_group_due(self, now: float) -> bool:
        group = self._group
        owned = [vgroup for vgroup in self._owned.values() if vgroup.watch.position is not None]
        if not owned or group is None:
            return bool(owned)
        # The vnode does not show an entry that it has rejected until another one follows. The tag watch then
        # stands still in front of it, and a new group's subscription is an entry that follows.
        if any(v.waiting and self._watched_at - v.waiting[1] > self._policy.confirm_timeout_s for v in owned):
            return True
        needs = {vgroup.gate.need(now) for vgroup in owned}
        if group.subscription.is_outrun:
            needs.add(Need.NEW_GROUP)
        if group.entry_by_entry:
            if any(vgroup.gate.holds_ranges for vgroup in owned):
                group.needed_at = now
            elif now - group.needed_at > self._policy.calm_s:
                needs.add(Need.NEW_GROUP)
        if Need.NEW_GROUP not in needs:
            return False
        if Need.THIS_GROUP in needs:
            # That vgroup's vnode may have fallen silent, so the others do not wait for it without end.
            return now - group.ready_at >= self._policy.longest_patch_s
        return Need.ANY_GROUP not in needs or now - group.ready_at >= self._policy.shared_reading_s

    def _replace_group(self, now: float) -> None:
        # A group can be trusted only for a vgroup whose tag changes are watched from before it was made.
        watched = [owned for owned in self._owned.values() if owned.watch.position is not None]
        for owned in watched:
            position = owned.gate.outlet.position
            if owned.gate.need(now) is Need.NEW_GROUP and position.offset is not None:
                owned.fruitless = position, owned.fruitless_groups + 1
                if owned.fruitless_groups == _FRUITLESS_GROUPS:
                    log.warning("%s/%d: %s", self._policy.name, owned.queue.vgroup, HELD_UP)
            owned.gate.replace_group(now)
            owned.waiting = None
        self._close_group()
        entry_by_entry = any(owned.gate.holds_ranges for owned in watched)
        log.debug("%s reads its rows through a new consumer group", self._policy.name)
        try:
            source = self._upstream.open_private(self.topic, self._route, entry_by_entry)
        except (ResubscribeError, UnreachableError):
            raise
        except RetryError:
            # TDengine refuses a subscription while it changes another group of the database. Giving up the
            # shared group for that would make every replica rebalance, so the next step just tries again.
            self._refusals += 1
            if self._refusals > _MAX_REFUSALS:
                raise
        else:
            self._refusals = 0
            self._use_group(source, entry_by_entry)

    def _use_group(self, source: Source, entry_by_entry: bool) -> None:
        queues: dict[int, VgroupQueue] = {}

        def attach(queue: VgroupQueue) -> None:
            queues[queue.vgroup] = queue
            owned = self._owned.get(queue.vgroup)
            if owned is not None and owned.watch.position is not None:
                owned.gate.attach(queue, self._clock.monotonic())

        # The gates hold what is read ahead, so the subscription's own queues need room for just one item.
        policy = replace(self._policy, queue_bytes=1)
        subscription = Subscription(
            source, self.topic, policy, self._clock, self._wake, attach, lambda _: None
        )
        now = self._clock.monotonic()
        self._group = _PrivateGroup(subscription, entry_by_entry, queues, now, now)

    def _close_group(self) -> None:
        group, self._group = self._group, None
        if group is not None:
            group.subscription.close()

    def _as_changes(self, topic: Topic) -> Topic:
        return replace(topic, name=self._route.changes, kind="database")

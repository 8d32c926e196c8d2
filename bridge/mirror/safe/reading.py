"""One process's safe reading of a mapping: a shared group for changes, and a private one for rows."""

import logging
import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from bridge.mirror.policy import Policy
from bridge.mirror.ports import Ports, Route, Source, Topic
from bridge.mirror.queue import DroppedUnread, VgroupQueue
from bridge.mirror.safe.changes import TableChanges
from bridge.mirror.safe.database_gate import DatabaseGate
from bridge.mirror.safe.gate import Gate
from bridge.mirror.safe.mirrored_tables import MirroredTables
from bridge.mirror.safe.owned_vgroup import OwnedVgroup
from bridge.mirror.safe.poll_pacer import SOONEST_S, PollPacer
from bridge.mirror.safe.private_groups import PrivateGroups
from bridge.mirror.safe.query_gate import QueryGate
from bridge.mirror.safe.replacement import Replacement
from bridge.mirror.safe.tag_watch import PastDrops, TagWatch
from bridge.mirror.subscription import Subscription
from bridge.mirror.wording import HELD_UP

log = logging.getLogger(__name__)

# Long enough for a vnode nearby to answer. A later reply is found by the next poll.
_BRIEF_POLL_S = 0.005
# A round may take this long, or half its period if that is longer. What it leaves is delivered later.
_ROUND_TIME_S = 0.1
_LATE_REPLY_S = 0.025
# While both groups are busy, the watch's turns begin at least this far apart, so that each has many changes.
_TURN_S = 0.08
# After a confirmed barrier, the next one is expected for this long.
_ASKED_S = 0.5


class SafeReading:
    """Fills each owned vgroup's queue with what its gate lets through, on the reader's thread.

    The shared group reads the changes topic at the WAL's end, and decides which vgroups this process owns.
    Rows come from a group with no other member, so that it can be replaced without a rebalance of replicas.
    """

    def __init__(
        self,
        source: Source,
        groups: PrivateGroups,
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
        self._clock = ports.clock
        self._wake = wake
        self._assigned = assigned
        self._changes = Subscription(
            source, self._as_changes(topic), policy, ports.clock, wake, self._own, rebalanced
        )
        self._watched_at = self._watch_due_at = self._next_turn_at = self._confirmed_at = -math.inf
        self._has_seen_changes = False
        """The watch's last turn has brought some."""
        self._in_parallel = ports.in_parallel
        self._owned: dict[int, OwnedVgroup] = {}
        self._groups = groups
        self._private = Replacement(route, policy, groups, self._subscribe)
        self._pacer = PollPacer(policy)
        self._mirrored = MirroredTables(ports.upstream, ports.clock)
        self.established = False
        """TMQ has said which vgroups are ours, and they have had a group to read them."""

    @property
    def topic(self) -> Topic:
        return self._topic

    @topic.setter
    def topic(self, topic: Topic) -> None:
        """Called by the probe's thread, with the vgroups' present leaders and the WAL's retention."""
        self._topic, self._changes.topic = topic, self._as_changes(topic)
        if (rows := self._private.rows) is not None:
            rows.topic = topic

    def step(self) -> float:
        """Reads rows, or changes when they are due. Returns the seconds to wait before the next step."""
        self._private.attach_gates()
        rows = None if self._private.has_arrived else self._private.rows
        watch_in_s = self._watch_due_at - self._clock.monotonic()
        if rows is not None and self._are_both_busy(rows):
            return self._read_both(rows)
        if rows is not None and watch_in_s > 0:
            wait_s = self._read_rows(rows, watch_in_s)
            return min(wait_s, max(self._watch_due_at - self._clock.monotonic(), 0))
        self._watch_tags()
        self._pass_on()
        self._tend_group()
        return 0

    def close(self) -> None:
        for owned in self._owned.values():
            owned.gate.close()
        # The shared group first, so that another replica need not wait for the private one's drop.
        self._changes.close()
        self._private.close()

    @property
    def _reads_in_vain(self) -> bool:
        return all(owned.gate.reads_in_vain for owned in self._owned.values())

    def _are_both_busy(self, rows: Subscription) -> bool:
        # A query topic has no message for a change, and its rules expect no new request during a step.
        if self.topic.kind == "query":
            return False
        return self._has_seen_changes and rows.is_behind and not self._reads_in_vain

    def _read_both(self, rows: Subscription) -> float:
        """Polls both groups at once, since each table change takes round trips of both.

        The private group's step touches only its own queues, which are made to be shared by two threads.
        """

        def follow_changes() -> None:
            if (now := self._clock.monotonic()) >= self._next_turn_at:
                self._next_turn_at = now + _TURN_S
                self._watch_tags(in_one_run=True)
            self._pass_on()

        wait_s = self._in_parallel(partial(rows.step, _BRIEF_POLL_S), follow_changes)
        self._pacer.heard(self._clock.monotonic(), rows.senders & rows.offsets.keys())
        for owned in self._owned.values():
            owned.gate.collect()
        self._tend_group()
        return min(wait_s, _TURN_S)

    def _read_rows(self, rows: Subscription, longest_poll_s: float) -> float:
        pacer = self._pacer
        wait_s = pacer.rest_s(self._clock.monotonic(), rows.is_behind)
        if self._reads_in_vain:
            wait_s = longest_poll_s
        if not wait_s:
            offsets = rows.offsets
            # A query topic's vnode holds requests back, and the rules for that depend on prompt polls.
            may_rest = self.topic.kind != "query"
            # A copy waits for the watch after each chunk. It can cut a rest short, but not a poll.
            is_asked = may_rest and self._clock.monotonic() - self._confirmed_at < _ASKED_S
            wait_s = rows.step(min(longest_poll_s, _BRIEF_POLL_S if is_asked else pacer.longest_wait_s))
            now = self._clock.monotonic()
            if is_asked and not rows.senders:
                pacer.rest_until(now + min(self._policy.poll_s, pacer.longest_wait_s))
            pacer.heard(now, rows.senders & offsets.keys())
            if may_rest and not wait_s and rows.senders and not rows.is_behind:
                self._gather_round(rows, offsets)
                self._pass_on()
                self._tend_group()
                pacer.rest_after(now)
                return 0
        self._step_gates([o for o in self._owned.values() if o.gate.has_news or o.has_unconfirmed_barriers])
        return wait_s

    def _gather_round(self, rows: Subscription, began: dict[int, int]) -> None:
        """After a round's first message: reads what the other vgroups have, and the changes up to there.

        `began` has their offsets before it. The gates deliver nothing meanwhile, so that each vgroup's rows
        make one transaction.
        """
        until = self._clock.monotonic() + max(_ROUND_TIME_S, self._pacer.period_s / 2)
        heard, unheard = rows.senders, began.keys() - rows.senders
        # The watch comes first, which gives the other vgroups time to answer, and confirms most replies.
        self._watch_tags()
        # A reply may be to a request of the round before. It then has less than half of what was written.
        halfway = {
            vgroup: (began[vgroup] + (owned.watch.position or 0)) / 2
            for vgroup, owned in self._owned.items()
            if vgroup in began
        }
        while self._clock.monotonic() < until:
            for owned in self._owned.values():
                owned.gate.collect()
            stale = {vgroup for vgroup, offset in rows.offsets.items() if offset < halfway.get(vgroup, 0)}
            if (awaited := unheard | stale) or rows.is_behind:
                if rows.step(_BRIEF_POLL_S, look=not unheard, awaited=awaited):
                    return
                self._pacer.heard(self._clock.monotonic(), rows.senders & began.keys())
                # The client asks again only when it has no reply left, so a second message tells that too.
                unheard = set() if rows.is_drained or rows.senders & heard else unheard - rows.senders
                heard = heard | rows.senders
            elif any(owned.gate.awaited > (owned.watch.position or 0) for owned in self._owned.values()):
                self._watch_tags()
            else:
                return

    def _pass_on(self) -> None:
        """After a poll of the changes: lets rows through."""
        self._pacer.share_commits(self._clock.monotonic())
        self._step_gates(self._owned.values())
        if any(owned.waiting for owned in self._owned.values()):
            # A vnode's reply has come too late for this watch, and should not have to wait a whole period.
            self._watch_due_at = min(self._watch_due_at, self._watched_at + _LATE_REPLY_S)

    def _own(self, changes: VgroupQueue) -> None:
        self._disown_lost()
        policy, topic = self._policy, self.topic
        queue = VgroupQueue(changes.vgroup, policy.queue_bytes, self._wake, changes.timeline)
        gate = (
            QueryGate(queue, policy)
            if topic.kind == "query"
            else DatabaseGate(queue, policy, len(topic.vgroups))
        )
        self._owned[changes.vgroup] = OwnedVgroup(TagWatch(changes), gate)
        self._assigned(queue)

    def _disown_lost(self) -> None:
        for vgroup in [v for v, owned in self._owned.items() if owned.watch.queue.closed]:
            self._owned.pop(vgroup).gate.close()

    def _watch_tags(self, in_one_run: bool = False) -> None:
        """Polls the changes topic as far as anything waits for it, or until it is the rows' turn.

        Under a flood of changes, following the WAL's end would take a look for every few. `in_one_run` then
        takes what there is, with one look.
        """
        policy, subscription, has_more = self._policy, self._changes, True
        until = self._clock.monotonic() + policy.confirm_s
        reports: list[tuple[Gate, TableChanges, int]] = []
        while has_more and self._clock.monotonic() < until:
            poll_s = math.inf if self._private.rows is None else _BRIEF_POLL_S
            look = in_one_run or subscription.sender is None or not subscription.is_behind
            subscription.step(poll_s, look, drain=in_one_run)
            self._disown_lost()
            for owned in self._owned.values():
                for changes, watched_to in owned.watch.changes():
                    if not isinstance(changes, PastDrops):
                        reports.append((owned.gate, changes, watched_to))
                    elif changes.tables:
                        owned.gate.warn(DroppedUnread(changes.tables))
            is_awaited = any(owned.awaits_watch for owned in self._owned.values())
            has_more = subscription.sender is not None and (is_awaited or subscription.is_behind)
            if in_one_run:
                break
        self._report(reports)
        self._has_seen_changes = bool(reports)
        self._watched_at = self._clock.monotonic()
        pause_s = policy.look_s if subscription.sender is None else policy.confirm_s
        self._watch_due_at = self._watched_at + (SOONEST_S if has_more else pause_s)

    def _report(self, reports: list[tuple[Gate, TableChanges, int]]) -> None:
        retagged = {table for _, changes, _ in reports for table in changes.retagged}
        unmirrored = self._mirrored.unmirrored(self.topic, retagged)
        now = self._clock.monotonic()
        for gate, changes, watched_to in reports:
            gate.tables_changed(replace(changes, retagged=changes.retagged - unmirrored), watched_to, now)
            if changes.has_supertable:
                self._groups.supertable_changed()

    def _step_gates(self, vgroups: Iterable[OwnedVgroup]) -> None:
        now = self._clock.monotonic()
        for owned in vgroups:
            watch, gate, queue = owned.watch, owned.gate, owned.gate.queue
            if watch.position is None:
                continue
            if self.topic.kind == "query":
                owned.look_back_for_drops()
            gate.step(watch.position, now)
            watch.refresh(queue.barriers)
            if queue.confirmed_barriers != watch.confirmed_barriers:
                queue.confirm_barriers(watch.confirmed_barriers, watch.position)
                owned.waiting, self._confirmed_at = None, now
            if not owned.awaits_watch:
                owned.waiting = None
            elif owned.waiting is None or owned.waiting[0] != watch.position:
                owned.waiting = watch.position, now
            self._watch_due_at = min(self._watch_due_at, self._watched_at + self._watch_period_s(owned))
            queue.commit_interval_s = self._pacer.commit_interval_s
            # The worker learns from its queue that the vgroup is still ours, and where its WAL ends.
            queue.first_end = watch.queue.first_end
            queue.wal = (gate.rows and gate.rows.wal) or watch.queue.wal
            queue.confirmations = watch.queue.confirmations

    def _watch_period_s(self, owned: OwnedVgroup) -> float:
        if not owned.waiting:
            return self._policy.look_s
        is_urgent = owned.has_unconfirmed_barriers or not owned.gate.has_room
        return SOONEST_S if is_urgent else min(self._policy.confirm_s, self._pacer.longest_wait_s)

    def _tend_group(self) -> None:
        policy, now = self._policy, self._clock.monotonic()
        watched = [owned for owned in self._owned.values() if owned.watch.position is not None]
        is_stuck = any(
            o.waiting and self._watched_at - o.waiting[1] > policy.confirm_timeout_s for o in watched
        )
        rows = self._private.rows
        self._private.step(self.topic, [owned.gate for owned in watched], is_stuck, now)
        for owned in watched:
            if self._private.rows is not rows:
                owned.waiting = None
            queue = owned.gate.queue
            is_held_up = owned.stalled_s(now, policy.patience_s) >= 2 * policy.patience_s
            if is_held_up and not queue.is_held_up:
                log.warning("%s/%d: %s", policy.name, queue.vgroup, HELD_UP)
            queue.is_held_up = is_held_up
        self.established |= self._changes.established and (self._private.rows is not None or not self._owned)

    def _subscribe(self, source: Source, attach: Callable[[VgroupQueue], None]) -> Subscription:
        # The gates hold what is read ahead, so the subscription's own queues need room for just one item.
        policy = replace(self._policy, queue_bytes=1)
        return Subscription(source, self.topic, policy, self._clock, self._wake, attach, lambda _: None)

    def _as_changes(self, topic: Topic) -> Topic:
        return replace(topic, name=self._route.changes, kind="database")

"""The native client's side of a subscription: its cached view, its requests in flight, and their replies."""

import time
from dataclasses import dataclass, replace

from bridge.devstack.simulator.cluster import Cluster
from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.groups import Member
from bridge.devstack.simulator.losses import hidden_from
from bridge.devstack.simulator.topics import Reply, Scanner

UNKNOWN = (-1, -1)

# Sessions can run out while a poll waits, and nothing announces that.
_LONGEST_WAIT_S = 0.2


@dataclass(frozen=True, slots=True)
class Options:
    offset_reset: str = "earliest"
    session_timeout_s: float = 12
    max_poll_interval_s: float = 300
    entry_by_entry: bool = False
    """`min.poll.rows` is 1."""


@dataclass(slots=True)
class _View:
    """What the client believes about one vgroup."""

    position: int | None = None
    last_start: int | None = None
    wal: tuple[int, int] = UNKNOWN
    waiting: bool = False
    sought: bool = False
    """A seek has come since the last request, so its reply must not move the position."""


@dataclass(eq=False, slots=True)
class _Request:
    vgroup: int
    offset: int | None
    wal_end: int
    """When it was sent, or last tried. Later entries may have been applied while the vnode scanned for it."""
    reply: Reply | None = None
    failed: bool = False
    outdated: bool = False
    """It was unanswered at a rebalance, so its reply is discarded."""


class Consumer:
    """Its calls raise `StatementError` with the native client's codes."""

    def __init__(self, cluster: Cluster, topic: str, group: str, options: Options) -> None:
        self._cluster = cluster
        self._options = options
        self._reset = options.offset_reset
        self._views: dict[int, _View] = {}
        self._requests: list[_Request] = []
        self._just_delivered: int | None = None
        self._epoch = -1
        self.instant = True
        """A poll that does not wait gets the reply to its own request, which a real one never does."""
        # The client keeps a topic's name in the room that it has for a database's.
        if len(topic.encode()) > 64:
            raise Code.INVALID_PARAMETERS()
        with cluster.locked(wake=True):
            cluster.require_running()
            self.group = cluster.group(topic, group)
            self.topic = self.group.topic
            self.member = Member(options.session_timeout_s, options.max_poll_interval_s, cluster.now())
            self.group.join(self.member)
            self._catch_up()

    def poll(self, timeout_s: float) -> Reply | None:
        cluster = self._cluster
        deadline = time.monotonic() + (0 if cluster.clock else timeout_s)
        with cluster.locked():
            self._just_delivered = None
            if cluster.poll_errors:
                raise cluster.poll_errors.pop(0)()
            while not (reply := self._step(waits=timeout_s > 0 or self.instant)):
                left_s = deadline - time.monotonic()
                if left_s <= 0:
                    self.send()
                    return None
                cluster.changed.wait(min(left_s, _LONGEST_WAIT_S))
                cluster.expire_sessions()
            self._just_delivered = reply.vgroup
            if reply.payload and cluster.damages:
                return replace(reply, payload=cluster.damages.pop(0)(reply.payload))
            return reply

    def assignment(self) -> dict[int, tuple[int, int, int]]:
        """Offset, begin and end. The vnodes are asked only while a vgroup has had no message and no seek."""
        with self._cluster.locked():
            views = self._views
            if not self._lost and any(view.last_start is None for view in views.values()):
                kept = {v: view for v, view in views.items() if self.group.owners.get(v) is self.member}
                # Only the last vnode's refusal is reported. An earlier one just leaves its vgroup out.
                if 0 < len(kept) < len(views) and self._by_chance():
                    views = kept
                for vgroup in views:
                    self._ask_vnode(vgroup)
                for vgroup, view in views.items():
                    wal = self.topic.database.wals[vgroup]
                    view.wal = wal.begin, wal.end
            return {
                vgroup: (self._first(vgroup) if view.last_start is None else view.last_start, *view.wal)
                for vgroup, view in views.items()
            }

    def position(self, vgroup: int) -> int:
        with self._cluster.locked():
            position = self._known(vgroup).position
            if position is None:
                self._reach(vgroup)
                return self._first(vgroup)
            return position

    def committed(self, vgroup: int) -> int | None:
        with self._cluster.locked():
            self._view(vgroup)
            self._reach(vgroup)
            return self.group.committed.get(vgroup)

    def commit(self, vgroup: int, offset: int) -> None:
        with self._cluster.locked(wake=True):
            self._within(vgroup, offset)
            self._reach(vgroup)
            self.group.commit(vgroup, offset)

    def seek(self, vgroup: int, offset: int) -> None:
        cluster = self._cluster
        with cluster.locked():
            view = self._within(vgroup, offset)
            if cluster.stale and not view.waiting and vgroup != self._just_delivered:
                view.waiting = True
                self._requests.append(self._new_request(vgroup))
            for request in self._requests:
                if request.vgroup == vgroup:
                    self._settle(request)
            # The client moves its position before it hears whether the vgroup is still its own.
            view.position = view.last_start = offset
            view.sought = True
            if not cluster.dialect.answers_at_once:
                self._ask_vnode(vgroup)

    def close(self) -> None:
        with self._cluster.locked(wake=True):
            self._views, self._requests = {}, []
            if self._cluster.running:
                self.group.leave(self.member)
            else:
                self.freeze()

    def freeze(self) -> None:
        with self._cluster.locked():
            if self.member.silent_since is None:
                self.member.silent_since = self._cluster.now()

    def thaw(self) -> None:
        with self._cluster.locked():
            self.member.silent_since = None

    @property
    def _lost(self) -> bool:
        return self.member not in self.group.members

    def _by_chance(self) -> bool:
        return self._cluster.vary and self._cluster.chance.random() < 0.5

    def _step(self, waits: bool) -> Reply | None:
        self.member.polled_at = self._cluster.now()
        # News of a rebalance queues up with the replies, so it may come before or after them.
        if not self._by_chance():
            self._catch_up()
        if reply := self._receive():
            return reply
        if self._lost and self._cluster.running:
            raise Code.NO_CONSUMER()
        self._catch_up()
        self.send()
        return self._receive() if waits else None

    def _catch_up(self) -> None:
        if self._epoch != self.group.epoch and self._cluster.running and not self._lost:
            self._epoch = self.group.epoch
            for request in self._requests:
                request.outdated |= request.reply is None
            views = {v: self._views.get(v, _View()) for v in self.group.vgroups_of(self.member)}
            keeps_range = self._cluster.dialect.answers_at_once
            self._views = {
                vgroup: replace(view, wal=view.wal if keeps_range else UNKNOWN, sought=False)
                for vgroup, view in views.items()
            }

    def send(self) -> None:
        """The half of a poll that also happens while the vnodes are silent."""
        idle = [vgroup for vgroup, view in self._views.items() if not view.waiting]
        if self._cluster.vary:
            self._cluster.chance.shuffle(idle)
        for vgroup in idle:
            view = self._views[vgroup]
            view.waiting, view.sought = True, False
            request = self._new_request(vgroup)
            self._requests.append(request)
            # Otherwise the vnode is slow, and answers when the reply is next looked for.
            if self._by_chance():
                self._answer(request)

    def _new_request(self, vgroup: int) -> _Request:
        return _Request(vgroup, self._views[vgroup].position, self.topic.database.wals[vgroup].end)

    def _receive(self) -> Reply | None:
        for request in list(self._requests):
            self._answer(request)
            reply, view = request.reply, self._views.get(request.vgroup)
            if not (reply or request.failed):
                continue
            self._requests.remove(request)
            if view is None:
                continue
            view.waiting = False
            if reply is None or request.outdated:
                continue
            view.wal = reply.wal
            if not view.sought:
                view.position = reply.end
                view.last_start = reply.start if reply.kind else view.last_start
            if reply.kind:
                self._cluster.stale_served += view.sought
                return reply
        return None

    def _answer(self, request: _Request) -> None:
        """The vnode's part. It leaves a query topic's request parked while there are no rows for it."""
        cluster, vgroup = self._cluster, request.vgroup
        if request.reply or request.failed:
            return
        unplaced = request.offset is None and vgroup not in self.group.committed
        foreign = self.group.owners.get(vgroup) is not self.member or not self.group.reaches(vgroup)
        if not cluster.running or foreign or (unplaced and self._reset == "none"):
            request.failed = True
            return
        start = self._first(vgroup) if request.offset is None else request.offset
        wal = self.topic.database.wals[vgroup]
        hidden = hidden_from(self.group, wal, request.wal_end, cluster.races, cluster.chance)
        request.wal_end = wal.end
        dialect, made_at = cluster.dialect, self.group.made_at[vgroup]
        if self.topic.kind == "column" and dialect.merges_blocks:
            reply = self.topic.read_merging(wal, start, cluster.max_rows, hidden, made_at)
        elif self.topic.kind == "column":
            scanner = self.group.scanners.setdefault(vgroup, Scanner())
            reply = self.topic.read_cutting(wal, start, scanner, cluster.max_rows, hidden, made_at)
        else:
            entries = cluster.chance.randint(1, 8) if self._by_chance() else None
            rows = 1 if self._options.entry_by_entry else cluster.max_rows
            if self.topic.kind == "stable" and dialect.follows_tables_by_reading:
                reply = self.topic.read_learning(wal, start, rows, entries, self.group.known)
            else:
                reply = self.topic.read(wal, start, rows, entries, hidden)
        parks = self.topic.kind == "column" and not dialect.answers_at_once
        if reply is None:
            request.failed = True
        elif reply.kind or not parks or (unplaced and self._reset == "latest"):
            request.reply = reply

    def _settle(self, request: _Request) -> None:
        """A seek makes the vnode answer a parked request, with no rows and the offset that it asked for."""
        stale = self._cluster.stale
        if self.topic.kind == "column":
            stale = stale or None  # Its requests change what the vnode keeps, so none may go missing.
        # A forced stale message must not be pre-empted by an empty reply from before the rows came.
        if stale is False or (stale and request.reply and not request.reply.kind):
            request.reply = None
        if stale is not False:
            self._answer(request)
        if not (request.reply or request.failed):
            wal = self.topic.database.wals[request.vgroup]
            offset = self._first(request.vgroup) if request.offset is None else request.offset
            request.reply = Reply(request.vgroup, offset, offset, (wal.begin, wal.end))

    def _first(self, vgroup: int) -> int:
        wal = self.topic.database.wals[vgroup]
        return self.group.committed.get(vgroup, wal.end if self._reset == "latest" else wal.begin)

    def _reach(self, vgroup: int) -> None:
        self._cluster.require_running()
        if not self.group.reaches(vgroup):
            raise Code.UNREACHABLE()

    def _ask_vnode(self, vgroup: int) -> None:
        self._reach(vgroup)
        if self._cluster.groups.get((self.topic.name, self.group.name)) is not self.group:
            raise Code.NO_GROUP()
        if self.group.owners.get(vgroup) is not self.member:
            raise Code.MISMATCH()

    def _view(self, vgroup: int) -> _View:
        if vgroup not in self._views:
            raise Code.NOT_ASSIGNED()
        return self._views[vgroup]

    def _known(self, vgroup: int) -> _View:
        view = self._view(vgroup)
        if view.wal == UNKNOWN:
            raise Code.RANGE_UNKNOWN()
        return view

    def _within(self, vgroup: int, offset: int) -> _View:
        view = self._known(vgroup)
        if not view.wal[0] <= offset <= view.wal[1]:
            raise Code.OUT_OF_RANGE()
        return view

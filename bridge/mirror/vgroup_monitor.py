"""Works out the state of one vgroup that this process owns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bridge.mirror import troubles
from bridge.mirror.holes import COPIED, of_cause
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Topic
from bridge.mirror.progress import CopyProgress, LagTrend
from bridge.mirror.row_rate import RowRate
from bridge.mirror.status import FormerVgroup, VgroupStatus, first_copy, headroom_s, incomplete_tables, shown
from bridge.mirror.troubles import State, Trouble
from bridge.mirror.wording import HELD_UP
from bridge.mirror.worker import Mirroring, Stopped, Worker


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the mapping knows of its services at one moment."""

    now: float
    unix_time: float
    topic: Topic
    tdengine_age_s: float
    """How long ago TDengine last answered."""
    outages: Sequence[Trouble]
    """Of TDengine and Kafka. Each holds up every vgroup."""


class VgroupMonitor:
    """Lives as long as its worker, and is used by the thread that gathers the status."""

    def __init__(self, policy: Policy, worker: Worker) -> None:
        self._policy = policy
        self._worker = worker
        self._rate = RowRate()
        self._lag = LagTrend()
        self._copy = CopyProgress()
        self._seen_at: float | None = None
        """The last Unix time at which TDengine is known to have answered for this vgroup."""

    def look(self, evidence: Evidence) -> tuple[VgroupStatus, list[Trouble]]:
        """Also gives its own troubles, apart from its holes."""
        worker, policy, topic = self._worker, self._policy, evidence.topic
        vgroup, wal = worker.queue.vgroup, worker.queue.wal
        checkpoint = worker.stored.checkpoint if worker.stored else None
        is_paused = checkpoint is not None and checkpoint.state == "paused"

        # While TDengine is down, its client goes on showing the last WAL that it knew.
        is_seen = evidence.tdengine_age_s <= policy.silence_s and vgroup not in topic.leaderless
        if is_seen:
            self._seen_at = evidence.unix_time - evidence.tdengine_age_s
        lag = max(wal.end - checkpoint.offset, 0) if checkpoint and wal and is_seen else None
        left_s = headroom_s(topic.wal_retention_s, self._written_after(is_seen), evidence.unix_time)

        found = self._obstacles(evidence, is_paused)
        is_held = bool(found or evidence.outages)
        found += self._progress(evidence, is_held)
        # Right after a start, the headroom can rest on an old checkpoint, and be far too low.
        can_tell = self._lag.is_settled or evidence.outages or any(each.kind != "start" for each in found)
        if lag != 0 and can_tell and troubles.wal_is_low(topic.wal_retention_s, left_s):
            found.append(troubles.low_wal(topic.database, topic.wal_retention_s))
        if error := worker.repair_error:
            cause = troubles.of_error(error).reason
            found.append(Trouble("copy", f"Its stored rows cannot be read for now. {cause}"))

        holes = shown(checkpoint.holes) if checkpoint else ()
        lacks = troubles.of_holes(policy.name, policy.dead_letter_topic, {vgroup: holes})
        every = troubles.grouped([*evidence.outages, *found, *lacks])
        state: State = troubles.worst(trouble.state for trouble in every)
        if is_paused and state != "stopped":
            # Alerts and `verify` must know that it rests on purpose. Its mapping has the worse state.
            state = "paused"
        main = troubles.main_trouble(state, every)
        unrepaired = sum(hole.lacking for hole in of_cause(holes, "audit", "unverified"))
        status = VgroupStatus(
            vgroup=vgroup,
            state=state,
            reason=main.reason if main else None,
            offset=checkpoint.offset if checkpoint else None,
            lag=lag,
            rows_per_s=self._rate.add(evidence.now, worker.rows),
            wal_headroom_s=left_s,
            holes=holes,
            backfill=first_copy(holes),
            incomplete=incomplete_tables(holes),
            audit=replace(worker.audit_status, unrepaired_rows=unrepaired),
            backfill_left_s=self._copy.left_s,
        )
        return status, [replace(trouble, vgroups=(vgroup,)) for trouble in found]

    def as_former(self, retention_s: int, unix_time: float) -> FormerVgroup | None:
        if (stored := self._worker.stored) is None:
            return None
        left_s = headroom_s(retention_s, self._written_after(is_seen=False), unix_time)
        return FormerVgroup(self._worker.queue.vgroup, stored.checkpoint.offset, left_s)

    def _written_after(self, is_seen: bool) -> float | None:
        """A Unix time before which no unread entry was written."""
        if (stored := self._worker.stored) is None:
            return None
        checkpoint = stored.checkpoint
        likely = self._worker.queue.timeline.likely_after(checkpoint.offset)
        if likely is None or is_seen:
            return likely or checkpoint.written_after
        return min(likely, self._seen_at) if self._seen_at else checkpoint.written_after

    def _obstacles(self, evidence: Evidence, is_paused: bool) -> list[Trouble]:
        """What keeps the worker from mirroring, other than the mapping's outages."""
        worker, name, found = self._worker, self._policy.name, []
        error, state = worker.backoff.error, worker.state
        if error is not None:
            is_waiting = isinstance(state, Stopped)
            found.append(troubles.stopped(name, str(error)) if is_waiting else troubles.of_error(error))
        elif evidence.now > worker.commit_expected_by:
            found.append(troubles.SLOW_COMMIT)
        elif not isinstance(state, Mirroring) and not is_paused:
            found.append(troubles.ACQUIRING)
        if is_paused:
            found.append(troubles.paused(name))
        if worker.queue.vgroup in evidence.topic.leaderless:
            found.append(troubles.NO_LEADER)
        if worker.queue.is_held_up:
            found.append(Trouble("behind", HELD_UP))
        return found

    def _progress(self, evidence: Evidence, is_held: bool) -> list[Trouble]:
        state, queue, now = self._worker.state, self._worker.queue, evidence.now
        if is_held or not isinstance(state, Mirroring) or queue.wal is None:
            # Afterwards it has a backlog, which says nothing against its speed.
            self._lag, self._copy = LagTrend(), CopyProgress()
            self._rate.forget_batches()
            return []
        # The pending position is judged, because one that moves without rows is seldom committed.
        position = state.pending.offset
        written_after = queue.timeline.likely_after(position)
        waited_s = None if written_after is None else evidence.unix_time - written_after
        # A query topic's position stands still while its filter rejects every row.
        may_rest = evidence.topic.kind == "query"
        self._lag.add(now, position, max(queue.wal.end - position, 0), waited_s, may_rest)
        self._copy.add(now, of_cause(state.pending.holes, *COPIED), self._lag.is_late and not may_rest)
        verdicts = (
            (troubles.STANDSTILL, self._lag.stands_still),
            (troubles.GROWING_LAG, self._lag.grows),
            (troubles.STALLED_COPY, self._copy.stands_still),
        )
        return [trouble for trouble, applies in verdicts if applies]

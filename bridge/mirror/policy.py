"""The choices that a mapping leaves to its user, and the protocol's own intervals."""

import math
from dataclasses import dataclass, field
from typing import Literal

from bridge.mirror.table_filter import TableFilter

Start = Literal["earliest", "latest", "history", "none"]


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    start: Start = "earliest"
    on_gap: Literal["stop", "skip", "backfill"] = "stop"
    gap_window_s: float | None = None
    history_rows_per_s: float | None = None
    commit_interval_s: float = 0.1
    commits_per_s: float = math.inf
    """Busy vgroups commit less often than `commit_interval_s` allows, to keep their sum near this."""
    commit_bytes: int = 4 << 20
    distant_commit_bytes: int = 0
    """What all vgroups' transactions together may grow to while Kafka is distant."""
    distant_commit_s: float = 5
    """How long such a transaction should take. Consumers wait for it, and so does a rebalance."""
    queue_bytes: int = 4 << 20
    heartbeat_s: float | None = None
    table_filter: TableFilter = field(default_factory=TableFilter)
    dead_letter_topic: str | None = None
    headers: tuple[tuple[str, str], ...] = ()
    """For every record that consumers read."""

    poll_s: float = 0.1
    quiet_poll_s: float = 0.25
    """Once no message has come for a while. A poll still ends as soon as one does."""
    look_s: float = 0.5
    """Between two looks at the positions of quiet vgroups."""
    round_s: float = 0.7
    """The most between two rounds of a reader that has caught up. It adds to each row's latency."""
    room_s: float = 0.5
    """How long one full queue may hold up the other vgroups."""
    backlog_commit_s: float = 1
    """Between two small transactions of old rows, for which nobody is waiting."""
    gather_s: float = 0.25
    """How long rows that are ready may go on joining a commit that is due."""
    idle_checkpoint_s: float = 60
    release_s: float = 30
    """Between two checks that a query topic's vgroup has only rows that the filter rejects."""
    overrun_s: float = 10
    """How long a position may lie beyond the WAL's end, which is known only as of the last reply."""
    blind_s: float = 5
    """How long to wait for a WAL range that a rebalance has wiped, when a seek needs it."""
    stand_down_s: float = 1
    """A fenced worker's wait, in which the operator command that fenced it can commit."""
    retry_stop_s: float = 30
    """Between two tries at a stop whose cause lies outside the rows, such as a missing topic."""
    watch_s: float = 1
    recheck_s: float = 60
    """Between two looks in Kafka for a command that Redis did not pass on."""
    probe_s: float = 2
    """Between two questions to TDengine or Kafka, whose answers show that it is there."""
    silence_s: float = 6
    """How long such an answer counts. It leaves a few seconds to bring the news to a person within ten."""

    confirm_s: float = 0.1
    """Between two readings of the changes topic while rows wait for it. It adds to each row's latency."""
    confirm_timeout_s: float = 3
    """How long the changes topic may stand still in front of an entry that rows wait for."""
    short_reading_s: float = 0.5
    """A reading that a tag change spoils sooner than this has not been worth its start."""
    busy_group_s: float = 8
    """How long vgroups that are busy with a private group may put off the order of the next, or its use.

    A gate that holds its reads gathers them for half as long, since patching them takes as long again.
    """
    patch_tries: int = 10
    """A table is given up if it is hidden from this many further readings of one range."""
    patience_s: float = 10
    """Tagged tables are given up after this long with no new group, or no safe reading of a query topic."""
    calm_s: float = 10
    """A table that was given up is read safely again once its tags have stayed for this long."""
    ddl_quiet_s: float = 60
    """How long after a change of a supertable no group is dropped, since that could fail the next change."""

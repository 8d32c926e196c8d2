"""Asks the running bridge, through its status in Redis, whether rows are still on their way to Kafka."""

import time
from collections.abc import Callable
from enum import Enum
from typing import Any

from bridge.config.settings import Settings
from bridge.errors import RetryError
from bridge.offsets.connection import Connection
from bridge.offsets.replicas import ReplicaStatuses
from bridge.verify.scope import Scope

# A status is made once a second, and posted once a second.
_STATUS_AGE_S = 2.5
_LOOK_S = 0.25
_AT_REST = ("stopped", "paused")


class Flow(Enum):
    """A value is a note for a report that has missing or different rows."""

    THROUGH = ""
    BEHIND = "The bridge has not caught up. Verify again later, or with a longer --wait."
    AT_REST = (
        "The mapping is not running, or not on every vgroup. Rows that are still in the WAL arrive by "
        "themselves once it does, so start or resume it before a repair."
    )
    UNKNOWN = "Redis gave no status of the bridge, so some of these rows may still be on their way."


class CatchUp:
    """Made when TDengine has been read, and answers for what was written until then."""

    def __init__(self, settings: Settings, mapping: str, scope: Scope) -> None:
        self._statuses = ReplicaStatuses(Connection(settings.redis), settings.name)
        self._mapping = mapping
        self._scope = scope
        self._since = time.monotonic()
        self.offsets: dict[int, int | None] = {}
        """By vgroup, the bridge's position in the WAL when it was last asked."""

    def wait(self, until_s: float, tick: Callable[[], None]) -> Flow:
        """Returns when nothing is on its way, or `until_s` after TDengine was read."""
        while True:
            elapsed_s = time.monotonic() - self._since
            flow = self._flow(elapsed_s - _STATUS_AGE_S)
            is_open = flow is Flow.BEHIND or (flow is Flow.UNKNOWN and elapsed_s < _STATUS_AGE_S)
            if not is_open or elapsed_s >= until_s:
                return flow
            tick()
            time.sleep(_LOOK_S)

    def _flow(self, elapsed_s: float) -> Flow:
        try:
            posted = self._statuses.read()
        except RetryError:
            return Flow.UNKNOWN
        mappings = [m for status in posted for m in status["mappings"] if m["name"] == self._mapping]
        vgroups = [vgroup for mapping in mappings for vgroup in mapping["vgroups"]]
        self.offsets = {vgroup["vgroup"]: vgroup.get("offset") for vgroup in vgroups}
        working = [vgroup for vgroup in vgroups if vgroup["state"] not in _AT_REST]
        if not all(self._is_through(vgroup, elapsed_s) for vgroup in working):
            return Flow.BEHIND
        if self._scope.vgroups - {vgroup["vgroup"] for vgroup in vgroups}:
            return Flow.AT_REST if all(m["state"] in _AT_REST for m in mappings) else Flow.BEHIND
        return Flow.THROUGH if len(working) == len(vgroups) else Flow.AT_REST

    def _is_through(self, vgroup: dict[str, Any], elapsed_s: float) -> bool:
        if elapsed_s < 0 or (vgroup["backfill"] and not vgroup["backfill"].get("to_topic")):
            return False
        if vgroup["lag"] == 0:
            return True
        # The headroom is the WAL's retention less the age of the oldest unread entry. If that entry was
        # written after TDengine was read, every row that was read has been mirrored.
        headroom_s = vgroup["wal_headroom_s"]
        return headroom_s is not None and self._scope.wal_retention_s - headroom_s < elapsed_s

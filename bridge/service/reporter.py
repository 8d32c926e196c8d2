"""The process's status for `/status` and Redis, and the whole site's for the page."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version

from bridge.errors import RetryError
from bridge.mirror.loop import Loop
from bridge.mirror.status import MappingStatus, StoredMapping
from bridge.mirror.troubles import State, worst
from bridge.offsets.replicas import ReplicaStatuses
from bridge.status.live import Report
from bridge.telemetry.page.overview import Overview

# `update` wakes the loop, so this is only a limit.
_IDLE_S = 60


class Reporter(Loop):
    """Holds the latest status. It posts each one to Redis, and reads those of the other replicas.

    Threads: the main one calls `update`, which replaces `status` whole, so any thread may read that. Redis is
    left to a thread of its own, so that a Redis which hangs holds up nothing else.
    """

    def __init__(self, owner: str) -> None:
        super().__init__("reporter")
        self.statuses: ReplicaStatuses | None = None
        self._owner = owner
        self._version = version("tmq-kafka-bridge")
        self._posted: Report | None = None
        self.overview = Overview()
        self.update(None, [], [], None)

    def update(
        self,
        site: str | None,
        mappings: Sequence[MappingStatus],
        stored: Sequence[StoredMapping],
        config_error: str | None,
    ) -> None:
        states: list[State] = [mapping.state for mapping in mappings]
        if site is None:
            states.append("stopped" if config_error else "starting")
        elif config_error:
            states.append("degraded")
        self.status: Report = {
            "name": site,
            "owner": self._owner,
            "version": self._version,
            "time": time.time(),
            "state": worst(states),
            "config_error": config_error,
            "mappings": [asdict(mapping) for mapping in mappings],
        }
        self.overview.take_own(self.status, stored)
        self.wake.set()

    def step(self) -> float:
        closing, statuses, status = self.closing, self.statuses, self.status
        if statuses is not None and closing:
            with suppress(RetryError):
                statuses.withdraw(self._owner)
        elif statuses is not None and status is not self._posted:
            # A status is posted only once, so that it expires if the main thread makes no newer one.
            self._posted = status
            self.overview.take_others(self._exchange(statuses, status))
        self.done = closing
        return _IDLE_S

    def _exchange(self, statuses: ReplicaStatuses, status: Report) -> list[Report] | None:
        try:
            statuses.post(self._owner, status)
            return [report for report in statuses.read() if report["owner"] != self._owner]
        except RetryError:
            # An outage of Redis is not logged here, because each mapping already reports it.
            return None

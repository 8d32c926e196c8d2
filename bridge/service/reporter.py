"""The process's status: for `/status`, the metrics, and Redis."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from bridge.errors import RetryError
from bridge.mirror.loop import Loop
from bridge.mirror.status import STATES, MappingStatus, State
from bridge.offsets.replicas import ReplicaStatuses
from bridge.telemetry.trends import Trends

_PERIOD_S = 1


class Reporter(Loop):
    """Holds the latest status, and posts it to Redis once a second.

    Threads: the main one calls `update`, which replaces `status` whole, so any thread may read that. Posting
    has a thread of its own, so that a Redis which hangs holds up nothing else.
    """

    def __init__(self, owner: str) -> None:
        super().__init__("reporter")
        self.statuses: ReplicaStatuses | None = None
        self.trends = Trends()
        self._owner = owner
        self._version = version("tmq-kafka-bridge")
        self._swept: ReplicaStatuses | None = None
        self.update(None, [], None)

    def update(self, site: str | None, mappings: Sequence[MappingStatus], config_error: str | None) -> None:
        states: list[State] = [mapping.state for mapping in mappings]
        if site is None:
            states.append("stopped" if config_error else "starting")
        elif config_error:
            states.append("degraded")
        self.status: dict[str, Any] = {
            "name": site,
            "owner": self._owner,
            "version": self._version,
            "time": time.time(),
            "state": min(states, key=STATES.index, default="running"),
            "config_error": config_error,
            "mappings": [asdict(mapping) for mapping in mappings],
        }
        self.trends.add(self.status)

    def step(self) -> float:
        closing, statuses = self.closing, self.statuses
        # An outage of Redis is not logged here, because each mapping already reports it.
        with suppress(RetryError):
            if statuses is not None and closing:
                statuses.withdraw(self._owner)
            elif statuses is not None:
                statuses.post(self._owner, self.status)
                if self._swept is not statuses:
                    # Reading removes the members that have died, such as this process before a restart.
                    statuses.read()
                    self._swept = statuses
        self.done = closing
        return _PERIOD_S

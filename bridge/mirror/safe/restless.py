"""Tells which tables have their tags set more often than a new group can be made."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from bridge.mirror.policy import Policy

# Changes that follow each other sooner than this count as one, like the statements of a script.
_BURST_S = 0.7
# A pause of this length leaves time to make a group, and to read with it.
_PAUSE_S = 2.5
_RESTLESS_CHANGES = 3


class _Run(NamedTuple):
    """A table's changes since its last pause."""

    changes: int
    counted_at: float
    changed_at: float


class RestlessTables:
    """Remembers each table's tag changes until they have rested for `calm_s`."""

    def __init__(self, policy: Policy) -> None:
        self._calm_s = policy.calm_s
        self._runs: OrderedDict[str, _Run] = OrderedDict()

    def note(self, tables: Iterable[str], now: float) -> set[str]:
        """Counts a change of each table, and returns those that are restless."""
        restless = set()
        for table in tables:
            run = self._runs.pop(table, None)
            if run is None or now - run.changed_at >= _PAUSE_S:
                run = _Run(1, now, now)
            elif now - run.counted_at >= _BURST_S:
                run = _Run(run.changes + 1, now, now)
            self._runs[table] = run._replace(changed_at=now)
            if run.changes >= _RESTLESS_CHANGES:
                restless.add(table)
        return restless

    def forget_rested(self, now: float) -> None:
        while self._runs and now - next(iter(self._runs.values())).changed_at >= self._calm_s:
            self._runs.popitem(last=False)

    def rested(self, tables: Iterable[str]) -> set[str]:
        return {table for table in tables if table not in self._runs}

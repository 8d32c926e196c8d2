"""The last minutes of each vgroup's figures, for the status page's plots."""

from collections import deque
from dataclasses import dataclass
from typing import Any

SPAN_S = 600
_STEP_S = 5


@dataclass(frozen=True, slots=True)
class Sample:
    time: float
    lag: float | None
    rows_per_s: float | None
    wal_headroom_s: float | None


class Trends:
    """One thread calls `add`, which replaces `samples` whole, so any thread may read that."""

    def __init__(self) -> None:
        self.samples: dict[tuple[str, int], tuple[Sample, ...]] = {}
        """By mapping and vgroup, oldest first. A vgroup that this process gives up is forgotten."""
        self._added_at = -float(_STEP_S)

    def add(self, status: dict[str, Any]) -> None:
        """`status` is that of `/status`."""
        now = status["time"]
        if abs(now - self._added_at) < _STEP_S:
            return
        self._added_at, samples = now, {}
        for mapping in status["mappings"]:
            for v in mapping["vgroups"]:
                key = mapping["name"], v["vgroup"]
                kept = deque(self.samples.get(key, ()), SPAN_S // _STEP_S)
                kept.append(Sample(now, v["lag"], v["rows_per_s"], v["wal_headroom_s"]))
                samples[key] = tuple(kept)
        self.samples = samples

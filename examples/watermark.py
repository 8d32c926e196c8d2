"""Tells from heartbeats up to when a consumer has read every row. docs/completeness.md explains it."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

Partition = tuple[str, int]
Vgroup = tuple[str, str, int]
"""Its site, its mapping and its number."""


class Watermark:
    """`reads` tells whether the consumer reads a topic of rows.

    With `stable`, a hole in another supertable does not hold the watermark back. `mappings` is how many send
    their heartbeats here, over all sites.
    """

    def __init__(self, reads: Callable[[str], bool], stable: str | None = None, mappings: int = 1) -> None:
        self._reads = reads
        self._stable = stable
        self._mappings = mappings
        self._vgroups: dict[tuple[str, str], int] = {}
        self._positions: dict[Partition, int] = {}
        self._promises: dict[Vgroup, deque[tuple[int, dict[Partition, int]]]] = defaultdict(deque)
        self._reached: dict[Vgroup, int] = {}

    def heartbeat(self, beat: dict[str, Any]) -> None:
        """Takes a decoded heartbeat, whose times are Unix milliseconds."""
        self._vgroups[beat["site"], beat["mapping"]] = beat["vgroups"]
        if beat.get("end_offsets") is None:
            return
        is_spared = self._stable is not None and self._stable not in beat["incomplete"]
        until = beat["others_complete_until" if is_spared else "complete_until"]
        if until is not None:
            ends = {(e["topic"], e["partition"]): e["offset"] for e in beat["end_offsets"]}
            wanted = {partition: end for partition, end in ends.items() if self._reads(partition[0])}
            self._promises[beat["site"], beat["mapping"], beat["vgroup"]].append((until, wanted))

    def read_to(self, topic: str, partition: int, position: int) -> None:
        """Call it with a record's offset plus one once that is applied, and with each partition's end."""
        self._positions[topic, partition] = position

    def until(self) -> int | None:
        """Every row that was written before this time has been read. None until each vgroup has said."""
        for vgroup, promises in self._promises.items():
            while promises and all(self._positions.get(p, 0) >= end for p, end in promises[0][1].items()):
                self._reached[vgroup] = max(promises.popleft()[0], self._reached.get(vgroup, 0))
        if len(self._vgroups) < self._mappings or len(self._reached) < sum(self._vgroups.values()):
            return None
        return min(self._reached.values())

"""Surrounds a copy with its events: that it begins, which tables it covers, and that it has ended."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bridge.mirror.holes import Hole
from bridge.mirror.ports import Chunk, Output, Repair
from bridge.records.event_records import EventRecords
from bridge.records.events import Event, new_event
from bridge.repair.chunked import Means
from bridge.repair.descriptions import DESCRIBED, Describer

ANNOUNCED = ("history", "backfill", "filter", "gap", "export")


class AnnouncedCopy:
    """A `Repair` that adds a copy's events. Each is committed with the hole's progress, and so comes once.

    `copy` begins the repair of the rows, once the tables are described.
    """

    def __init__(self, means: Means, hole: Hole, copy: Callable[[Hole], Repair]) -> None:
        self._means = means
        self._hole = hole
        self._copy = copy
        self._catalog = means.open_catalog()
        self._describer = Describer(means, self._catalog)
        self._rows = copy(hole) if hole.described == DESCRIBED else None

    def read(self, pending: list[bytes]) -> bool:
        return self._rows is None or self._rows.read(pending)

    def finish(self, pending: list[bytes]) -> Chunk | None:
        context, vgroup = self._means.context, self._means.vgroup
        # This may fail, and nothing may once the rows' repair has moved on.
        records = EventRecords(context, context.mapping.meta_topic or "")
        if self._rows is None:
            chunk, found = self._describe()
        elif (copied := self._rows.finish(pending)) is None:
            return None
        elif copied.rest:
            self._hole = copied.rest
            return copied
        else:
            chunk, found = copied, [self._event("copy_end", rows=self._hole.rows + copied.output.rows)]
        source = f"{context.site}/{context.topic.name}/{vgroup}/history"
        return replace(chunk, events=partial(records.of, found, vgroup, source=source) if found else None)

    def committed(self, journal: list[bytes]) -> None:
        if self._rows:
            self._rows.committed(journal)

    def close(self) -> None:
        self._catalog.close()
        if self._rows:
            self._rows.close()

    def _describe(self) -> tuple[Chunk, list[Event]]:
        """Reads the catalog only now, so that the event of any later change comes after the description."""
        begins = [] if self._hole.described else [self._event("copy_begin")]
        found, progress = self._describer.step(self._hole)
        self._hole = replace(self._hole, described=progress)
        if progress == DESCRIBED:
            self._catalog.close()
            self._rows = self._copy(self._hole)
        return Chunk(Output(), self._hole, is_last=False), begins + found

    def _event(self, kind: str, **more: int) -> Event:
        context, hole = self._means.context, self._hole
        details = {
            "mapping": context.mapping.name,
            "vgroups": len(context.topic.vgroups),
            "cause": hole.cause,
            "tables": list(hole.tables),
            "to_topic": hole.to_topic,
        }
        last = None if hole.to_time is None else hole.to_time - 1
        return new_event(kind, None, details | more, from_time=_long(hole.from_time), to_time=_long(last))


def _long(time: int | None) -> int | None:
    """In nanoseconds, a bound before 1677 or after 2262 does not fit the field, and leaves no row out."""
    return time if time is not None and abs(time) < 2**63 else None

"""Tells which supertables a hole concerns, so that heartbeats can vouch for the others."""

from bridge.config.mapping import Patterns
from bridge.mirror.holes import Hole
from bridge.mirror.table_filter import TableFilter
from bridge.records.directory import Directory


def stables_of(hole: Hole, directory: Directory, now: TableFilter) -> tuple[str, ...]:
    """Gives a hole's supertables, for a mapping of a whole database. Empty if they cannot be told.

    A normal table stands for itself.
    """
    if hole.outside:
        listed = directory.all_tables() or {}
        had, has = _Filter(hole.outside), _Filter(now)
        families = ((stable or table, table) for table, stable in listed.items())
        return tuple(
            sorted({f for f, table in families if has.allows(f, table) and not had.allows(f, table)})
        )
    # These have patterns, which their command has looked up.
    if hole.cause in ("backfill", "export") or not hole.tables:
        return ()
    found = directory.possible_families(hole.tables, are_dropped=False).values()
    return tuple(sorted(set[str]().union(*found))) if all(found) else ()


class _Filter:
    def __init__(self, chosen: TableFilter) -> None:
        self._tables = Patterns.model_construct(include=chosen.tables, exclude=chosen.not_tables)
        self._stables = Patterns.model_construct(include=chosen.stables, exclude=chosen.not_stables)
        self._is_of_database = not chosen.topic_sql

    def allows(self, stable: str, table: str) -> bool:
        """A supertable topic's definition is not judged, so none of its tables counts as mirrored before."""
        return self._is_of_database and self._stables.allows(stable) and self._tables.allows(table)

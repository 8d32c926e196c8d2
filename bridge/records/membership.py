"""Which tables belong to a mapping's topic, when the messages are those of the whole database."""

import logging
import math
from collections.abc import Collection
from functools import cached_property

from bridge.records.context import MappingContext
from bridge.records.directory import Directory
from bridge.records.events import Change

log = logging.getLogger(__name__)


class Membership:
    """Applies a supertable topic's definition: its supertable, and its tag filter.

    The filter is judged on the tags that a table has when it is looked up, which may be newer than the
    message. The last verdict is kept, since a dropped table cannot be judged. Only the vgroup's worker thread
    uses it.
    """

    def __init__(self, context: MappingContext, directory: Directory) -> None:
        self._context = context
        self._topic = context.topic
        self._catalog = context.catalog
        self._directory = directory
        self._stable = context.topic.table or ""
        self._filter = context.catalog.tag_filter(context.topic) if context.topic.kind == "stable" else None
        self._verdicts: dict[str, bool] = {}
        self._is_seeded = False
        self.left_out: set[str] = set()
        """The dropped tables whose rows were left out because they could no longer be judged."""

    def has_family(self, name: str) -> bool:
        """Whether the rows of this supertable or normal table are mirrored."""
        in_topic = self._topic.kind != "stable" or name == self._stable
        return in_topic and self._context.mapping.stables.allows(name)

    def admitted(self, tables: list[str]) -> list[str]:
        """Picks the supertable's tables whose rows pass the tag filter now."""
        if not self._filter:
            return tables
        self._judge([table for table in tables if table not in self._directory.dropped_later])
        if unjudged := [table for table in tables if table not in self._verdicts]:
            self.left_out.update(unjudged)
            log.warning(
                "Rows of %d tables, such as %r, are left out: the tables were dropped before their tags "
                "could be compared with the filter of the topic %s",
                len(unjudged),
                unjudged[0],
                self._topic.name,
            )
            self._verdicts |= dict.fromkeys(unjudged, False)
        return [table for table in tables if self._verdicts[table]]

    def in_topic(self, changes: list[Change]) -> set[int]:
        """The indexes of the changes to the topic's own tables. `tables` and `stables` do not apply here."""
        if self._topic.kind != "stable":
            return set(range(len(changes)))
        supertables = {self._stable} | {c.table for c in changes if c.table_type == "super"}
        own = {index for index, change in enumerate(changes) if change.table == self._stable}
        tables = {index: c.table or "" for index, c in enumerate(changes) if c.table not in supertables}
        untold = {table for index, table in tables.items() if table and not changes[index].tells_stable}
        stables = self._directory.stables_of(untold)

        def is_child(change: Change) -> bool:
            if change.tells_stable:
                return change.stable == self._stable
            return stables.get(change.table or "", self._stable) == self._stable

        children = {index: table for index, table in tables.items() if is_child(changes[index])}
        if not self._filter:
            return own | children.keys()
        if unjudged := {table for table in children.values() if table and table not in self._verdicts}:
            self._judge(list(unjudged))

        def may_pass(index: int) -> bool:
            # A table that is gone cannot be judged, but an earlier reading may have sent its rows.
            removes_rows = changes[index].kind == "drop" or changes[index].is_delete
            return self._verdicts.get(children[index], removes_rows)

        return own | set(filter(may_pass, children))

    def possibly_mirrored(self, tables: Collection[str], dropped_after: float) -> list[str]:
        """As `Converter.mirrored`."""
        mapping, source = self._context.mapping, self._topic.table
        names = [table for table in tables if mapping.tables.allows(table)]
        if dropped_after < math.inf and self._loses_no_childs_rows:
            parents = self._directory.possible_families(names, are_dropped=True)
            names = [table for table in names if not parents[table] or table in parents[table]]
        if source is None and mapping.stables.allows_all:
            return names
        families = self._directory.possible_families(names, are_dropped=dropped_after < math.inf)
        if self._directory.learnt_at > dropped_after:
            return names

        def may_count(table: str) -> bool:
            if table == source or not families[table]:
                return True
            return any(source in (None, name) and mapping.stables.allows(name) for name in families[table])

        return [table for table in names if may_count(table) and not self._ended_outside_filter(table)]

    def seed(self) -> None:
        """Learns the topic's tables while they exist, so that their drop events can be told from others."""
        if self._is_seeded or self._topic.kind != "stable":
            return
        tables = self._directory.children(self._stable)
        if self._filter:
            self._judge(tables)
        self._is_seeded = True

    def forget(self, table: str) -> None:
        self._verdicts.pop(table, None)

    def clear(self) -> None:
        self._verdicts.clear()
        self._is_seeded = False

    @cached_property
    def _loses_no_childs_rows(self) -> bool:
        """Whether the drop of a child table leaves its unread rows in the stream."""
        return self._context.reads_database and self._catalog.dialect().shows_dropped_children

    def _ended_outside_filter(self, table: str) -> bool:
        # A table that still exists may have had other tags since its verdict.
        return self._verdicts.get(table) is False and not self._catalog.describe(self._topic.database, table)

    def _judge(self, tables: list[str]) -> None:
        """Applies the tag filter. A table that was dropped keeps its last verdict, if it has one."""
        database = self._topic.database
        passing = self._catalog.children(database, self._stable, tables, self._filter)
        failing = self._catalog.children(database, self._stable, [t for t in tables if t not in passing])
        if len(self._verdicts) > self._directory.capacity:
            kept = {*tables, *self._directory.dropped_later}
            self._verdicts = {table: self._verdicts[table] for table in kept if table in self._verdicts}
        self._verdicts |= dict.fromkeys(passing, True) | dict.fromkeys(failing, False)

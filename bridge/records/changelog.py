"""Turns one vgroup's table changes into the deletes and tags of a changelog."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from bridge.errors import RetryError
from bridge.mirror.holes import Cause, Hole
from bridge.mirror.ports import Output
from bridge.mirror.wording import listed
from bridge.output.table_lists import Listed, TableLists
from bridge.records import events
from bridge.records.context import MappingContext
from bridge.records.delete_records import Delete, DeleteEncoder
from bridge.records.encode import Table
from bridge.records.events import Change
from bridge.records.membership import Membership
from bridge.records.tables import Tables

log = logging.getLogger(__name__)

# A TTL is a day at least. So a table that was made this long after the listed one is a later table of its
# name, whatever the clocks of the bridge and of TDengine say.
_REMADE_HOURS = 12
_RETRY_S = 60
_ENTRY_BYTES = 150


class TableChangelog:
    """A `Changelog`. Only the vgroup's worker thread uses it, and a call that raises changes nothing.

    TDengine cannot name a table that is gone: the child of a dropped supertable, or one that was dropped in a
    gap or by its TTL. So each table is put on a list no later than its first record, in the same transaction.
    """

    def __init__(
        self, context: MappingContext, lists: TableLists, vgroup: int, tables: Tables, membership: Membership
    ) -> None:
        self.compare_at = -math.inf
        self._context = context
        self._lists = lists
        self._vgroup = vgroup
        self._tables = tables
        self._membership = membership
        self._encoder = DeleteEncoder(context)
        self._entry = lru_cache(16_384)(Listed)
        self._listed = lists.read(vgroup)
        self._of_message = Output()
        self._changed_by_message: set[str] = set()
        """This and `_of_message` are held until the message is converted, which may take several tries."""
        self._guessed: set[str] = set()
        """Listed tables that were gone before their supertable was known. Its drop will not name them."""
        self._retagged: set[str] = set()
        """The tables whose tags were set since the last chunk of stored rows."""
        self._owed_tags: set[str] = set()
        self._source = self._audit_source = f"{context.site}/{context.topic.name}/{vgroup}/audit"

    @property
    def owes_tags(self) -> bool:
        return bool(self._owed_tags)

    def follow(self, run: list[Change], source: str) -> None:
        """Takes neighbouring changes of one kind. `take` gives what follows from them."""
        self._source, kind = source, run[0].kind
        if kind == events.DELETE:
            known = ((c, self._listed.get(c.table or "")) for c in run)
            deletes = [Delete(entry.family, c.table or "", *c.times) for c, entry in known if entry]
            self._of_message.extend(self._encoder.deletes(deletes, source))
        elif kind == "drop":
            dropped = self._tables_of(run)
            has_stable = any(change.table_type == "super" for change in run)
            guessed = sorted(self._guessed.difference(dropped)) if has_stable else []
            self._of_message.extend(self._remove(dropped + guessed, source))
            # A gap may have hidden that one of these names has passed to a later table.
            self._of_message.holes += self._replacing("delete", guessed)
            self._changed_by_message.update(dropped + guessed)
        elif kind == "set_tag":
            # A table that is not listed yet may have rows in a chunk that is about to be sent.
            self._owe_tags([*self._tables_of(run), *(change.table for change in run if change.table)])
        elif kind == "alter":
            self._follow_alters(run)
        if any(change.table is None and not change.is_delete for change in run):
            # TMQ names no table when its client fails to decode a statement.
            self.compare_at = -math.inf
            self._owe_tags(self._listed)

    def sending(self, families: Mapping[str, str], source: str) -> None:
        """Lists the tables whose rows the present message has, each with its family."""
        moved = self._moved(families)
        self._of_message.extend(self._remove(moved, source))
        # If a table still exists in its former family after all, its rows are sent again.
        self._of_message.holes += self._replacing("delete", moved)
        self._changed_by_message.update(self._add(families))
        self._guessed.difference_update(families)
        self._guessed |= self._tables.guessed.intersection(families)

    def take(self) -> Output:
        """Gives the records that go before the rows of the message, now that it is converted."""
        output, self._of_message = self._of_message, Output()
        if self._changed_by_message:
            output.extend(self._saved(self._changed_by_message))
            self._changed_by_message = set()
        return output

    def strays(self, families: Mapping[str, str], source: str) -> Output:
        """Deletes dropped tables whose rows were converted again, unless their drop is sure to follow."""
        listed_as = {
            t: entry.family for t in families.keys() - self._tables.guessed if (entry := self._listed.get(t))
        }
        deletes = [Delete(family, t) for t, family in families.items() if listed_as.get(t) != family]
        output = self._encoder.deletes(deletes, source)
        output.holes += self._replacing("delete", [delete.table for delete in deletes])
        return output

    def copied(self, families: Mapping[str, str]) -> Output:
        # A chunk has the tags from when it was read, and may follow the record of newer ones.
        self._owed_tags |= self._retagged.intersection(families)
        self._retagged.clear()
        if self._moved(families):
            self.compare_at = -math.inf
        return self._saved(self._add(families))

    def tags(self) -> Output:
        by_family, mapping = defaultdict(list), self._context.mapping
        for table in sorted(self._owed_tags):
            if (entry := self._listed.get(table)) and self._is_mirrored(table, entry.family):
                by_family[entry.family].append(table)
        tagged: dict[str, Table] = {}
        for family, tables in by_family.items() if mapping.tags else ():
            tagged |= self._tables.with_tags(family, tables)
        output, refused = self._encoder.tags(tagged, self._source)
        if refused:
            log.warning(
                "The new tags of %s cannot be mirrored: they are not text, or too large", listed(refused)
            )
            output.holes.append(Hole("unverified", tuple(refused)))
        self._owed_tags.clear()
        return output

    def compare_tables(self, now: float) -> Output:
        try:
            output = self._compare_tables()
        except RetryError as error:
            # After a start or a gap, the copy is not known to be right without it. Otherwise rows go first.
            if self.compare_at == -math.inf:
                raise
            log.warning("The search for tables whose TTL has expired is put off: %s", error)
            self.compare_at = now + _RETRY_S
            return Output()
        self.compare_at = now + self._context.mapping.audit.sweep_period_s
        return output

    def _compare_tables(self) -> Output:
        """Brings the list in line with the catalog.

        That is ahead of the reader, so a table that it lacks has lost every row sent so far.
        """
        stored = self._context.catalog.created_tables(self._context.topic.database, self._vgroup)
        families = {table: family for table, (family, _) in stored.items()}
        gone, moved = self._gone([t for t in self._listed if t not in stored]), self._moved(families)
        output = self._remove([*gone, *moved], self._audit_source)
        remade, saved = [], {*gone, *moved}
        for table, (family, created_ms) in stored.items():
            entry, hour = self._listed.get(table), created_ms // 3_600_000
            if entry and hour > entry.hour + _REMADE_HOURS:
                remade.append(table)
            # This also lists the tables whose rows were sent before the mapping became a changelog.
            if abs(hour - entry.hour) > _REMADE_HOURS if entry else self._is_mirrored(table, family):
                self._list(table, family, hour)
                saved.add(table)
        for table in (*gone, *moved, *remade):
            self._tables.forget(table, dropped=False)
        output.holes += self._replacing("delete", moved + remade)
        output.extend(self._saved(saved))
        return output

    def _follow_alters(self, run: list[Change]) -> None:
        retagged = [c for c in run if events.alteration(c) in ("drop_tag", "rename_tag")]
        self._owe_tags(self._tables_of(retagged))
        altered = [change.table or "" for change in run if self._outdates_rows(change)]
        self._of_message.holes += self._replacing("columns", altered)

    def _outdates_rows(self, alter: Change) -> bool:
        """Whether it drops or renames a mirrored column, which only a row's next record can show."""
        family = alter.table or ""
        if events.alteration(alter) not in ("drop_column", "rename_column"):
            return False
        names = filter(None, map(alter.entry.get, ("colName", "colNewName")))
        return self._membership.has_family(family) and any(
            map(self._tables.family(family).choice.allows, names)
        )

    def _replacing(self, cause: Cause, tables: list[str]) -> list[Hole]:
        rate = self._context.mapping.history_rows_per_s
        return [Hole(cause, tuple(dict.fromkeys(tables)), rows_per_s=rate)] if tables else []

    def _tables_of(self, run: list[Change]) -> list[str]:
        """Gives the listed tables that these changes concern. A supertable stands for its children."""
        named = [change.table for change in run if change.table in self._listed and change.table]
        if stables := {change.table for change in run if change.table_type == "super"}:
            named += [table for table, entry in self._listed.items() if entry.family in stables]
        return list(dict.fromkeys(named))

    def _owe_tags(self, tables: Collection[str]) -> None:
        self._retagged.update(tables)
        self._owed_tags.update(tables)

    def _is_mirrored(self, table: str, family: str) -> bool:
        return self._membership.has_family(family) and self._context.mapping.tables.allows(table)

    def _moved(self, families: Mapping[str, str]) -> list[str]:
        """Gives the tables that are listed under another family."""
        return [
            t for t, family in families.items() if (entry := self._listed.get(t)) and entry.family != family
        ]

    def _gone(self, unlisted: list[str]) -> list[str]:
        """Picks those that a look-up by name misses too. A delete of a table that exists loses its rows."""
        catalog, database, by_family = self._context.catalog, self._context.topic.database, defaultdict(list)
        for table in unlisted:
            by_family[self._listed[table].family].append(table)
        present = set()
        for family, tables in by_family.items():
            if tables != [family]:
                present |= catalog.children(database, family, tables)
            elif catalog.describe(database, family) and family not in catalog.stables(database):
                present.add(family)
        return [table for table in unlisted if table not in present]

    def _remove(self, tables: list[str], source: str) -> Output:
        output = self._encoder.deletes(
            [Delete(self._listed[table].family, table) for table in tables], source
        )
        for table in tables:
            del self._listed[table]
        self._retagged.difference_update(tables)
        self._guessed.difference_update(tables)
        return output

    def _add(self, families: Mapping[str, str]) -> list[str]:
        """Lists the tables that are not listed yet, and gives their names."""
        added = [table for table in families if table not in self._listed]
        for table in added:
            # It was made since the last comparison, and the next one corrects the hour.
            self._list(table, families[table], int(time.time() // 3600))
        return added

    def _list(self, table: str, family: str, hour: int) -> None:
        topic = self._context.topic
        self._listed[table] = self._entry(
            family, topic.cluster, topic.database, topic.kind, topic.precision, hour
        )

    def _saved(self, tables: Iterable[str]) -> Output:
        if not (changes := {table: self._listed.get(table) for table in sorted(tables)}):
            return Output()
        return Output([self._lists.batch(self._vgroup, changes)], size=_ENTRY_BYTES * len(changes))

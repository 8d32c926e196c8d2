"""Applies a mapping's `columns` to the tables that the catalog describes, and refuses what cannot work."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Protocol

from bridge.blocks.columns import Column, Description
from bridge.columns import misses
from bridge.columns.choice import Choice, Choices, LineageStore
from bridge.columns.lineage import Declared
from bridge.columns.patterns import TablePatterns
from bridge.config.mapping import MappingSettings
from bridge.errors import StopError
from bridge.mirror.ports import Topic
from bridge.records.families import Family, type_word


class Describing(Protocol):
    def describe(self, database: str, table: str) -> Description | None: ...

    def columns_by_id(self, database: str, table: str) -> dict[int, Column] | None: ...


class Chooser:
    """Makes each family with its `Choice`. A mapping's worker threads and its audit share it."""

    def __init__(
        self, mapping: MappingSettings, topic: Topic, catalog: Describing, store: LineageStore
    ) -> None:
        self.choices = Choices(mapping.columns, store, self._look)
        self._mapping = mapping
        self._topic = topic
        self._catalog = catalog
        self._unmatched: list[misses.ColumnsEntry] = []
        """The entries of `columns` that have matched nothing since the survey began."""
        self._families: frozenset[str] | None = None
        """The supertables and normal tables that `stables` was compared with."""

    def family(self, name: str, description: Description) -> Family:
        """Makes the family of a supertable or normal table, or else of the query topic that reads it."""
        if self._topic.kind == "query":
            return Family(name, description, is_query=True, choice=self._query_choice(description))
        mapping, choice = self._mapping, self.choices.of(name, _declared(description))
        key = mapping.key if isinstance(mapping.key, tuple) else ()
        tags = tuple(
            tag
            for tag in description.tags
            if (mapping.tags and choice.allows(tag.name))
            or {tag.name, choice.patterns.label(tag.name)} & {*key}
        )
        return Family(name, description, tags, choice=choice)

    def survey_families(self, names: Collection[str]) -> None:
        misses.refuse_near_tables("stables", self._mapping.stables, names)
        self._families = frozenset(names)

    def survey(self, tables: Collection[str]) -> list[str]:
        """Stores what these tables are like, so that a later rename shows. Gives the warnings."""
        found = self.choices.learn(tables)
        notes = self._match({table: choice.names for table, choice in found.items()})
        return notes + [note for table, choice in found.items() for note in choice.inherited(table)]

    def survey_query(self, outputs: Collection[str], sources: dict[str, str]) -> list[str]:
        """Checks `columns` against a query topic. `sources` has the SQL of each selected item, by alias."""
        table = self._topic.table or ""
        patterns = TablePatterns.of(self._mapping.columns, table, outputs)
        for alias in filter(patterns.allows, outputs):
            for word in re.findall(r"\w+", sources.get(alias, "")):
                if word != alias and any(pattern.spells(word) for pattern in patterns.exclude):
                    raise StopError(
                        f"`columns.exclude` has {word!r}, which the query topic selects within {alias!r}. "
                        f"Exclude {alias!r} too, or remove {word!r} from the list."
                    )
        if left_out := [name for name in outputs if name != "tbname" and not patterns.allows(name)]:
            self._check_identified(table, set(outputs) - self._topic.aliases, left_out)
        return self._match({table: outputs})

    def check(self, family: Family) -> None:
        """Raises unless the family's rows can be sent as the settings mean it."""
        table, choice = self._topic.table or family.name, family.choice
        if self._families is not None and table not in self._families:
            misses.refuse_near_tables("stables", self._mapping.stables, [*self._families, table])
        if not family.is_query and self._unmatched:
            self._refuse_near(self._unmatched, {table: choice.names})
        if not (key := family.description.key):
            return
        if any(pattern.spells(key[0].name) for pattern in choice.patterns.exclude):
            raise StopError(
                f"`columns.exclude` names {key[0].name!r}, the timestamp of {table!r}, which every record "
                "has. Remove it there. For another table's column, put that table's name and a dot in front."
            )
        # The audit's journal and a copy's checkpoint tell rows apart by it.
        if key[1:] and not family.is_query and not choice.allows(key[1].name):
            raise StopError(
                f"`columns` leaves out {key[1].name!r}, the composite key of {table!r}, without which its "
                "rows cannot be told apart. Mirror it, or leave out the table with `stables.exclude`."
            )

    def _check_identified(self, table: str, selected: set[str], left_out: list[str]) -> None:
        """The checkpoint and the journal hash what identifies a row, or else all that the topic selects."""
        description = self._catalog.describe(self._topic.database, table)
        key = [column.name for column in description.key] if description else []
        has_time = not selected.isdisjoint([*key[:1], "_rowts", "_c0"])
        hashed = [name for name in left_out if name not in key[:1]]
        if "tbname" in selected and has_time:
            hashed = [name for name in hashed if name in key]
        if hashed:
            raise StopError(
                f"`columns` leaves out {hashed[0]!r}, by which the rows of this query topic are told apart. "
                "Create the topic again without it, or else select tbname and the primary key, and mirror "
                "those."
            )

    def _match(self, tables: misses.Names) -> list[str]:
        self._refuse_near(misses.entries(self._mapping.columns), tables)
        return [f"{entry}, which matches no column or tag so far." for entry in self._unmatched]

    def _refuse_near(self, candidates: list[misses.ColumnsEntry], tables: misses.Names) -> None:
        self._unmatched = misses.unmatched(candidates, tables)
        misses.refuse_near_columns(self._unmatched, self._mapping.columns, tables, self._is_no_family)

    def _is_no_family(self, name: str) -> bool:
        """Whether a name in front of a column's is the database's, the topic's or a child table's."""
        if name.lower() in (self._topic.database.lower(), self._topic.name.lower()):
            return True
        with suppress(StopError):
            return self._catalog.describe(self._topic.database, name) is not None
        return False

    def _query_choice(self, description: Description) -> Choice:
        """A query topic keeps the names that it was made with, so it has no renames to follow."""
        names = {column.name for column in (*description.columns, *description.tags)} | self._topic.aliases
        return Choice(TablePatterns.of(self._mapping.columns, self._topic.table or "", names))

    def _look(self, table: str) -> Sequence[Declared]:
        if (description := self._catalog.describe(self._topic.database, table)) is None:
            return []
        if self._mapping.columns.allows_all:
            return _declared(description)
        by_id = self._catalog.columns_by_id(self._topic.database, table) or {}
        ids = {column.name: id_ for id_, column in by_id.items()}
        return [one if one.is_tag else one._replace(id=ids.get(one.name)) for one in _declared(description)]


def _declared(description: Description) -> list[Declared]:
    columns = [Declared(column.name, type_word(column.type), False) for column in description.columns]
    return columns + [Declared(tag.name, type_word(tag.type), True) for tag in description.tags]

"""Chooses the mappings for a server's databases.

Each TMQ topic that the user has made gets a mapping, so that writing a file again keeps every mapping's name,
and with it its checkpoints. A `database` mapping then takes the tables that none of those topics reads.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from glob import escape
from itertools import chain, combinations, count
from typing import Any

from bridge.config.mapping import MAPPING_NAME, MappingSettings
from bridge.errors import RefusedError, StopError
from bridge.mirror.ports import Topic
from bridge.operations.coverage import Coverage, normal_tables, stored_stables, virtual_note
from bridge.operations.wording import some_of
from bridge.repair.selection import check_copyable
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.own_topics import changes_topic, rows_topic
from bridge.tdengine.topic_sql import TopicSql
from bridge.tdengine.topics import describe_database

_SYSTEM_DATABASES = ("information_schema", "performance_schema", "log", "audit")


@dataclass(frozen=True, slots=True)
class Proposal:
    mapping: MappingSettings
    topic: Topic


class Discovery:
    """Proposes mappings for the databases in `only` or, with none there, for all but TDengine's own."""

    def __init__(self, catalog: Catalog, only: Collection[str], history: bool) -> None:
        self.proposals: list[Proposal] = []
        self.notes: list[str] = []
        self._catalog = catalog
        self._history = history
        listed = sorted(catalog.system("ins_topics", ["topic_name", "db_name"]))
        self._taken = {name for name, _ in listed}
        for database in _databases(catalog, only):
            own = rows_topic(database).name, changes_topic(database).name
            self._add_database(database, [name for name, db in listed if db == database and name not in own])

    def _add_database(self, database: str, topic_names: list[str]) -> None:
        topics = list(self._usable(topic_names))
        proposals = [self._propose(topic, tmq_topic=topic.name) for topic in topics]
        coverages = [Coverage.of(self._catalog, proposal.mapping, proposal.topic) for proposal in proposals]
        for one, other in combinations(coverages, 2):
            if shared := one.shared_with(other):
                self.notes.append(
                    f"The topics {one.topic.name!r} and {other.topic.name!r} both have rows of "
                    f"{some_of(shared)}. Unless you want those twice, remove one mapping from the file."
                )
        if not any(topic.kind == "database" for topic in topics):
            self._note_filtered(coverages)
            proposals += self._rest(database, {topic.table for topic in topics if topic.table})
        for proposal in proposals:
            self.notes += filter(None, [virtual_note(self._catalog, proposal.mapping, proposal.topic)])
        self.proposals += proposals

    def _note_filtered(self, coverages: list[Coverage]) -> None:
        whole = {coverage.topic.table for coverage in coverages if not coverage.filters}
        filtered = {c.topic.table for c in coverages if c.topic.table and TopicSql.parse(c.topic.sql).where}
        if partly := {table for table in filtered if table not in whole}:
            self.notes.append(
                f"Of {some_of(partly)}, only the rows that pass your topics' filters are mirrored."
            )

    def _usable(self, names: list[str]) -> Iterator[Topic]:
        for name in names:
            try:
                yield self._catalog.topic(name)
            except RefusedError:
                raise
            except StopError as error:
                self.notes.append(f"Left out: {error}")

    def _rest(self, database: str, covered: set[str]) -> list[Proposal]:
        """The `database` mapping for the tables that no topic reads. None if topics read them all."""
        families = {*stored_stables(self._catalog, database), *normal_tables(self._catalog, database)}
        topic = describe_database(self._catalog, database)
        if covered and families <= covered:
            self.notes.append(
                f"Each supertable and normal table of {database!r} has a topic, but one that is made later "
                "will not be mirrored. A mapping with `database`, in place of the topics, would follow it."
            )
            self.notes += filter(None, [virtual_note(self._catalog, _any_mapping(database), topic)])
            return []
        # A query topic can also read a single child table, which only `tables` can leave out.
        excluded = {"stables": covered & families, "tables": covered - families}
        keys = {key: {"exclude": sorted(map(escape, names))} for key, names in excluded.items() if names}
        return [self._propose(topic, database=database, **keys)]

    def _propose(self, topic: Topic, **keys: Any) -> Proposal:
        if "database" in keys or not MAPPING_NAME.fullmatch(topic.name):
            keys["name"] = self._free_name(topic.name)
        if self._history:
            try:
                check_copyable(topic)
                keys["start"] = "history"
            except StopError as error:
                self.notes.append(str(error))
        return Proposal(MappingSettings(**keys), topic)

    def _free_name(self, wanted: str) -> str:
        """A legal name for a mapping, which no topic and no earlier mapping has."""
        base = legal_name(wanted)
        name = next(n for n in chain([base], (f"{base}_{n}" for n in count(2))) if n not in self._taken)
        self._taken.add(name)
        return name


def legal_name(wanted: str) -> str:
    """Makes a legal name for a mapping, with room for a suffix."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", wanted)[:90]


def _any_mapping(database: str) -> MappingSettings:
    return MappingSettings(database=database, name="any")


def _databases(catalog: Catalog, only: Collection[str]) -> list[str]:
    present = {name for (name,) in catalog.system("ins_databases", ["name"])}
    ordinary = sorted(present.difference(_SYSTEM_DATABASES))
    if unknown := sorted(set(only) - present):
        raise StopError(
            f"There is no database {unknown[0]!r}. This user sees: {', '.join(ordinary) or 'none'}."
        )
    return sorted(set(only)) or ordinary

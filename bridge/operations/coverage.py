"""Which supertables and normal tables a mapping mirrors, as the catalog has them now.

A family is what has one record type: a supertable with its child tables, a normal table, or a query topic.
"""

from dataclasses import dataclass
from typing import Self

from bridge.config.mapping import MappingSettings
from bridge.mirror.ports import Topic
from bridge.operations.wording import left_out_as_virtual
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.topic_sql import TopicSql
from bridge.tdengine.topics import virtual_stables

MAX_FAMILIES = 50
"""How many of them a command looks at one by one."""


@dataclass(frozen=True, slots=True)
class Coverage:
    """Enough about a mapping's rows to tell when another mapping surely sends some of them too."""

    mapping: MappingSettings
    topic: Topic
    sources: frozenset[str]
    """The supertables and normal tables that its rows come from."""
    filters: frozenset[object]
    """Whatever narrows those rows. Two filters are only ever compared for being the same."""

    @classmethod
    def of(cls, catalog: Catalog, mapping: MappingSettings, topic: Topic) -> Self:
        filters: list[object] = [TopicSql.parse(topic.sql).where] if topic.table else []
        filters += [] if mapping.tables.allows_all else [mapping.tables]
        if topic.kind != "query":
            sources = family_names(catalog, mapping, topic)
        elif topic.table and (stable := _stable_of(catalog, topic.database, topic.table)):
            sources = [stable]
            filters.append(("child table", topic.table))
        else:
            sources = [topic.table] if topic.table else []
        return cls(mapping, topic, frozenset(sources), frozenset(filter(None, filters)))

    def shared_with(self, other: Self) -> set[str]:
        """Gives the sources of both. If each has a filter that the other lacks, they may share no row."""
        is_nested = self.filters <= other.filters or other.filters <= self.filters
        return set(self.sources & other.sources) if is_nested else set()


def family_names(catalog: Catalog, mapping: MappingSettings, topic: Topic) -> list[str]:
    """Names the families that a mapping mirrors, with the supertables first."""
    if topic.kind == "query":
        return [topic.name]
    if topic.table is not None:
        return list(filter(mapping.stables.allows, [topic.table]))
    tables = sorted(filter(mapping.tables.allows, normal_tables(catalog, topic.database)))
    return list(filter(mapping.stables.allows, [*stored_stables(catalog, topic.database), *tables]))


def stored_stables(catalog: Catalog, database: str) -> list[str]:
    """The supertables that are not virtual."""
    return sorted(set(catalog.stables(database)) - set(virtual_stables(catalog, database)))


def normal_tables(catalog: Catalog, database: str) -> list[str]:
    rows = catalog.system("ins_tables", ["table_name"], db_name=database, type="NORMAL_TABLE")
    return [name for (name,) in rows]


def _stable_of(catalog: Catalog, database: str, table: str) -> str | None:
    rows = catalog.system("ins_tables", ["stable_name"], db_name=database, table_name=table)
    return rows[0][0] if rows else None


def virtual_note(catalog: Catalog, mapping: MappingSettings, topic: Topic) -> str | None:
    """Names the virtual supertables that a user could expect the mapping to mirror."""
    if topic.kind != "database":
        return None
    stables = list(filter(mapping.stables.allows, virtual_stables(catalog, topic.database)))
    return left_out_as_virtual(topic.database, stables) if stables else None

"""Counts the tables and rows that a copy would read now."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic

from bridge.config.mapping import MappingSettings
from bridge.errors import RetryError
from bridge.mirror.holes import Hole
from bridge.mirror.ports import Topic
from bridge.operations.wording import plural
from bridge.repair.clauses import aliased, between
from bridge.repair.cursor import Cursor
from bridge.repair.listing import Listing
from bridge.repair.table_reader import times_of
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.sql import MAX_NAMES, identifier, literal_list
from bridge.tdengine.topic_sql import TopicSql

_COUNTING_S = 10


@dataclass(frozen=True, slots=True)
class Extent:
    tables: int
    rows: int | None
    """None if TDengine could not count them in time."""
    stables: tuple[str, ...]
    """The supertables of those tables, and the normal ones."""

    def __str__(self) -> str:
        tables = f"{self.tables:,} {plural('table', self.tables)}"
        if self.rows is None:
            return f"too many rows to count, in {tables}"
        return f"{self.rows:,} {plural('row', self.rows)}, in {tables}"


def history_note(catalog: Catalog, mapping: MappingSettings, topic: Topic) -> str:
    extent = extent_of(catalog, mapping, topic, Hole("history"))
    return f"The first start copies every stored row: {extent}. With `start: latest` it would copy none."


def extent_of(catalog: Catalog, mapping: MappingSettings, topic: Topic, wanted: Hole) -> Extent:
    groups = list(_groups(catalog, mapping, topic, wanted))
    total, rows, deadline = sum(len(tables) for _, tables in groups), 0, monotonic() + _COUNTING_S
    stables = tuple(sorted({stable or tables[0] for stable, tables in groups}))
    for stable, tables in groups:
        if monotonic() > deadline:
            return Extent(total, None, stables)
        try:
            rows += _count(catalog, topic, stable, tables, wanted)
        except RetryError:
            return Extent(total, None, stables)
    return Extent(total, rows, stables)


def count_tables(catalog: Catalog, mapping: MappingSettings, topic: Topic) -> int:
    """Counts the mapping's tables, those outside a topic's filter too."""
    return sum(len(tables) for _, tables in _groups(catalog, mapping, topic, Hole("history")))


def _groups(
    catalog: Catalog, mapping: MappingSettings, topic: Topic, wanted: Hole
) -> Iterator[tuple[str | None, list[str]]]:
    """Gives tables with their supertable, from the copier's own listing, so that both choose the same."""
    for vgroup in topic.vgroups:
        listing = Listing(mapping, topic, catalog, vgroup, wanted, Cursor.loads(""))
        while (group := listing.peek(MAX_NAMES))[1]:
            yield group
            listing.drop(len(group[1]))


def _count(catalog: Catalog, topic: Topic, stable: str | None, tables: list[str], wanted: Hole) -> int:
    name, parsed = topic.table or stable or tables[0], TopicSql.parse(topic.sql)
    if (description := catalog.describe(topic.database, name)) is None:
        return 0
    where = [f"tbname IN {literal_list(tables)}", *([f"({parsed.where})"] if parsed.where else [])]
    where += between(identifier(description.columns[0].name), *times_of(wanted))
    sql = f"SELECT COUNT(*) FROM {aliased(topic.database, name, parsed)} WHERE {' AND '.join(where)}"
    return sum(count for (count,) in catalog.rows(sql))

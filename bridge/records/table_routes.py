"""Gives each table a family of its own, for a `kafka_topic` with `{table}`. Plans belong to a family."""

from dataclasses import replace

from cachetools import LRUCache

from bridge.blocks.columns import Column, Layout, Type
from bridge.blocks.scan import Scan
from bridge.errors import StopError
from bridge.mirror.ports import Topic
from bridge.records.encode import Table
from bridge.records.families import Family


def name_column(topic: Topic, layout: Layout) -> int:
    """Where a block that does not name its table has the name of each row's."""
    if layout.stored:
        return -1
    name = Column("tbname", Type.VARCHAR)
    if name not in layout.columns or "tbname" in topic.aliases:
        raise StopError(
            f"`kafka_topic` has {{table}}, and the topic {topic.name!r} does not select tbname. "
            "Select it, or remove {table}."
        )
    return layout.columns.index(name)


class TableRoutes:
    """Caches each table's own family. It belongs to one emitter, and so to one thread."""

    def __init__(self, topic: Topic, most: int) -> None:
        self._topic = topic
        self._families: LRUCache[tuple[Family, bytes], Family] = LRUCache(most)

    def routed(self, scan: Scan, tables: list[Table]) -> tuple[Scan, list[Table]]:
        """The same rows, in blocks of one table each."""
        names: list[bytes | None] = [*scan.tables()]
        if scan.rows and not names:
            names = scan.column(name_column(self._topic, scan.layouts[0]))
            tables = [table for block, table in enumerate(tables) for _ in range(scan.row_count(block))]
            scan = scan.split(set(scan.layouts))
        pairs = list(zip(tables, names, strict=bool(names)))
        own = {pair: self._table(*pair) for pair in dict.fromkeys(pairs)}
        return (scan, [own[pair] for pair in pairs]) if pairs else (scan, tables)

    def _table(self, table: Table, name: bytes | None) -> Table:
        if not table.family.mirrored:
            return table
        name = name or b""
        key = table.family, name
        if key not in self._families:
            self._families[key] = replace(table.family, table=name.decode(errors="surrogateescape"))
        return Table(self._families[key], table.cells())

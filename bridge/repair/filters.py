"""Tells which tables a mapping had under an earlier filter."""

from bridge.config.mapping import MappingSettings, Patterns
from bridge.mirror.table_filter import TableFilter
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.topic_sql import TopicSql


def table_filter_of(mapping: MappingSettings) -> TableFilter:
    tables, stables = mapping.tables, mapping.stables
    return TableFilter(tables.include, tables.exclude, stables.include, stables.exclude)


def tables_in(
    chosen: TableFilter, catalog: Catalog, database: str, stable: str | None, tables: list[str]
) -> list[str]:
    """Gives those of a supertable's tables, or of the normal ones, that the filter has with today's tags."""
    definition = TopicSql.parse(chosen.topic_sql)
    if definition.table not in (None, stable):
        return []
    by_table = Patterns.model_construct(include=chosen.tables, exclude=chosen.not_tables)
    by_stable = Patterns.model_construct(include=chosen.stables, exclude=chosen.not_stables)
    tables = [table for table in tables if by_table.allows(table) and by_stable.allows(stable or table)]
    if not (stable and definition.where):
        return tables
    passing = catalog.children(database, stable, tables, definition.where)
    return [table for table in tables if table in passing]

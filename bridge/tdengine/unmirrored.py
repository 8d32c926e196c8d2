"""Tells which tables a mapping leaves out, so that hiding them costs it nothing."""

from collections.abc import Collection

from bridge.config.mapping import MappingSettings
from bridge.mirror.ports import Topic
from bridge.tdengine.catalog import Catalog


def unmirrored(catalog: Catalog, mapping: MappingSettings, topic: Topic, tables: Collection[str]) -> set[str]:
    """Those of the child tables that are now no part of the mapping, whatever their tags.

    A table that was dropped may count as either: TMQ shows none of its rows anyway.
    """
    # A hidden insert also hides the event of the table that it made, and the filters leave out no event.
    by_name = {table for table in tables if not (mapping.meta_topic or mapping.tables.allows(table))}
    rest = [table for table in tables if table not in by_name and table != topic.table]
    if rest and topic.table is not None:
        return by_name | (set(rest) - catalog.children(topic.database, topic.table, rest))
    if not rest or topic.kind != "database" or mapping.meta_topic or mapping.stables.allows_all:
        return by_name

    # TDengine has an index from a supertable to its tables, and none the other way round.
    def children(stables: set[str]) -> set[str]:
        return {table for stable in stables for table in catalog.children(topic.database, stable, rest)}

    stables = set(catalog.stables(topic.database))
    wanted = set(filter(mapping.stables.allows, stables))
    if len(wanted) < len(stables - wanted):
        return by_name | (set(rest) - children(wanted))
    return by_name | children(stables - wanted)

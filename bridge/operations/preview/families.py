"""The supertables and normal tables that a mapping mirrors, as the catalog has them now."""

from bridge.config.mapping import MappingSettings
from bridge.mirror.ports import Topic
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.sql import literal

MAX_FAMILIES = 50
"""How many of them a command looks at one by one."""


def family_names(catalog: Catalog, mapping: MappingSettings, topic: Topic) -> list[str]:
    """Supertables first. A query topic stands for itself."""
    if topic.kind == "query":
        return [topic.name]
    if topic.table is not None:
        return list(filter(mapping.stables.allows, [topic.table]))
    tables = filter(mapping.tables.allows, normal_tables(catalog, topic.database))
    return list(filter(mapping.stables.allows, [*sorted(catalog.stables(topic.database)), *sorted(tables)]))


def normal_tables(catalog: Catalog, database: str) -> list[str]:
    rows = catalog.rows(
        "SELECT `table_name` FROM information_schema.ins_tables "
        f"WHERE `db_name` = {literal(database)} AND `type` = 'NORMAL_TABLE'"
    )
    return [name for (name,) in rows]

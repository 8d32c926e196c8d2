"""Compares a mapping's `columns`, `stables` and `tables` with the catalog, before any row is sent."""

from bridge.columns import misses
from bridge.config.mapping import MappingSettings
from bridge.errors import StopError
from bridge.mirror.ports import Topic
from bridge.records.context import MappingContext
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.sql import literal
from bridge.tdengine.topic_sql import TopicSql

# Each costs three statements. The others are looked at when their first row comes.
_MAX_NORMAL_TABLES = 1000
_MAX_LISTED = 200_000


def survey_columns(context: MappingContext, catalog: Catalog) -> list[str]:
    """Raises for a pattern that has evidently missed its name. Gives the warnings."""
    mapping, topic = context.mapping, context.topic
    has_columns = bool(misses.entries(mapping.columns))
    if topic.kind == "query":
        return _survey_query(context, catalog) if has_columns else []
    if not has_columns and mapping.stables.allows_all and mapping.tables.allows_all:
        return []
    stables = catalog.stables(topic.database)
    normal = _table_names(catalog, topic, "NORMAL_TABLE")
    if not mapping.stables.allows_all:
        context.chooser.survey_families([*stables, *normal])
    _check_tables(mapping, topic, catalog, stables, normal)
    if not has_columns:
        return []
    # A supertable that is not mirrored still has its events sent, so it counts here.
    mirrored = [name for name in normal if mapping.tables.allows(name) and mapping.stables.allows(name)]
    families = [topic.table] if topic.table else [*stables, *sorted(mirrored)[:_MAX_NORMAL_TABLES]]
    warnings = context.chooser.survey(families)
    for name in filter(mapping.stables.allows, families):
        if description := catalog.describe(topic.database, name):
            context.chooser.check(context.chooser.family(name, description))
    return warnings


def _survey_query(context: MappingContext, catalog: Catalog) -> list[str]:
    sources = {item.alias: item.text for item in TopicSql.parse(context.topic.sql).items if item.alias}
    try:
        outputs = catalog.selected_names(context.topic.name)
    except StopError:
        # The catalog cannot list very many columns, and such a topic can still be mirrored.
        return []
    return context.chooser.survey_query(outputs, sources)


def _check_tables(
    mapping: MappingSettings, topic: Topic, catalog: Catalog, stables: list[str], normal: list[str]
) -> None:
    if mapping.tables.allows_all:
        return
    for part, texts in (("include", mapping.tables.include), ("exclude", mapping.tables.exclude)):
        if named := set(texts).intersection(stables):
            raise StopError(
                f"`tables.{part}` has {min(named)!r}, which is a supertable. Move it to `stables.{part}`."
            )
    children = _table_names(catalog, topic, "CHILD_TABLE")
    # In a list that is cut short, a pattern's own tables may be missing.
    if len(children) < _MAX_LISTED:
        misses.refuse_near_tables("tables", mapping.tables, [*children, *normal])


def _table_names(catalog: Catalog, topic: Topic, kind: str) -> list[str]:
    scan = catalog.scan(
        "SELECT `table_name` FROM information_schema.ins_tables "
        f"WHERE `db_name` = {literal(topic.database)} AND `type` = {literal(kind)} LIMIT {_MAX_LISTED}"
    )
    return [(name or b"").decode(errors="replace") for name in scan.column(0)]

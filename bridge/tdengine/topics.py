"""Describes a TMQ topic, or a whole database, from TDengine's catalog."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, Protocol

from bridge.blocks.columns import PRECISIONS, Description
from bridge.errors import RetryError, StopError
from bridge.mirror.ports import Topic
from bridge.tdengine.dialect import Dialect
from bridge.tdengine.errors import NotInCatalogError
from bridge.tdengine.topic_sql import Kind, TopicSql
from bridge.tdengine.zones import zone_problem

LONGEST_NAME = 64
"""In bytes. TDengine creates a topic with a longer name, but its client cannot subscribe to that."""

# A vgroup has up to three vnodes, and a fourth while it moves.
_VNODES = [f"v{number}_{part}" for number in (1, 2, 3, 4) for part in ("dnode", "status")]
_META_OF_DATABASE = re.compile(r" (only|with) meta as database(?= )", re.IGNORECASE)
_LISTED_KINDS: dict[str, Kind] = {"db": "database", "stable": "stable", "column": "query"}


class SystemTables(Protocol):
    """The part of `Catalog` that this module needs."""

    def system(self, table: str, columns: Sequence[str], **equal: str) -> list[tuple[Any, ...]]: ...

    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    def describe(self, database: str, table: str) -> Description | None: ...

    def dialect(self) -> Dialect: ...

    def stables(self, database: str) -> list[str]: ...

    def selected_names(self, topic: str) -> list[str]: ...


@dataclass(frozen=True, slots=True)
class QueryTopic(Topic):
    time_column: str | None = None
    """The primary timestamp of the table that it reads."""
    schema: str = ""
    """Its columns, as the catalog lists them. RELOAD TOPIC can change them and leave the statement alike."""
    zone_problem: str | None = None
    """Why its SQL may give other rows or values in a query than in TMQ, with the remedy."""


def describe_database(catalog: SystemTables, database: str) -> Topic:
    """What a `database` mapping mirrors."""
    # First, because a user without SYSINFO is refused here. The next query would only miss a column.
    cluster = catalog.system("ins_cluster", ["id"])
    settings = catalog.system("ins_databases", ["precision", "wal_retention_period"], name=database)
    if not settings:
        raise StopError(
            f"The database {database!r} does not exist, or the user may not see it. "
            "Create it, or correct `database`: TDengine turns a name without backticks to lower case."
        )
    vgroups = sorted(catalog.system("ins_vgroups", ["vgroup_id", *_VNODES], db_name=database))
    if not (cluster and vgroups):
        raise RetryError(f"TDengine does not list the vgroups of the database {database!r} yet")
    return Topic(
        name=database,
        kind="database",
        cluster=str(cluster[0][0]),
        database=database,
        table=None,
        sql="",
        with_meta=True,
        precision=PRECISIONS.index(settings[0][0]),
        vgroups=tuple(row[0] for row in vgroups),
        wal_retention_s=settings[0][1],
        leaders=_leaders(vgroups),
        leaderless=tuple(row[0] for row in vgroups if "leader" not in row),
    )


def can_subscribe(topic: str) -> bool:
    return len(topic.encode()) <= LONGEST_NAME


def find_topic(catalog: SystemTables, name: str) -> tuple[str, str, TopicSql] | None:
    """Its database, its statement, and what that says."""
    found = catalog.system("ins_topics", ["db_name", "sql"], topic_name=name)
    if not found:
        return None
    database, sql = found[0]
    parsed = TopicSql.parse(sql)
    if parsed.kind is not None:
        return database, sql, parsed
    # A backtick in a name has garbled the statement. Its keywords stay, but seem to be inside quotes.
    if words := _META_OF_DATABASE.search(sql):
        return database, sql, TopicSql.parse(f"CREATE TOPIC garbled {words[0]} garbled")
    # Before 3.4, the catalog has the kind too.
    with suppress(NotInCatalogError):
        for meta, kind in catalog.system("ins_topics", ["meta", "type"], topic_name=name):
            return database, sql, replace(parsed, with_meta=meta == "yes", kind=_LISTED_KINDS[kind])
    raise StopError(
        f"TDengine's catalog does not tell what the topic {name!r} reads. "
        "Create it under a name with no backtick, or mirror it with `database`."
    )


def describe_topic(catalog: SystemTables, name: str) -> Topic:
    found = find_topic(catalog, name)
    if not found:
        raise StopError(
            f"The TMQ topic {name!r} does not exist: it was dropped or never made, or the user may not see "
            "it. Create it with CREATE TOPIC, or correct `tmq_topic`."
        )
    database, sql, parsed = found
    if parsed.only_meta:
        raise StopError(f"The TMQ topic {name!r} is ONLY META and has no rows. Create it WITH META.")
    topic = replace(describe_database(catalog, database), name=name, sql=sql, with_meta=parsed.with_meta)
    if parsed.kind == "database":
        return topic
    topic = replace(topic, table=parsed.table, aliases=parsed.aliases)
    if parsed.kind == "query":
        if not can_subscribe(name):
            raise StopError(
                f"TDengine's client cannot subscribe to the topic {name!r}, whose name is longer than "
                f"{LONGEST_NAME} bytes. Create it again under a shorter name, and correct `tmq_topic`."
            )
        source = catalog.describe(database, parsed.table) if parsed.table else None
        shared: dict[str, Any] = asdict(replace(topic, kind="query"))
        listed = catalog.system("ins_topics", ["schema"], topic_name=name)
        time_column = source.columns[0].name if source else None
        schema, problem = listed[0][0] if listed else "", zone_problem(sql, catalog.rows)
        return QueryTopic(**shared, time_column=time_column, schema=schema, zone_problem=problem)
    # The catalog's copy of the statement garbles a name that holds a backtick, so such a name is checked.
    if (
        parsed.table is None
        or parsed.table_alias is not None
        or ("`" in sql and parsed.table not in catalog.stables(database))
    ):
        raise StopError(
            f"TDengine's catalog does not tell which supertable the topic {name!r} reads. "
            "Mirror it with `database` and `stables`."
        )
    if parsed.table in virtual_stables(catalog, database):
        raise StopError(
            f"The TMQ topic {name!r} reads the virtual supertable {parsed.table!r}, which stores no rows, so "
            "TMQ gives none. Mirror the tables that it refers to, with `database`."
        )
    # The bridge applies a tag filter itself, by SQL.
    if problem := zone_problem(parsed.where or "", catalog.rows):
        raise StopError(f"The filter of the TMQ topic {name!r} cannot be applied: {problem}.")
    return replace(topic, kind="stable")


def virtual_stables(catalog: SystemTables, database: str) -> list[str]:
    found = catalog.system("ins_stables", ["stable_name", "isvirtual"], db_name=database)
    return [name for name, is_virtual in found if is_virtual]


def outdated_star(catalog: SystemTables, topic: Topic) -> str | None:
    """A warning if a query topic's table is gone, or its `*` lacks columns: TDengine resolves both once."""
    if topic.kind != "query" or topic.table is None:
        return None
    if (source := catalog.describe(topic.database, topic.table)) is None:
        return (
            f"The table {topic.table!r} of the TMQ topic {topic.name!r} was dropped. The topic stays empty "
            f"even if a table of that name is made again. Once one is: {_renewal(catalog)}"
        )
    if not any(item.column == "*" for item in TopicSql.parse(topic.sql).items):
        return None
    # On a child table, the star does not stand for the tags.
    tags = source.tags if topic.table in catalog.stables(topic.database) else ()
    selected = set(catalog.selected_names(topic.name))
    if not (added := [column.name for column in (*source.columns, *tags) if column.name not in selected]):
        return None
    return (
        f"The `*` of the TMQ topic {topic.name!r} lacks {', '.join(map(repr, added))}, which {topic.table!r} "
        f"got after the topic was made, so no record has those values. {_renewal(catalog)} "
        "A `database` mapping follows new columns."
    )


def _renewal(catalog: SystemTables) -> str:
    if catalog.dialect().has_reload_topic:
        return "Stop the bridge, and run RELOAD TOPIC with the same query: the positions stay valid."
    return "Stop the bridge, drop the topic and create it again under its name: the positions stay valid."


def _leaders(vgroups: list[tuple[Any, ...]]) -> tuple[int, ...] | None:
    # A leader that has just died is listed beside its successor.
    found = [[row[at] for at in range(1, len(row), 2) if row[at + 1] == "leader"] for row in vgroups]
    return tuple(nodes[0] for nodes in found) if all(len(nodes) == 1 for nodes in found) else None

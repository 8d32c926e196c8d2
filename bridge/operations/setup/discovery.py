"""Finds a server's TMQ topics, and the statements that give one to whatever lacks it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, count

from bridge.errors import StopError
from bridge.mirror.ports import Topic
from bridge.operations.preview.families import normal_tables
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.sql import identifier

_SYSTEM_DATABASES = ("information_schema", "performance_schema", "log", "audit")
_DAY_S = 86400


@dataclass(frozen=True, slots=True)
class Discovery:
    cluster: str
    topics: list[Topic]
    statements: list[str]
    notes: list[str]


def discover(catalog: Catalog, only: Collection[str]) -> Discovery:
    """`only` names databases. Without any, it takes all but TDengine's own."""
    retentions = dict(
        catalog.rows("SELECT `name`, `wal_retention_period` FROM information_schema.ins_databases")
    )
    ordinary = sorted(name for name in retentions if name not in _SYSTEM_DATABASES)
    if unknown := sorted(set(only) - retentions.keys()):
        raise StopError(
            f"There is no database {unknown[0]!r}. This user sees: {', '.join(ordinary) or 'none'}."
        )
    databases = sorted(set(only)) or ordinary
    listed = sorted(catalog.rows("SELECT `topic_name`, `db_name`, `meta` FROM information_schema.ins_topics"))
    # An ONLY META topic has no rows.
    topics = [catalog.topic(name) for name, db, meta in listed if db in databases and meta in ("yes", "no")]
    taken = {name for name, _, _ in listed}
    statements, notes = [], []
    for database in databases:
        own, stables = [topic for topic in topics if topic.database == database], catalog.stables(database)
        if any(topic.kind == "database" for topic in own):
            continue
        missing = list(_missing(database, stables, own, taken))
        if missing and retentions[database] == 0:
            statements.append(f"ALTER DATABASE {identifier(database)} WAL_RETENTION_PERIOD {_DAY_S}")
        statements += missing
        left_out = sorted(set(normal_tables(catalog, database)) - {topic.table for topic in own})
        if left_out and (own or stables):
            notes.append(
                f"No topic has the normal tables of {database!r}, such as {left_out[0]!r}. For them, create "
                "one AS DATABASE, and leave the supertables out of its mapping with `stables.exclude`."
            )
    ((cluster,),) = catalog.rows("SELECT `id` FROM information_schema.ins_cluster")
    return Discovery(str(cluster), topics, statements, notes)


def _missing(database: str, stables: list[str], topics: list[Topic], taken: set[str]) -> Iterator[str]:
    """One topic a supertable, since a database topic withholds the rows of a table whose tag was set."""
    if not (topics or stables):
        yield f"CREATE TOPIC {identifier(free_name(database, taken))} AS DATABASE {identifier(database)}"
    for stable in sorted(set(stables) - {topic.table for topic in topics}):
        name = free_name(f"{database}_{stable}", taken)
        yield f"CREATE TOPIC {identifier(name)} AS STABLE {identifier(database, stable)}"


def free_name(wanted: str, taken: set[str]) -> str:
    """Legal for a mapping, and so for a topic. It is added to `taken`."""
    base = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)[:90]
    name = next(name for name in chain([base], (f"{base}_{n}" for n in count(2))) if name not in taken)
    taken.add(name)
    return name

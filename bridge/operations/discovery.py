"""Finds a server's TMQ topics, and the statements that give one to whatever lacks it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, count

from bridge.mirror.errors import StopError
from bridge.mirror.ports import Topic
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.sql import identifier

_SYSTEM_DATABASES = ("information_schema", "performance_schema", "log", "audit")
_DAY_S = 86400


@dataclass(frozen=True, slots=True)
class Discovery:
    cluster: str
    topics: list[Topic]
    statements: list[str]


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
    statements = []
    for database in databases:
        missing = list(_missing(catalog, database, [t for t in topics if t.database == database], taken))
        if missing and retentions[database] == 0:
            statements.append(f"ALTER DATABASE {identifier(database)} WAL_RETENTION_PERIOD {_DAY_S}")
        statements += missing
    ((cluster,),) = catalog.rows("SELECT `id` FROM information_schema.ins_cluster")
    return Discovery(str(cluster), topics, statements)


def _missing(catalog: Catalog, database: str, topics: list[Topic], taken: set[str]) -> Iterator[str]:
    if not topics:
        # It also covers normal tables, and supertables that come later.
        yield f"CREATE TOPIC {identifier(free_name(database, taken))} AS DATABASE {identifier(database)}"
    elif all(topic.kind != "database" for topic in topics):
        for stable in sorted(set(catalog.stables(database)) - {topic.table for topic in topics}):
            name = free_name(f"{database}_{stable}", taken)
            yield f"CREATE TOPIC {identifier(name)} AS STABLE {identifier(database, stable)}"


def free_name(wanted: str, taken: set[str]) -> str:
    """Legal for a mapping, and so for a topic. It is added to `taken`."""
    base = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)[:90]
    name = next(name for name in chain([base], (f"{base}_{n}" for n in count(2))) if name not in taken)
    taken.add(name)
    return name

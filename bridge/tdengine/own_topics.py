"""The two TMQ topics that the bridge keeps for each database, and shares among all its mappings and sites."""

import hashlib
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass

from bridge.errors import StopError
from bridge.mirror.ports import Topic
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.sql import identifier
from bridge.tdengine.topics import LONGEST_NAME, can_subscribe, find_topic

log = logging.getLogger(__name__)

PREFIX = "tmq_bridge_"


@dataclass(frozen=True, slots=True)
class OwnTopic:
    name: str
    database: str
    only_meta: bool

    @property
    def statement(self) -> str:
        return (
            f"CREATE TOPIC IF NOT EXISTS {identifier(self.name)} {'ONLY' if self.only_meta else 'WITH'} META "
            f"AS DATABASE {identifier(self.database)}"
        )

    def exists(self, catalog: Catalog) -> bool:
        """Raises if someone has given its name to a topic that reads something else."""
        if (found := find_topic(catalog, self.name)) is None:
            return False
        database, _, sql = found
        if (database, sql.kind, sql.with_meta, sql.only_meta) != (
            self.database,
            "database",
            True,
            self.only_meta,
        ):
            raise StopError(
                f"The TMQ topic {self.name!r} is not the one that the bridge needs under that name. "
                f"Drop it, and run: {self.statement}"
            )
        return True

    def create(self, catalog: Catalog) -> None:
        catalog.blocks(self.statement)
        log.info("Created the TMQ topic %s: %s", self.name, self.statement)


def rows_topic(database: str) -> OwnTopic:
    """Every row of the database, with the table changes between them."""
    return OwnTopic(_name("rows", database), database, only_meta=False)


def changes_topic(database: str) -> OwnTopic:
    """The table changes alone, which can be read at the WAL's end while rows are read far behind it."""
    return OwnTopic(_name("changes", database), database, only_meta=True)


def needed_by(topic: Topic) -> list[OwnTopic]:
    return needed_for(topic.database, is_query=topic.kind == "query")


def needed_for(database: str, is_query: bool) -> list[OwnTopic]:
    """The own topics of a mapping. A query topic's rows exist nowhere else, so it needs none for them."""
    return [changes_topic(database)] if is_query else [rows_topic(database), changes_topic(database)]


def missing_topics(catalog: Catalog, topics: Iterable[Topic]) -> list[OwnTopic]:
    """The bridge's own topics that these need and the server lacks, each once."""
    needed = dict.fromkeys(own for topic in topics for own in needed_by(topic))
    return [own for own in needed if not own.exists(catalog)]


def names_of(topics: Iterable[OwnTopic]) -> str:
    return " and ".join(own.name for own in topics)


def _name(part: str, database: str) -> str:
    """A topic's name, with a hash of the database's wherever that has to be altered or shortened."""
    name = PREFIX + part + "_" + re.sub(r"[^a-z0-9_]", "_", database)
    if name == f"{PREFIX}{part}_{database}" and can_subscribe(name):
        return name
    suffix = "_" + hashlib.sha256(database.encode()).hexdigest()[:8]
    return name[: LONGEST_NAME - len(suffix)] + suffix

"""Foresees whether `run` will have its own TMQ topics for a mapping. It creates nothing."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from bridge.config.mapping import MappingSettings
from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError
from bridge.mirror.ports import Topic
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.own_topics import OwnTopic, needed_by, rows_topic

UNPROTECTED = "It is unprotected: TMQ can leave rows out when tables are created or tags are set."


@dataclass(frozen=True, slots=True)
class Protection:
    state: Literal["protected", "at first run", "unprotected", "cannot run"]
    """Only a `database` mapping cannot run: it has no topic of the user's to fall back on."""
    text: str

    @property
    def is_lacking(self) -> bool:
        return self.state in ("unprotected", "cannot run")


def foresee(
    catalog: Catalog,
    settings: TDengineSettings,
    mapping: MappingSettings,
    topic: Topic,
    also_wanted: Collection[OwnTopic] = (),
) -> Protection:
    """`also_wanted` are the missing topics of other mappings, which compete for the server's limit."""
    missing = missing_topics(catalog, [topic])
    if not missing:
        return Protection("protected", f"It is protected, through {names_of(needed_by(topic))}.")
    if settings.create_topics:
        obstacle = lack_of_room(catalog, len({*missing, *also_wanted}))
    else:
        obstacle = "`tdengine.create_topics` is off."
    if obstacle is None:
        text = f"It will be protected from its first run, which creates {names_of(missing)} in TDengine."
        return Protection("at first run", text)
    remedy = f"{obstacle} Run in TDengine: {' '.join(f'{own.statement};' for own in missing)}"
    if mapping.database is not None and rows_topic(topic.database) in missing:
        return Protection("cannot run", f"It has no TMQ topic to read {topic.database!r} through. {remedy}")
    return Protection("unprotected", f"{UNPROTECTED} {remedy}")


def missing_topics(catalog: Catalog, topics: Iterable[Topic]) -> list[OwnTopic]:
    """The bridge's own topics that these need and the server lacks, each once."""
    needed = dict.fromkeys(own for topic in topics for own in needed_by(topic))
    return [own for own in needed if not own.exists(catalog)]


def lack_of_room(catalog: Catalog, wanted: int) -> str | None:
    """Why the server would refuse this many more topics. None if it would not, or does not tell its limit."""
    limit = _topic_limit(catalog)
    if limit is None or (present := len(catalog.system("ins_topics", ["topic_name"]))) + wanted <= limit:
        return None
    return (
        f"TDengine allows {limit} topics and has {present}, and the bridge needs {wanted} more. "
        "Drop topics that are not in use, or raise the server's tmqMaxTopicNum."
    )


def names_of(topics: Iterable[OwnTopic]) -> str:
    return " and ".join(own.name for own in topics)


def _topic_limit(catalog: Catalog) -> int | None:
    # Not every user may see the server's settings.
    with suppress(BridgeError):
        for name, value, *_ in catalog.rows("SHOW VARIABLES"):
            if name == "tmqMaxTopicNum":
                return int(value)
    return None

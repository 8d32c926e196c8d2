"""Decides which mappings may create their TMQ topics, on a server that allows only so many.

The room goes to the mappings in the order of the configuration, each getting all its topics or none. A topic
that is created meanwhile takes one from the room and one from a mapping's need, so the outcome stays the
same. Replicas and commands therefore agree on it without a lock.
"""

from collections.abc import Sequence
from contextlib import suppress

from bridge.config.mapping import MappingSettings
from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.errors import MORE_TOPICS
from bridge.tdengine.own_topics import OwnTopic, names_of, needed_for
from bridge.tdengine.topics import find_topic


def creation_obstacle(
    catalog: Catalog,
    settings: TDengineSettings,
    missing: Sequence[OwnTopic],
    ahead: Sequence[MappingSettings],
) -> str | None:
    """Why a mapping may not create its missing topics, once the mappings `ahead` have had their turn."""
    if not settings.create_topics:
        return "`tdengine.create_topics` is off."
    return lack_of_room(catalog, missing, ahead)


def lack_of_room(
    catalog: Catalog, wanted: Sequence[OwnTopic], ahead: Sequence[MappingSettings] = ()
) -> str | None:
    """Why the server would refuse these topics. None if it would not, or does not tell its limit."""
    limit = _topic_limit(catalog)
    if limit is None:
        return None
    present = {name for (name,) in catalog.system("ins_topics", ["topic_name"])}
    if len(present) + 2 * len(ahead) + len(wanted) <= limit:
        return None
    taken = present
    for mapping in ahead:
        with_it = taken | {own.name for own in _needs(catalog, mapping)}
        if len(with_it) <= limit:
            taken = with_it
    lacking = {own.name for own in wanted} - taken
    if not lacking or len(taken) + len(lacking) <= limit:
        return None
    return (
        f"TDengine allows {limit} topics. {len(taken)} exist or go to earlier mappings, "
        f"and it needs {len(lacking)} more. {MORE_TOPICS}"
    )


def lack_advice(missing: Sequence[OwnTopic], cause: str) -> str:
    """Says why a mapping cannot run, with the statements that create its topics."""
    statements = " ".join(f"{own.statement};" for own in missing)
    return (
        f"It cannot read {missing[0].database!r} without {names_of(missing)}. {cause} "
        f"Run in TDengine: {statements}"
    )


def _needs(catalog: Catalog, mapping: MappingSettings) -> list[OwnTopic]:
    """The own topics of a mapping, or none if what it mirrors does not exist."""
    if mapping.database is not None:
        exists = catalog.system("ins_databases", ["name"], name=mapping.database)
        return needed_for(mapping.database, is_query=False) if exists else []
    if (found := find_topic(catalog, mapping.source)) is None:
        return []
    database, _, sql = found
    return needed_for(database, is_query=sql.kind == "query")


def _topic_limit(catalog: Catalog) -> int | None:
    # Not every user may see the server's settings.
    with suppress(BridgeError):
        for name, value, *_ in catalog.rows("SHOW VARIABLES"):
            if name == "tmqMaxTopicNum":
                return int(value)
    return None

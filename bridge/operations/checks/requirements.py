"""What to ask each service's administrator for. The field names are those of `check --requirements`."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Literal

from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import BridgeError
from bridge.kafka.creation import journal_request
from bridge.kafka.topics import STATE_TOPIC_CONFIG
from bridge.mirror.ports import Topic
from bridge.operations.coverage import family_names
from bridge.records.names import kafka_topic, topic_template
from bridge.tdengine import grants
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_catalog
from bridge.tdengine.dialect import OLDEST, Dialect
from bridge.tdengine.own_topics import needed_by
from bridge.tdengine.sql import identifier
from bridge.tdengine.topics import describe_database

REDIS_COMMANDS = (
    *("del", "eval", "exec", "expire", "get", "hdel", "hget", "hgetall", "hset", "multi"),
    *("sadd", "select", "set", "smembers", "srem"),
)

_WRITE = ("Describe", "DescribeConfigs", "Write")
_PLAIN = {"cleanup.policy": "delete"}


@dataclass(frozen=True, slots=True)
class KafkaTopic:
    name: str
    holds: Literal[
        "checkpoints", "schemas", "tables", "rows", "dead letters", "events", "heartbeats", "audit journal"
    ]
    partitions: int | None
    """None leaves it to Kafka's owners, as for `replication_factor`."""
    replication_factor: int | None
    config: dict[str, str]

    @property
    def is_state(self) -> bool:
        return self.holds in ("checkpoints", "schemas", "tables")

    @property
    def is_read_back(self) -> bool:
        return self.is_state or self.holds == "audit journal"


@dataclass(frozen=True, slots=True)
class Acl:
    resource: Literal["topic", "group", "transactional_id"]
    name: str
    pattern: Literal["literal", "prefixed"]
    operations: tuple[str, ...]


@dataclass(slots=True)
class Requirements:
    topics: list[KafkaTopic] = field(default_factory=list)
    acls: list[Acl] = field(default_factory=list)
    redis_commands: tuple[str, ...] = REDIS_COMMANDS
    redis_keys: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tdengine_statements: list[str] = field(default_factory=list)
    """The statements that create the bridge's own TMQ topics. They do no harm where those exist."""
    tdengine_grants: list[str] = field(default_factory=list)


def requirements(settings: Settings, offline: bool) -> Requirements:
    """Lists what a site needs. Only TDengine is asked, for databases and supertables, and it may be down."""
    needs = Requirements(state_topics(settings), redis_keys=_redis_keys(settings.name))
    if settings.redis.mode == "cluster":
        needs.redis_commands += ("asking", "cluster|slots", "command")
    if settings.redis.sentinel and settings.redis.sentinel.user:
        needs.notes.append("The user of the Sentinels needs +sentinel|masters.")
    prefixes: list[str] = []
    with closing(open_catalog(settings.tdengine)) as catalog:
        dialect = _dialect(None if offline else catalog, settings, needs.notes)
        for mapping in settings.mappings:
            names: list[str] | None = None
            topic = _assumed(mapping)
            try:
                if not offline:
                    topic = _describe(catalog, mapping)
                    names = row_topics(settings, mapping, topic, family_names(catalog, mapping, topic))
                    prefixes += _growing(settings, mapping, topic, needs.notes)
            except BridgeError as error:
                needs.notes.append(str(error))
            if names is None:
                names = _guessed(settings, mapping, prefixes, needs.notes)
            needs.topics += mapping_topics(settings, mapping, names)
            needs.topics += audit_topics(settings, mapping, topic)
            _add_tdengine(needs, settings, mapping, topic, dialect)
    needs.topics = list({topic.name: topic for topic in reversed(needs.topics)}.values())[::-1]
    needs.acls = list(_acls(settings, needs.topics, list(dict.fromkeys(prefixes))))
    needs.notes.append("`tmq-bridge verify` also needs Read on the topics of rows, events and dead letters.")
    for lines in (needs.notes, needs.tdengine_statements, needs.tdengine_grants):
        lines[:] = dict.fromkeys(lines)
    return needs


def _dialect(catalog: Catalog | None, settings: Settings, notes: list[str]) -> Dialect:
    if catalog is not None:
        # The mappings meet the same error, and note it.
        with suppress(BridgeError):
            return catalog.dialect()
    if settings.tdengine.user != "root":
        notes.append("The grants are those of TDengine 3.3. For 3.4's, repeat this with TDengine in reach.")
    return Dialect.of(OLDEST)


def _describe(catalog: Catalog, mapping: MappingSettings) -> Topic:
    return describe_database(catalog, mapping.database) if mapping.database else catalog.topic(mapping.source)


def _assumed(mapping: MappingSettings) -> Topic:
    """What the configuration alone tells. Only a `database` mapping tells its database."""
    kind: Literal["database", "stable"] = "database" if mapping.database else "stable"
    return Topic(mapping.source, kind, "", mapping.database or "", None, "", False, 0, (), 0)


def _add_tdengine(
    needs: Requirements, settings: Settings, mapping: MappingSettings, topic: Topic, dialect: Dialect
) -> None:
    own = needed_by(topic) if topic.database else []
    needs.tdengine_statements += [each.statement for each in own]
    if not topic.database:
        needs.notes.append(
            f"{mapping.name}: only TDengine knows its database, so the statements and grants for that are "
            "left out. Repeat this with TDengine in reach, and without --offline."
        )
    # The superuser has every right, and TDengine refuses to change them.
    if settings.tdengine.user == "root":
        return
    user = settings.tdengine.user
    needs.tdengine_grants.append(f"ALTER USER {identifier(user)} SYSINFO 1")
    if topic.database:
        needs.tdengine_grants += grants.to_read(dialect, user, topic.database)
    elif dialect.grants_name_their_object:
        return
    for name in filter(None, [mapping.tmq_topic, *(each.name for each in own)]):
        needs.tdengine_grants.append(grants.to_subscribe(dialect, user, topic.database, name))


def state_topics(settings: Settings) -> list[KafkaTopic]:
    replicas = settings.kafka.replication_factor
    topics = [KafkaTopic(settings.checkpoint_topic, "checkpoints", 1, replicas, STATE_TOPIC_CONFIG)]
    has_json = any(mapping.has_schema and mapping.format != "avro" for mapping in settings.mappings)
    if settings.schema_registry is None or has_json:
        topics.append(KafkaTopic(settings.schemas_topic, "schemas", 1, replicas, STATE_TOPIC_CONFIG))
    return topics


def row_topics(settings: Settings, mapping: MappingSettings, topic: Topic, families: list[str]) -> list[str]:
    """Names the topics of rows. Those of single tables are too many to list, so a prefix stands for them."""
    if mapping.has_table_topics:
        return []
    if "{stable}" not in topic_template(mapping, topic):
        families = [""]
    return list(dict.fromkeys(kafka_topic(settings.name, mapping, topic, family) for family in families))


def mapping_topics(settings: Settings, mapping: MappingSettings, rows: list[str]) -> list[KafkaTopic]:
    wanted = mapping.topic
    replicas = wanted.replication_factor or settings.kafka.replication_factor
    topics = [KafkaTopic(name, "rows", wanted.partitions, replicas, _PLAIN | wanted.config) for name in rows]
    if mapping.changelog:
        state_replicas = settings.kafka.replication_factor
        topics.append(
            KafkaTopic(settings.tables_topic(mapping), "tables", 1, state_replicas, STATE_TOPIC_CONFIG)
        )
    if mapping.writes_dead_letters:
        topics.append(KafkaTopic(settings.dead_letter_topic(mapping), "dead letters", 1, replicas, _PLAIN))
    if mapping.meta_topic:
        topics.append(KafkaTopic(mapping.meta_topic, "events", 1, replicas, _PLAIN))
    if mapping.heartbeat_topic:
        topics.append(KafkaTopic(mapping.heartbeat_topic, "heartbeats", 1, replicas, _PLAIN))
    return topics


def audit_topics(settings: Settings, mapping: MappingSettings, topic: Topic) -> list[KafkaTopic]:
    """Gives the topics that only the audit needs, with its journal first."""
    if mapping.audit.mode == "off":
        return []
    name, replicas = settings.journal_topic(mapping), settings.kafka.replication_factor
    # Vgroups can share a partition, so any number will do where theirs is not known.
    partitions = len(topic.vgroups) or None
    topics = [KafkaTopic(name, "audit journal", partitions, replicas, journal_request(name, 1, None).best)]
    # Surplus records are reported there, unless there is a topic for events. A query topic has none.
    if not (mapping.meta_topic or mapping.writes_dead_letters or topic.kind == "query"):
        topics.append(KafkaTopic(settings.dead_letter_topic(mapping), "dead letters", 1, replicas, _PLAIN))
    return topics


def operations_on(topic: KafkaTopic) -> tuple[str, ...]:
    """Gives the operations that the bridge needs on a topic that exists."""
    return ("Read", *_WRITE) if topic.is_read_back else _WRITE


def _growing(settings: Settings, mapping: MappingSettings, topic: Topic, notes: list[str]) -> list[str]:
    """The prefix of the topics that later supertables or tables will get."""
    template = topic_template(mapping, topic)
    start = re.split(r"\{table\}|\{stable\}" if topic.kind == "database" else r"\{table\}", template)[0]
    if start == template:
        return []
    what = "table" if mapping.has_table_topics else "new supertable or normal table"
    notes.append(f"{mapping.name}: each {what} will need a topic of its own.")
    return [_filled(settings, mapping, start, topic)] if start else []


def _guessed(
    settings: Settings, mapping: MappingSettings, prefixes: list[str], notes: list[str]
) -> list[str]:
    """Names the topics of rows without TDengine. Adds a prefix for the names that it cannot know."""
    template = mapping.kafka_topic or "{topic}.{stable}"
    start = re.split(r"\{s?table\}" if mapping.database else r"\{s?table\}|\{database\}", template)[0]
    if start == template:
        return [_filled(settings, mapping, template)]
    notes.append(
        f"{mapping.name}: only TDengine knows its Kafka topics' names, so this list may lack some. "
        "Repeat this with TDengine in reach, and without --offline."
    )
    if start:
        prefixes.append(_filled(settings, mapping, start))
    return [] if mapping.kafka_topic or mapping.database else [_filled(settings, mapping, "{topic}")]


def _filled(settings: Settings, mapping: MappingSettings, template: str, topic: Topic | None = None) -> str:
    topic = topic or _assumed(mapping)
    return kafka_topic(settings.name, mapping.model_copy(update={"kafka_topic": template}), topic, "")


def _acls(settings: Settings, topics: list[KafkaTopic], prefixes: list[str]) -> Iterator[Acl]:
    create = ("Create",) if settings.kafka.create_topics else ()
    for topic in topics:
        if topic.is_read_back or not topic.name.startswith(tuple(prefixes)):
            yield Acl("topic", topic.name, "literal", operations_on(topic) + create)
    for prefix in prefixes:
        yield Acl("topic", prefix, "prefixed", _WRITE + create)
    yield Acl("group", settings.kafka_group, "literal", ("Describe",))
    yield Acl("transactional_id", f"{settings.transactional_id_prefix}.", "prefixed", ("Describe", "Write"))


def _redis_keys(name: str) -> list[str]:
    return [
        f"tmq-bridge:offset:*:{name}.*",
        f"tmq-bridge:checkpoint:*:{name}.*",
        f"tmq-bridge:members:{name}",
        f"tmq-bridge:status:{name}:*",
    ]

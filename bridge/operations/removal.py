"""Finds and removes what a mapping has left in TDengine, Redis and Kafka. Its records and schemas stay."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from bridge.config.base import ConfigError
from bridge.config.journals import ANY_NAME, rows_pattern
from bridge.config.mapping import MAPPING_NAME, MappingSettings
from bridge.errors import StopError
from bridge.mirror.commands import forget
from bridge.offsets.replicas import ReplicaStatuses
from bridge.offsets.store import RedisOffsets
from bridge.operations.positions.stored import read_kafka
from bridge.service.wiring import Services, Wiring
from bridge.status.live import Live
from bridge.tdengine.own_topics import changes_topic, rows_topic
from bridge.tdengine.sql import identifier


@dataclass(frozen=True, slots=True)
class Remnant:
    service: str
    description: str
    remove: Callable[[], object]


class MappingRemoval:
    """Finds the remnants of a mapping, which need not be in the configuration any more.

    Removing `remnants` in their order is safe to interrupt and repeat. Kafka's checkpoints go last, since
    they tell the database's name, and since a position that only Redis has would stop a new mapping.
    """

    def __init__(self, services: Services, name: str) -> None:
        if not MAPPING_NAME.fullmatch(name):
            raise ConfigError(f"{name!r} is no mapping's name. `tmq-bridge offsets show` lists them.")
        self._services, self._settings, self._name = services, services.settings, name
        self._others = [mapping for mapping in self._settings.mappings if mapping.name != name]
        configured = next((m for m in self._settings.mappings if m.name == name), None)
        self._wiring = Wiring(services, configured or MappingSettings(name=name, database=name))
        self._catalog = self._wiring.catalog
        self._checkpoints = read_kafka(services.checkpoints, settled=True).get(name, {})
        self._database_of: dict[str, str] = dict(
            self._catalog.system("ins_topics", ["topic_name", "db_name"])
        )
        self._databases = {stored.checkpoint.identity.database for stored in self._checkpoints.values()}
        self._databases.update(filter(None, [self._database(configured)] if configured else []))
        self.check_idle()
        self.remnants = [*self._groups(), *self._own_topics(), *self._in_redis(), *self._in_kafka()]

    def close(self) -> None:
        self._wiring.close()

    def check_idle(self) -> None:
        live = Live(ReplicaStatuses(self._services.redis, self._settings.name).read())
        if owners := [report["owner"] for report in live.mappings(self._name)]:
            raise StopError(
                f"{owners[0]} still runs {self._name}. Take the mapping out of the configuration, or stop "
                "the bridge, and repeat. A bridge that was killed counts as running for a few seconds."
            )

    def _database(self, mapping: MappingSettings) -> str | None:
        return mapping.database or self._database_of.get(mapping.source)

    def _is_its_group(self, group: str) -> bool:
        """The first release's, this deployment's, or a command's. Other deployments may share the name."""
        base, shared = self._wiring.group, self._wiring.shared_group()
        return group == base or f"{group}.".startswith((f"{shared}.", f"{base}.inspect."))

    def _groups(self) -> Iterator[Remnant]:
        for topic in sorted(self._database_of):
            for group, has_member in sorted(self._catalog.groups(topic).items()):
                if not self._is_its_group(group):
                    continue
                if has_member:
                    raise StopError(
                        f"The TMQ group {group} still has a consumer. Stop its bridge, wait for "
                        "`tdengine.session_timeout_s`, and repeat."
                    )
                drop = partial(self._catalog.drop_group, topic, group, force=False)
                yield Remnant("TDengine", f"the consumer group {group} on {topic}", drop)

    def _own_topics(self) -> Iterator[Remnant]:
        """Finds the bridge's TMQ topics that nobody else reads. They keep a database from being dropped."""
        if not self._settings.tdengine.create_topics:
            return
        for database in sorted(self._databases.difference(map(self._database, self._others))):
            own = [t.name for t in (rows_topic(database), changes_topic(database)) if t.exists(self._catalog)]
            # Another site keeps its shared group even while it is stopped.
            if all(self._is_its_group(group) for topic in own for group in self._catalog.groups(topic)):
                for topic in own:
                    drop = partial(self._catalog.blocks, f"DROP TOPIC IF EXISTS {identifier(topic)}")
                    yield Remnant("TDengine", f"the bridge's own TMQ topic {topic}", drop)

    def _in_redis(self) -> Iterator[Remnant]:
        # A key holds the name of the mapping's source, and the bridge's Redis user may not scan for keys.
        for source in sorted({self._wiring.mapping.source, *self._databases, *self._database_of}):
            offsets = RedisOffsets(self._services.redis, source, self._wiring.group)
            if (saved := offsets.load()).checkpoints or saved.offsets:
                yield Remnant("Redis", "the hashes {} and {}".format(*offsets.keys), offsets.clear)

    def _in_kafka(self) -> Iterator[Remnant]:
        wiring, cluster = self._wiring, self._services.cluster
        journal = self._settings.journal_topic(wiring.mapping)
        if cluster.topic(journal) and not self._has_other_use(journal):
            yield Remnant(
                "Kafka", f"the audit's journal, the topic {journal}", partial(cluster.delete, journal)
            )
        # The first checkpoint that is removed takes the ids of the topics of rows with it.
        wiring.topics.deletions.forget(wiring.topics.deletions.recorded())
        for vgroup, stored in sorted(self._checkpoints.items()):
            description = f"the checkpoint of vgroup {vgroup}, at offset {stored.checkpoint.offset}"
            yield Remnant("Kafka", description, partial(forget, wiring.log, wiring.offsets, vgroup))

    def _has_other_use(self, topic: str) -> bool:
        """The configuration checks the name of a journal only while its mapping is there and audited."""
        settings = self._settings
        uses = {settings.checkpoint_topic, settings.schemas_topic, *map(settings.journal_topic, self._others)}
        for mapping in settings.mappings:
            uses.update(filter(None, [mapping.meta_topic, mapping.heartbeat_topic]))
            uses.add(settings.dead_letter_topic(mapping))
        patterns = (rows_pattern(settings.name, mapping, ANY_NAME) for mapping in settings.mappings)
        return topic in uses or any(re.fullmatch(pattern, topic) for pattern in patterns)

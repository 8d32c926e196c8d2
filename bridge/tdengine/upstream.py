"""One mapping's TMQ topics and consumer groups."""

import logging
import math
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from bridge.config.mapping import MappingSettings
from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError, RefusedError, ResubscribeError, StopError
from bridge.mirror.ports import FirstGroup, Protected, Route, Source, Topic, Unprotected
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_source
from bridge.tdengine.cuts import misleading_names
from bridge.tdengine.first_group import begin_first_group
from bridge.tdengine.own_topics import OwnTopic, changes_topic, needed_by, rows_topic
from bridge.tdengine.source_wrapper import SourceWrapper
from bridge.tdengine.topics import describe_database, outdated_star

log = logging.getLogger(__name__)

# `msg.enable.batchmeta` must stay off. A batch has no bound on its size, and on an ONLY META topic the vnode
# forgets the changes that it has gathered when its scan runs out of time.
_ENTRY_BY_ENTRY = {"min.poll.rows": "1"}
# No replica waits for a private group's vgroups, so a busy process need not lose them.
_PRIVATE = {"max.poll.interval.ms": "300000"}
# Only a new subscription shows whether a refused one would now be allowed, and that interrupts the reading.
_REFUSAL_LIFE_S = 600


class TmqUpstream:
    """An `Upstream`. `route` and `topic` may be called from any thread, and the rest from one.

    `shared_group` gives the name of the group that the mapping's replicas share. It may have to ask Kafka.
    """

    def __init__(
        self,
        settings: TDengineSettings,
        mapping: MappingSettings,
        catalog: Catalog,
        shared_group: Callable[[], str],
    ) -> None:
        self._settings = settings
        self._mapping = mapping
        self._catalog = catalog
        self._shared_group = shared_group
        self._refusal = ""
        self._version = ""
        self._has_renewed_group = False
        self._refused_until = -math.inf

    def topic(self) -> Topic:
        if self._mapping.database is not None:
            return describe_database(self._catalog, self._mapping.database)
        return self._catalog.topic(self._mapping.source)

    def route(self, topic: Topic) -> Route:
        needed = needed_by(topic)
        if time.monotonic() < self._refused_until:
            names = " and ".join(own.name for own in needed)
            return self._unprotected(topic, [], f"The bridge may not read {names}. {self._refusal}")
        missing = [own for own in needed if not own.exists(self._catalog)]
        if missing and not self._settings.create_topics:
            return self._unprotected(topic, missing, "`tdengine.create_topics` is off.")
        for at, own in enumerate(missing):
            try:
                own.create(self._catalog)
            except RefusedError as error:
                return self._unprotected(topic, missing[at:], f"The bridge cannot create a topic. {error}")
        rows = topic.name if topic.kind == "query" else rows_topic(topic.database).name
        return Protected(rows, changes_topic(topic.database).name)

    def join(self, topic: Topic, route: Route) -> Source:
        dialect = self._catalog.dialect()
        if dialect.version != self._version and dialect.needs_warning:
            log.warning("%s: %s", self._mapping.name, dialect.summary)
        self._version = dialect.version
        if warning := outdated_star(self._catalog, topic):
            log.warning("%s: %s", self._mapping.name, warning)
        if isinstance(route, Unprotected):
            if not route.allows_jumps:
                self._renew_group(topic, route.rows)
            return self.subscribe(topic, route.rows, self._shared_group(), topic.kind == "query")
        with self._noting_refusal():
            return self.subscribe(topic, route.changes, self._shared_group())

    def drop_group(self, topic: Topic, route: Route) -> None:
        name = route.changes if isinstance(route, Protected) else route.rows
        self._catalog.drop_group(name, self._shared_group(), force=True)

    def open_private(self, topic: Topic, route: Protected, entry_by_entry: bool) -> Source:
        prefix, is_query = f"{self._shared_group()}.", topic.kind == "query"
        self._drop_abandoned(route.rows, prefix)
        group = prefix + uuid.uuid4().hex[:8]
        tuning = _PRIVATE | (_ENTRY_BY_ENTRY if entry_by_entry else {})
        with self._noting_refusal():
            source = open_source(self._settings, route.rows, group, is_query, tuning, misleading_names(topic))
        return _PrivateSource(source, lambda: self._catalog.drop_group(route.rows, group, force=True))

    def begin_first_group(self, topic: Topic, route: Protected) -> Callable[[], FirstGroup | None]:
        return begin_first_group(self._catalog, topic, lambda: self.open_private(topic, route, False))

    def add_wal_entry(self, topic: Topic) -> None:
        """To each vgroup. A subscription is the one entry that changes nothing in the user's database."""
        if isinstance(route := self.route(topic), Protected):
            self.open_private(topic, route, entry_by_entry=False).close()

    def subscribe(self, topic: Topic, name: str, group: str, query: bool = False) -> Source:
        """To the TMQ topic `name` on the database of `topic`."""
        # A group that had no member when one of its vgroups was split never takes one again.
        if self._catalog.group_vgroups(name, group) - set(topic.vgroups):
            log.warning("Dropping the consumer group %s on %s: one of its vgroups is gone", group, name)
            self._catalog.drop_group(name, group, force=True)
        return open_source(self._settings, name, group, query, {}, misleading_names(topic))

    def _unprotected(self, topic: Topic, missing: list[OwnTopic], cause: str) -> Unprotected:
        remedy = " Run in TDengine: " + " ".join(f"{own.statement};" for own in missing) if missing else ""
        rows = topic.name
        if self._mapping.database is not None:
            if rows_topic(topic.database) in missing:
                raise StopError(f"It has no TMQ topic to read {topic.database!r} through. {cause}{remedy}")
            rows = rows_topic(topic.database).name
        risk = "It is unprotected: TMQ can leave rows out when tables are created or tags are set."
        allows_jumps = not (topic.kind == "stable" and self._catalog.dialect().may_miss_skipped_tables)
        return Unprotected(rows, f"{risk} {cause}{remedy}", allows_jumps)

    def _renew_group(self, topic: Topic, name: str) -> None:
        """The position may have jumped while nobody was reading. A new group knows every table.

        A member may be this process's dead predecessor. But only the first join drops a group with members,
        or replicas would go on dropping each other's.
        """
        group = self._shared_group()
        has_member = self._catalog.groups(name).get(group)
        if has_member is not None and not (has_member and self._has_renewed_group):
            with closing(self.subscribe(topic, name, group)) as source:
                # The bridge never commits. The reader will refuse a group that another program uses.
                if not source.committed(list(topic.vgroups)):
                    self._catalog.drop_group(name, group, force=True)
        self._has_renewed_group = True

    @contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            self._refusal, self._refused_until = str(error), time.monotonic() + _REFUSAL_LIFE_S
            raise ResubscribeError(str(error)) from None

    def _drop_abandoned(self, name: str, prefix: str) -> None:
        """The private groups of processes that were killed. A topic can have only 100 groups."""
        for group, has_member in self._catalog.groups(name).items():
            if group.startswith(prefix) and not has_member:
                with suppress(BridgeError):
                    self._catalog.drop_group(name, group, force=False)


class _PrivateSource(SourceWrapper):
    """A `Source` that drops its consumer group when it is closed."""

    def __init__(self, source: Source, drop_group: Callable[[], None]) -> None:
        super().__init__(source)
        self._drop_group = drop_group

    def close(self) -> None:
        # The drop comes first: leaving a group that still exists waits for the server's next rebalance.
        # If it fails, the next private group's opening drops this one as abandoned.
        with suppress(BridgeError):
            self._drop_group()
        self._source.close()

"""One mapping's TMQ topics and consumer groups."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from bridge.config.mapping import MappingSettings
from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError, NoOwnTopicsError, RefusedError
from bridge.mirror.ports import FirstGroup, Route, Source, Topic
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_source
from bridge.tdengine.cuts import misleading_names
from bridge.tdengine.first_group import begin_first_group
from bridge.tdengine.grants import refusal_advice
from bridge.tdengine.own_topics import changes_topic, missing_topics, rows_topic
from bridge.tdengine.source_wrapper import SourceWrapper
from bridge.tdengine.topic_room import creation_obstacle, lack_advice
from bridge.tdengine.topics import describe_database, outdated_star

log = logging.getLogger(__name__)

# `msg.enable.batchmeta` must stay off. A batch has no bound on its size, and on an ONLY META topic the vnode
# forgets the changes that it has gathered when its scan runs out of time.
_ENTRY_BY_ENTRY = {"min.poll.rows": "1"}
# No replica waits for a private group's vgroups, so a busy process need not lose them.
_PRIVATE = {"max.poll.interval.ms": "300000"}


class TmqUpstream:
    """An `Upstream`. `route` and `topic` may be called from any thread, and the rest from one.

    `shared_group` gives the name of the group that the mapping's replicas share. It may have to ask Kafka.
    `ahead` gives the mappings that get their topics first, if the server has no room for all.
    """

    def __init__(
        self,
        settings: TDengineSettings,
        mapping: MappingSettings,
        catalog: Catalog,
        shared_group: Callable[[], str],
        ahead: Callable[[], Sequence[MappingSettings]] = tuple,
    ) -> None:
        self._settings = settings
        self._mapping = mapping
        self._catalog = catalog
        self._shared_group = shared_group
        self._ahead = ahead
        self._version = ""

    def topic(self) -> Topic:
        if self._mapping.database is not None:
            return describe_database(self._catalog, self._mapping.database)
        return self._catalog.topic(self._mapping.source)

    def route(self, topic: Topic) -> Route:
        missing = missing_topics(self._catalog, [topic])
        if missing and (cause := creation_obstacle(self._catalog, self._settings, missing, self._ahead())):
            raise NoOwnTopicsError(lack_advice(missing, cause))
        for at, own in enumerate(missing):
            try:
                own.create(self._catalog)
            except RefusedError as error:
                raise NoOwnTopicsError(lack_advice(missing[at:], str(error))) from None
        rows = topic.name if topic.kind == "query" else rows_topic(topic.database).name
        return Route(rows, changes_topic(topic.database).name)

    def join(self, topic: Topic, route: Route) -> Source:
        dialect = self._catalog.dialect()
        if dialect.version != self._version and dialect.needs_warning:
            log.warning("%s: %s", self._mapping.name, dialect.summary)
        self._version = dialect.version
        if warning := outdated_star(self._catalog, topic):
            log.warning("%s: %s", self._mapping.name, warning)
        group = self._shared_group()
        # A group that had no member when one of its vgroups was split never takes one again.
        if self._catalog.group_vgroups(route.changes, group) - set(topic.vgroups):
            log.warning(
                "Dropping the consumer group %s on %s: one of its vgroups is gone", group, route.changes
            )
            self.drop_group(topic, route)
        with self._advising_grant(topic, route.changes):
            return open_source(self._settings, route.changes, group)

    def drop_group(self, topic: Topic, route: Route) -> None:
        self._catalog.drop_group(route.changes, self._shared_group(), force=True)

    def open_private(self, topic: Topic, route: Route, entry_by_entry: bool) -> Source:
        prefix, is_query = f"{self._shared_group()}.", topic.kind == "query"
        self._drop_abandoned(route.rows, prefix)
        group = prefix + uuid.uuid4().hex[:8]
        tuning = _PRIVATE | (_ENTRY_BY_ENTRY if entry_by_entry else {})
        with self._advising_grant(topic, route.rows):
            source = open_source(self._settings, route.rows, group, is_query, tuning, misleading_names(topic))
        return _PrivateSource(source, lambda: self._catalog.drop_group(route.rows, group, force=True))

    def begin_first_group(self, topic: Topic, route: Route) -> Callable[[], FirstGroup | None]:
        return begin_first_group(self._catalog, topic, lambda: self.open_private(topic, route, False))

    def add_wal_entry(self, topic: Topic) -> None:
        """To each vgroup. A subscription is the one entry that changes nothing in the user's database."""
        self.open_private(topic, self.route(topic), entry_by_entry=False).close()

    @contextmanager
    def _advising_grant(self, topic: Topic, name: str) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            dialect, user = self._catalog.dialect(), self._settings.user
            raise NoOwnTopicsError(refusal_advice(dialect, user, topic.database, {name: error})) from None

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

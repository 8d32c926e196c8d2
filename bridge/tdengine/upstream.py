"""One mapping's TMQ topics and consumer groups."""

import logging
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from bridge.config.mapping import MappingSettings
from bridge.config.tdengine import TDengineSettings
from bridge.errors import BridgeError, NoOwnTopicsError, RefusedError
from bridge.mirror.ports import Route, Source, Topic
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_source
from bridge.tdengine.cuts import misleading_names
from bridge.tdengine.grants import refusal_advice
from bridge.tdengine.own_topics import changes_topic, missing_topics, rows_topic
from bridge.tdengine.source_wrapper import SourceWrapper
from bridge.tdengine.tmq import KnownChanges
from bridge.tdengine.topic_room import creation_obstacle, lack_advice
from bridge.tdengine.topics import describe_database, outdated_star
from bridge.tdengine.unmirrored import unmirrored

log = logging.getLogger(__name__)

_ENTRY_BY_ENTRY = {"min.poll.rows": "1"}
# No replica waits for a private group's vgroups, so a busy process need not lose them.
_PRIVATE = {"max.poll.interval.ms": "300000"}
# A topic can have 100 groups, of all mappings and replicas together.
_CROWDED_GROUPS = 70


class TmqUpstream:
    """An `Upstream`. Any thread may call it, but only one may call `join`.

    `shared_group` gives the name of the group that the mapping's replicas share. It may have to ask Kafka.
    `ahead` gives the mappings that get their topics first, if the server has no room for all.
    With `topic_catalog`, `topic` has a connection of its own, and never waits behind a long statement.
    """

    def __init__(
        self,
        settings: TDengineSettings,
        mapping: MappingSettings,
        catalog: Catalog,
        shared_group: Callable[[], str],
        ahead: Callable[[], Sequence[MappingSettings]] = tuple,
        topic_catalog: Catalog | None = None,
    ) -> None:
        self._settings = settings
        self._mapping = mapping
        self._catalog = catalog
        self._topic_catalog = topic_catalog or catalog
        self._shared_group = shared_group
        self._ahead = ahead
        self._version = ""
        self._known = KnownChanges()

    def topic(self) -> Topic:
        if self._mapping.database is not None:
            return describe_database(self._topic_catalog, self._mapping.database)
        return self._topic_catalog.topic(self._mapping.source)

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
        # The server may have been restored since the last subscription, with other entries at those offsets.
        self._known = KnownChanges()
        group = self._shared_group()
        # A group that had no member when one of its vgroups was split never takes one again.
        if self._catalog.group_vgroups(route.changes, group) - set(topic.vgroups):
            log.warning(
                "Dropping the consumer group %s on %s: one of its vgroups is gone", group, route.changes
            )
            self.drop_group(topic, route)
        with self._advising_grant(topic, route.changes):
            return open_source(self._settings, route.changes, group, known=self._known)

    def drop_group(self, topic: Topic, route: Route) -> None:
        self._catalog.drop_group(route.changes, self._shared_group(), force=True)

    def open_private(self, topic: Topic, route: Route, entry_by_entry: bool) -> "_PrivateSource":
        self.drop_abandoned(topic, route, down_to=_CROWDED_GROUPS)
        group, is_query = f"{self._shared_group()}.{uuid.uuid4().hex[:8]}", topic.kind == "query"
        tuning = _PRIVATE | (_ENTRY_BY_ENTRY if entry_by_entry else {})
        with self._advising_grant(topic, route.rows):
            source = open_source(
                self._settings, route.rows, group, is_query, tuning, misleading_names(topic), self._known
            )
        return _PrivateSource(source, lambda: self._catalog.drop_group(route.rows, group, force=True))

    def drop_abandoned(self, topic: Topic, route: Route, down_to: int = 0) -> None:
        """Drops the mapping's private groups that have no member, until the topic has `down_to` groups."""
        groups, prefix = self._catalog.groups(route.rows), f"{self._shared_group()}."
        abandoned = [
            name for name, has_member in groups.items() if name.startswith(prefix) and not has_member
        ]
        for group in abandoned[: max(len(groups) - down_to, 0)]:
            with suppress(BridgeError):
                self._catalog.drop_group(route.rows, group, force=False)

    def add_wal_entry(self, topic: Topic) -> None:
        """Adds one to each vgroup. A subscription is the one that changes nothing in the user's database."""
        with closing(self.open_private(topic, self.route(topic), entry_by_entry=False)) as source:
            source.drop_group()

    def unmirrored(self, topic: Topic, tables: Collection[str]) -> set[str]:
        return unmirrored(self._catalog, self._mapping, topic, tables)

    @contextmanager
    def _advising_grant(self, topic: Topic, name: str) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            dialect, user = self._catalog.dialect(), self._settings.user
            raise NoOwnTopicsError(refusal_advice(dialect, user, topic.database, {name: error})) from None


class _PrivateSource(SourceWrapper):
    """A `PrivateSource`."""

    def __init__(self, source: Source, drop_group: Callable[[], None]) -> None:
        super().__init__(source)
        self._drop_group = drop_group

    def drop_group(self) -> None:
        # If this fails, the group is later dropped as abandoned.
        with suppress(BridgeError):
            self._drop_group()

"""Lets a command look at a database's WAL, without disturbing a running bridge or leaving anything behind."""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from bridge.config.mapping import MappingSettings
from bridge.config.settings import Settings
from bridge.errors import BridgeError, RefusedError, RetryError
from bridge.mirror.ports import Source, Topic, WalRange
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_source
from bridge.tdengine.own_topics import needed_by
from bridge.tdengine.topics import can_subscribe

_DROP_TRIES = 15
_DROP_PAUSE_S = 0.2


@dataclass(frozen=True, slots=True)
class WalRanges:
    ranges: dict[int, WalRange]
    read_after: float
    """A Unix time at which no vgroup had passed its `end`."""


class WalInspector:
    """Looks at the WAL through a new consumer group each time, and drops that group afterwards.

    A group that stayed would keep the addresses of vgroups that have since moved, hide every table whose tag
    is set later, and, on a supertable topic, make the server list that supertable's tables at each create.
    """

    def __init__(self, settings: Settings, mapping: MappingSettings, catalog: Catalog, topic: Topic) -> None:
        self._tdengine = settings.tdengine
        self._user_topic = mapping.tmq_topic
        self._catalog = catalog
        self._topic = topic
        self._prefix = f"{settings.tmq_group(mapping)}.inspect."

    def read(self) -> WalRanges | None:
        """Reads through the bridge's own topics if it can, since a group on those costs the server least.

        None if the mapping has no TMQ topic at all, as a `database` mapping before its first run.
        """
        names = [own.name for own in needed_by(self._topic) if own.exists(self._catalog)]
        names += [self._user_topic] if self._user_topic and can_subscribe(self._user_topic) else []
        for name in names[:-1]:
            with suppress(RefusedError):
                return self.read_through(name)
        return self.read_through(names[-1]) if names else None

    def read_through(self, tmq_topic: str) -> WalRanges:
        with self.subscribe(tmq_topic) as (_, wal):
            return wal

    @contextmanager
    def subscribe(self, tmq_topic: str, tuning: Mapping[str, str] = {}) -> Iterator[tuple[Source, WalRanges]]:
        """A consumer that has every vgroup, at the WAL's beginning."""
        self._drop_abandoned(tmq_topic)
        group = self._prefix + uuid.uuid4().hex[:8]
        with closing(open_source(self._tdengine, tmq_topic, group, tuning=tuning)) as source:
            try:
                now = time.time()
                ranges = {vgroup: wal for vgroup, wal in (source.assignment() or {}).items() if wal}
                if ranges.keys() != set(self._topic.vgroups):
                    raise RetryError(
                        f"TMQ does not tell the WAL of every vgroup of {self._topic.database!r}: a vnode is "
                        "down or moving. Try again."
                    )
                yield source, WalRanges(ranges, now)
            finally:
                # The drop comes before the close, which would otherwise wait for the server's next rebalance.
                self._drop(tmq_topic, group)

    def _drop(self, tmq_topic: str, group: str) -> None:
        """A group that cannot be dropped now is dropped by the next command, as abandoned."""
        with suppress(BridgeError):
            # The server refuses while another change to the topic's groups is under way.
            for _ in range(_DROP_TRIES):
                with suppress(RetryError):
                    self._catalog.drop_group(tmq_topic, group, force=True)
                    return
                # This ends the tries if the server is down, when each would last a whole time-out.
                self._catalog.probe()
                time.sleep(_DROP_PAUSE_S)

    def _drop_abandoned(self, tmq_topic: str) -> None:
        """The groups of commands that were killed. A topic can have only 100 groups."""
        for group, has_member in self._catalog.groups(tmq_topic).items():
            if group.startswith(self._prefix) and not has_member:
                with suppress(BridgeError):
                    self._catalog.drop_group(tmq_topic, group, force=False)

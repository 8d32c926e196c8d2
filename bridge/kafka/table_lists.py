"""Keeps a changelog's lists of tables in a compacted topic, under the keys `<vgroup>/<table>`."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from bridge.kafka.state_topic import StateTopic
from bridge.mirror.ports import Batch
from bridge.output.table_lists import Listed

# Compaction removes a tombstone after a day. A view that was older than that could miss a deletion.
_VIEW_LIFE_S = 3600


class TableListsTopic:
    """`TableLists` that read the topic once for all vgroups, and after that only what is new."""

    def __init__(self, topic: StateTopic) -> None:
        self._topic = topic
        self._lock = threading.Lock()
        self._lists: dict[int, dict[str, Listed]] = defaultdict(dict)
        self._position = 0
        self._topic_id = ""
        self._expires = 0.0

    def read(self, vgroup: int) -> dict[str, Listed]:
        self._topic.ensure()
        with self._current() as lists:
            return dict(lists[vgroup])

    def vgroups(self) -> dict[int, Listed]:
        """Gives each vgroup whose list is not empty, with one of its entries. It creates no topic."""
        if not self._topic.exists():
            return {}
        with self._current() as lists:
            return {vgroup: next(iter(tables.values())) for vgroup, tables in lists.items() if tables}

    @contextmanager
    def _current(self) -> Iterator[dict[int, dict[str, Listed]]]:
        """Reads on, once the open transactions have ended."""
        end = self._topic.settled_end()
        with self._lock:
            if time.monotonic() > self._expires or self._topic.id != self._topic_id:
                self._lists, self._position = defaultdict(dict), 0
                self._topic_id, self._expires = self._topic.id, time.monotonic() + _VIEW_LIFE_S
            for _, key, value in self._topic.scan(self._position, end):
                vgroup, _, table = key.decode(errors="replace").partition("/")
                if not vgroup.isdecimal():
                    continue
                if value is None:
                    self._lists[int(vgroup)].pop(table, None)
                else:
                    self._lists[int(vgroup)][table] = Listed.loads(value, self._topic.name)
            self._position = max(self._position, end)
            yield self._lists

    def batch(self, vgroup: int, changes: Mapping[str, Listed | None]) -> Batch:
        dumps = cache(Listed.dumps)
        records = [
            (self._topic.name, f"{vgroup}/{table}".encode(), dumps(listed) if listed else b"", 0)
            for table, listed in changes.items()
        ]
        return Batch(records, [], is_state=True)

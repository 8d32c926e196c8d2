"""Limits how many Kafka topics a mapping creates for its tables. A plant can have a million tables."""

import re
import threading
import time
from collections.abc import Iterable

from bridge.config.journals import ANY_NAME, rows_pattern
from bridge.config.mapping import MappingSettings
from bridge.errors import StopError
from bridge.kafka.cluster import Cluster

FEWER_TOPICS = (
    "Raise `max_table_topics`, mirror fewer tables with `tables.include`, or let them share a topic with "
    '`kafka_topic: "{topic}"`.'
)

_LIST_LIFE_S = 10


def fitting_topics(site: str, mapping: MappingSettings, names: Iterable[str]) -> set[str]:
    """Picks the Kafka topics that count towards the mapping's `max_table_topics`."""
    return set(filter(re.compile(rows_pattern(site, mapping, ANY_NAME)).fullmatch, names))


class TableTopicCap:
    """Counts the topics in Kafka that fit the template, so that a restart does not begin the count anew.

    A mapping's worker threads share it. Replicas learn of each other's topics up to ten seconds late, so
    together they can pass the cap by what they create in that time.
    """

    def __init__(self, cluster: Cluster, site: str, mapping: MappingSettings) -> None:
        self._cluster = cluster
        self._site = site
        self._mapping = mapping
        self._template = mapping.kafka_topic or "{topic}.{stable}"
        self._most = mapping.max_table_topics
        self._listed: set[str] = set()
        self._admitted: set[str] = set()
        """Kafka may not list these yet."""
        self._expires = 0.0
        self._lock = threading.Lock()

    def admit(self, topic: str) -> None:
        """Raises if this topic would be one too many. One that exists is always admitted."""
        if "{table}" not in self._template and "{stable}" not in self._template:
            return
        with self._lock:
            if topic in self._listed or topic in self._admitted:
                return
            if time.monotonic() > self._expires:
                self._listed = fitting_topics(self._site, self._mapping, self._cluster.topic_names())
                self._admitted -= self._listed
                self._expires = time.monotonic() + _LIST_LIFE_S
            if topic in self._listed:
                return
            if (count := len(self._listed) + len(self._admitted)) >= self._most:
                self._expires = 0
                raise StopError(
                    f"The Kafka topic {topic} is not created, because {count:,} topics fit {self._template} "
                    f"already. {FEWER_TOPICS}"
                )
            self._admitted.add(topic)

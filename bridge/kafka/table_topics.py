"""Limits how many Kafka topics a template with `{table}` creates. A plant can have a million tables."""

import re
import threading
import time

from bridge.config.journals import ANY_NAME, rows_pattern
from bridge.config.mapping import MappingSettings
from bridge.errors import StopError
from bridge.kafka.cluster import Cluster

_LIST_LIFE_S = 10


class TableTopicCap:
    """Counts the topics in Kafka that fit the template, so that a restart does not begin the count anew.

    A mapping's worker threads share it. Replicas learn of each other's topics up to ten seconds late, so
    together they can pass the cap by what they create in that time.
    """

    def __init__(self, cluster: Cluster, site: str, mapping: MappingSettings) -> None:
        self._cluster = cluster
        self._template = mapping.kafka_topic
        self._fits = re.compile(rows_pattern(site, mapping, ANY_NAME)).fullmatch
        self._most = mapping.max_table_topics
        self._listed: set[str] = set()
        self._admitted: set[str] = set()
        """Kafka may not list these yet."""
        self._expires = 0.0
        self._lock = threading.Lock()

    def admit(self, topic: str) -> None:
        """Raises if this topic would be one too many. One that exists is always admitted."""
        with self._lock:
            if topic in self._listed or topic in self._admitted:
                return
            if time.monotonic() > self._expires:
                self._listed = set(filter(self._fits, self._cluster.topic_names()))
                self._admitted -= self._listed
                self._expires = time.monotonic() + _LIST_LIFE_S
            if topic in self._listed:
                return
            if (count := len(self._listed) + len(self._admitted)) >= self._most:
                self._expires = 0
                raise StopError(
                    f"The Kafka topic {topic} is not created, because {count:,} topics fit {self._template} "
                    "already. Raise `max_table_topics`, or mirror fewer tables with `tables.include`."
                )
            self._admitted.add(topic)

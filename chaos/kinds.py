"""The kinds of mapping that a trial can mirror its meters through."""

from enum import StrEnum
from typing import Any


class Kind(StrEnum):
    DATABASE = "database"
    DATABASE_TOPIC = "database-topic"
    STABLE_TOPIC = "stable-topic"
    QUERY_TOPIC = "query-topic"
    DATABASE_META = "database-meta"
    DATABASE_TOPIC_META = "database-topic-meta"
    STABLE_TOPIC_META = "stable-topic-meta"

    @property
    def whole_database(self) -> bool:
        """Otherwise it mirrors only the supertable `meters`."""
        return self.startswith("database")

    @property
    def has_topic(self) -> bool:
        return self not in (Kind.DATABASE, Kind.DATABASE_META)

    @property
    def has_events(self) -> bool:
        return self.endswith("-meta")

    def source(self, database: str) -> str:
        """The name of its TMQ topic, or of the database if it has none."""
        return f"{database}_{self.name.lower()}" if self.has_topic else database

    def statements(self, database: str) -> list[str]:
        if self is Kind.QUERY_TOPIC:
            what = f"SELECT tbname, * FROM {database}.meters"
        else:
            what = f"DATABASE {database}" if self.whole_database else f"STABLE {database}.meters"
        meta = " WITH META" if self.has_events else ""
        return [f"CREATE TOPIC {self.source(database)}{meta} AS {what}"] if self.has_topic else []

    def mapping(self, database: str, name: str) -> dict[str, Any]:
        """Each supertable's rows go to the Kafka topic `<name>.<supertable>`."""
        return {
            "name": name,
            "tmq_topic" if self.has_topic else "database": self.source(database),
            "kafka_topic": f"{name}.{{stable}}" if self.whole_database else f"{name}.meters",
            "start": "earliest",
            **({"meta_topic": f"{name}-events"} if self.has_events else {}),
        }


MAIN_KINDS = [kind for kind in Kind if not kind.has_events]

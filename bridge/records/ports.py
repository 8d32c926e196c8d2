"""What conversion needs from TDengine's catalog, Kafka's topics and a store of schemas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from bridge.records.columns import Column, Description
from bridge.records.scan import Scan

Schema = dict[str, Any]


class TableCatalog(Protocol):
    def describe(self, database: str, table: str) -> Description | None: ...

    def columns_by_id(self, database: str, table: str) -> dict[int, Column]: ...

    def stables(self, database: str) -> list[str]: ...

    def stables_of(self, database: str, tables: list[str]) -> dict[str, str | None]:
        """None for a normal table. A table that does not exist is left out."""

    def tags(self, database: str, stable: str, tags: Sequence[str], tables: list[str]) -> list[Scan] | None:
        """Rows of a name and these tags, of more tables perhaps. None if the supertable or a tag is gone."""

    def stored(
        self, database: str, table: str, columns: Sequence[str], tables: list[str], times: list[int]
    ) -> Scan | None:
        """These tables' rows at these times: `columns`, the timestamp first, and the table's name.

        None if the supertable or normal table, or one of the columns, is gone.
        """


@dataclass(frozen=True, slots=True)
class Limits:
    """What a Kafka topic accepts."""

    max_bytes: int = 1_000_000
    max_age_ms: int = 2**62
    max_lead_ms: int = 2**62


class Destinations(Protocol):
    """Each call makes sure that the topic exists and keeps what is written to it."""

    def for_rows(self, topic: str) -> Limits: ...

    def for_notes(self, topic: str) -> Limits:
        """For dead letters and events."""


@dataclass(frozen=True, slots=True)
class Version:
    schema: Schema
    frame: bytes
    """What stands in front of each value."""


class SchemaStore(Protocol):
    def history(self, topic: str, record: str) -> list[Version]:
        """What has been published for this record name, oldest first."""

    def publish(self, topic: str, record: str, schema: Schema) -> Version: ...

"""What is compared: a mapping's families of rows, their columns, and a range of time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

UNITS = ("ms", "us", "ns")


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    label: str
    """After the mapping's `rename`, and numbered if a query topic repeats the name."""
    type: str
    """Such as `VARCHAR` or `DECIMAL(10,2)`."""
    sql: str
    """Selects its exact value."""
    maybe_readded: bool = False
    """An earlier column may have had this name, and left its values in Kafka."""


@dataclass(frozen=True, slots=True, eq=False)
class Family:
    """A supertable, a normal table or a query topic."""

    name: str
    stable: str | None
    """The supertable whose deletes and drops reach these rows."""
    table: str
    """The supertable or table that its rows come from."""
    kafka_topic: str
    """The topic as the report names it, with any `{table}` left in."""
    topic_of: Callable[[str], str]
    """The Kafka topic of one of its tables."""
    record: str
    source: str
    """What follows FROM."""
    condition: str
    time_sql: str
    time: Column
    key: Column | None
    columns: tuple[Column, ...]
    tags: tuple[Column, ...]
    may_rename_columns: bool

    @property
    def row(self) -> tuple[Column, ...]:
        """What is compared of each row, in order: timestamp, any composite key, columns and tags."""
        return self.time, *filter(None, [self.key]), *self.columns, *self.tags


@dataclass(frozen=True, slots=True)
class Span:
    """Timestamps in the database's precision, `end` not included."""

    start: int = -(2**63)
    end: int = 2**63


@dataclass(slots=True)
class Scope:
    kind: Literal["query", "stable", "database"]
    database: str
    precision: int
    wal_retention_s: int
    keep_s: int
    vgroups: frozenset[int]
    families: list[Family] = field(default_factory=list)
    family_of: dict[str, Family] = field(default_factory=dict)
    """By table, for a database topic."""
    topics: dict[str, list[Family]] = field(default_factory=dict)
    """The Kafka topics of rows, each with the families that go there."""
    unchecked: list[str] = field(default_factory=list)
    """What no row is judged on."""
    virtual: list[str] = field(default_factory=list)
    """The virtual supertables and normal tables, which store no rows."""
    excluded_stables: list[str] = field(default_factory=list)
    """What the mapping's `stables` leaves out."""
    excluded_tables: set[str] = field(default_factory=set)
    """What the mapping's `tables` leaves out."""

    def ticks(self, unix_ms: float) -> int:
        return int(unix_ms) * int(1000**self.precision)

"""The stored position of one vgroup, and its format."""

import json
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from bridge.errors import StopError
from bridge.mirror.holes import Hole, Holes
from bridge.mirror.table_filter import TableFilter

FORMAT = 3
"""The one that this release writes. It reads the earlier ones too."""

ALL_TABLES = "*"

State = Literal["running", "paused", "stopped"]


def _fields_of(value: Any) -> dict[str, Any]:
    # `asdict` makes a deep copy, which every commit would pay for.
    return {name: getattr(value, name) for name in value.__slots__}


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_fields_of)


@dataclass(frozen=True, slots=True)
class Identity:
    """The systems in which an offset has its meaning."""

    tdengine_cluster: str
    database: str
    kafka_cluster: str


@dataclass(frozen=True, slots=True)
class JournalPlace:
    """Where a vgroup's journal is. A topic that is made again has a new id."""

    topic: str
    topic_id: str
    partition: int


@dataclass(frozen=True, slots=True)
class Checkpoint:
    identity: Identity
    offset: int
    """The next WAL version to read. No row before it will be read again, apart from those after `cut`."""
    founders: tuple[int, ...]
    """The vgroups at the mapping's first start. `start` applies to these; later ones are read whole."""
    sequence: int = 0
    """Grows with every commit, rewinds included."""
    state: State = "running"
    reason: str | None = None
    written_after: float | None = None
    """A Unix time at which the WAL had not passed `offset`, so no unread entry is older."""
    command: str | None = None
    """Names the last operator command, so that one whose outcome was unknown is not applied twice."""
    cut: str | None = None
    """For a query topic: the mark of the last block taken, if the entry before `offset` may have more."""
    holes: Holes = ()
    """Kafka has every row before `offset` that lies in none of these."""
    table_filter: TableFilter | None = None
    """The tables that were mirrored. None for a query topic, and until a worker of format 3 has committed."""
    journal: JournalPlace | None = None
    """The journal that the holes' offsets point into. It stays on record while the audit is off."""

    def next(self, **changes: Any) -> Self:
        return replace(self, sequence=self.sequence + 1, **changes)

    def dumps(self) -> bytes:
        return _ENCODER.encode({"format": FORMAT, **_fields_of(self)}).encode()

    @classmethod
    def loads(cls, data: bytes, where: str) -> Self:
        try:
            fields = json.loads(data)
            version = fields.pop("format")
            if version > FORMAT:
                raise StopError(
                    f"The checkpoint in {where} has format {version}, and this release reads up to {FORMAT}. "
                    "Run the release that wrote it, or a later one."
                )
            fields["identity"] = Identity(**fields["identity"])
            fields["founders"] = tuple(fields["founders"])
            holes = fields.pop("holes") if version == FORMAT else _take_holes_of_format_2(fields)
            fields["holes"] = tuple(map(_hole, holes))
            fields["table_filter"] = _filter(fields.get("table_filter"))
            if fields.get("journal") is not None:
                fields["journal"] = JournalPlace(**fields["journal"])
            checkpoint = cls(**fields)
            if not (isinstance(checkpoint.offset, int) and isinstance(checkpoint.sequence, int)):
                raise TypeError("not a number")
        except (ValueError, TypeError, KeyError, AttributeError):
            raise StopError(
                f"The checkpoint in {where} cannot be read: something else wrote there. "
                "Remove that entry, and keep other writers away from it."
            ) from None
        return checkpoint


@dataclass(frozen=True, slots=True)
class Committed:
    """A committed checkpoint, and its offset in the checkpoint topic."""

    checkpoint: Checkpoint
    location: int


def _hole(fields: dict[str, Any]) -> Hole:
    fields |= {name: tuple(fields.get(name, ())) for name in ("tables", "stables")}
    fields["tags"] = tuple((name, value) for name, value in fields.get("tags", ()))
    fields |= {name: _filter(fields.get(name)) for name in ("within", "outside")}
    return Hole(**fields)


def _filter(fields: dict[str, Any] | None) -> TableFilter | None:
    if fields is None:
        return None
    topic_sql = fields.pop("topic_sql")
    return TableFilter(**{name: tuple(patterns) for name, patterns in fields.items()}, topic_sql=topic_sql)


def _take_holes_of_format_2(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Turns `backfill` and `incomplete` into holes. Format 1 is format 2 with fewer fields."""
    copy, incomplete, sequence = fields.pop("backfill"), fields.pop("incomplete", []), fields["sequence"]
    holes, repairs = [], []
    if copy:
        repairs = copy.pop("repairs", [])
        # `verify --repair` asked for a copy of the table ".", and listed its rows in the cursor.
        kind = {"cause": "verify", "tables": []} if copy["tables"] == ["."] else {"cause": "backfill"}
        holes.append(copy | kind | {"sequence": sequence})
    # A copy closes only the holes that are older than itself.
    for tables, opened in (repairs, 0), ([table for table in incomplete if table not in repairs], sequence):
        if tables and incomplete:
            holes.append(
                {"cause": "tags", "tables": [] if ALL_TABLES in tables else tables, "sequence": opened}
            )
    return holes

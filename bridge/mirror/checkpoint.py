"""The stored position of one vgroup, and its format."""

import json
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from bridge.errors import StopError

FORMAT = 2
"""The highest that this release reads."""

MAX_INCOMPLETE = 200
"""The most tables that a checkpoint names. Each commit writes them all."""
ALL_TABLES = "*"
NO_TABLE = (".",)
"""As a copy's `tables`. No name has a dot."""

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
class Backfill:
    """A request to copy one vgroup's stored rows, and how far it has come."""

    from_time: int | None = None
    """The first timestamp to copy, in the database's precision."""
    to_time: int | None = None
    """The first timestamp to leave out."""
    tables: tuple[str, ...] = ()
    """Names or patterns of tables or supertables. Empty for every table."""
    rows_per_s: float | None = None
    cursor: str = ""
    """Where the SQL copier's next chunk starts, in its own terms. Empty at first."""
    rows: int = 0
    share: float = 0
    """An estimate of how much is done, from 0 to 1."""
    repairs: tuple[str, ...] = ()
    """The checkpoint's `incomplete` tables that will be whole once this copy has ended."""
    tags: tuple[tuple[str, str], ...] = ()
    """Names and values. A table must have each name, with one of its values. Empty for any table."""

    @property
    def names_rows(self) -> bool:
        """It is a repair by `verify`, whose cursor lists single rows."""
        return self.tables == NO_TABLE and bool(self.cursor)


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
    backfill: Backfill | None = None
    command: str | None = None
    """Names the last operator command, so that one whose outcome was unknown is not applied twice."""
    cut: str | None = None
    """For a query topic: the mark of the last block taken, if the entry before `offset` may have more."""
    incomplete: tuple[str, ...] = ()
    """The tables of which rows before `offset` may be missing in Kafka, or `*` if they are too many."""

    def next(self, **changes: Any) -> Self:
        return replace(self, sequence=self.sequence + 1, **changes)

    def dumps(self) -> bytes:
        """Format 1 where that can hold it, so that a release that reads only that can take over."""
        fields = {"format": FORMAT, **_fields_of(self)}
        fields["backfill"] = backfill = self.backfill and _fields_of(self.backfill)
        has_tags = bool(backfill and backfill["tags"])
        if backfill and not has_tags:
            del backfill["tags"]
        if not (self.incomplete or has_tags):
            fields["format"] = 1
            del fields["incomplete"]
            if backfill:
                del backfill["repairs"]
        return _ENCODER.encode(fields).encode()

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
            fields["incomplete"] = tuple(fields.get("incomplete", ()))
            if backfill := fields["backfill"]:
                lists = {key: tuple(backfill.get(key, ())) for key in ("tables", "repairs")}
                lists["tags"] = tuple((name, value) for name, value in backfill.get("tags", ()))
                fields["backfill"] = Backfill(**backfill | lists)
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

"""How far a copy has come. It is stored in checkpoints, so every release must read the earlier formats."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from bridge.errors import StopError

FORMAT = 1
UNREADABLE = (
    "The progress of the history copy cannot be read. "
    "Run `tmq-bridge backfill MAPPING --cancel`, and start the copy again."
)


@dataclass(frozen=True, slots=True)
class Rest:
    """The rows of a table that are still to be copied."""

    first: int
    """Its first copied timestamp, for the estimate of progress."""
    next: int
    last: int
    """Its newest timestamp when its copy began. Later rows are in the stream, and would never end."""
    key: int | str | None = None
    """At `next`, the rows up to this composite key are done. A VARCHAR key is in hex."""

    @property
    def share(self) -> float:
        return (self.last + 1 - self.next) / (self.last + 1 - self.first)


@dataclass(frozen=True, slots=True)
class Cursor:
    """Tables are copied by name: the normal ones, then each supertable's. Those up to this one are done."""

    stable: str | None = None
    table: str = ""
    rest: Rest | None = None

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str) -> Self:
        if not text:
            return cls()
        try:
            fields = json.loads(text)
            if (version := fields["format"]) > FORMAT:
                raise StopError(
                    f"The progress of the history copy has format {version}, and this release reads up to "
                    f"{FORMAT}. Run the release that began it, or `tmq-bridge backfill MAPPING --cancel`."
                )
            cursor = cls(fields["stable"], fields["table"], fields["rest"] and Rest(**fields["rest"]))
            cursor._check()
        except (ValueError, TypeError, KeyError):
            raise StopError(UNREADABLE) from None
        return cursor

    def _check(self) -> None:
        """The numbers and the key go into SQL unquoted."""
        if not (isinstance(self.stable, str | None) and isinstance(self.table, str)):
            raise TypeError
        if (rest := self.rest) is None:
            return
        if not isinstance(rest, Rest) or {type(rest.first), type(rest.next), type(rest.last)} != {int}:
            raise TypeError
        if not rest.first <= rest.next <= rest.last:
            raise ValueError
        if rest.key is not None and type(rest.key) is not int:
            bytes.fromhex(str(rest.key))

"""What a changelog needs from the store that lists the tables which its consumers may have."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Literal, Protocol, Self

from bridge.errors import StopError
from bridge.mirror.ports import Batch

_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Listed:
    """All that it takes to send a table's delete once TDengine no longer knows the table, or its database."""

    family: str
    """Its supertable, or its own name for a normal table."""
    cluster: str
    database: str
    topic_kind: Literal["query", "stable", "database"]
    precision: int
    hour: int
    """About when it was created, in hours of Unix time. It is coarse, so that many tables share it."""

    def dumps(self) -> bytes:
        return json.dumps({"format": _FORMAT, **asdict(self)}, separators=(",", ":")).encode()

    @classmethod
    @lru_cache(maxsize=16_384)
    def loads(cls, data: bytes, topic: str) -> Self:
        try:
            fields = json.loads(data)
            if (version := fields.pop("format")) > _FORMAT:
                raise StopError(
                    f"The Kafka topic {topic} has format {version}, and this release reads up to {_FORMAT}. "
                    "Run the release that wrote it, or a later one."
                )
            return cls(**fields)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise StopError(
                f"The Kafka topic {topic} cannot be read: something else wrote there. "
                "Remove that entry, and keep other writers away from it."
            ) from None


class TableLists(Protocol):
    """One mapping's lists, one for each vgroup. Any thread may call it."""

    def read(self, vgroup: int) -> dict[str, Listed]:
        """Gives the committed list, for the caller to keep. The vgroup's last owner must be fenced."""

    def batch(self, vgroup: int, changes: Mapping[str, Listed | None]) -> Batch:
        """Gives the records that store these changes. None takes a table off the list."""

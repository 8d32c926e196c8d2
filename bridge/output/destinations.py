"""What conversion needs to know of Kafka's topics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol, Self

_HEADER_FRAME = 4


@dataclass(frozen=True, slots=True)
class Limits:
    """What a Kafka topic accepts."""

    max_bytes: int = 1_000_000
    max_age_ms: int = 2**62
    """A record with an older timestamp would be refused, or deleted before consumers can read it."""
    max_lead_ms: int = 2**62

    def beside(self, headers: Mapping[str, str]) -> Self:
        """What is left for a record that also gets these headers."""
        taken = sum(_HEADER_FRAME + len(f"{name}{text}".encode()) for name, text in headers.items())
        return replace(self, max_bytes=self.max_bytes - taken)


class Destinations(Protocol):
    """Each call makes sure that the topic exists and keeps what is written to it."""

    def for_rows(self, topic: str) -> Limits: ...

    def for_notes(self, topic: str) -> Limits:
        """For dead letters and events."""

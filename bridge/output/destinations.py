"""What conversion needs to know of Kafka's topics."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Limits:
    """What a Kafka topic accepts."""

    max_bytes: int = 1_000_000
    max_age_ms: int = 2**62
    """A record with an older timestamp would be refused, or deleted before consumers can read it."""
    max_lead_ms: int = 2**62


class Destinations(Protocol):
    """Each call makes sure that the topic exists and keeps what is written to it."""

    def for_rows(self, topic: str) -> Limits: ...

    def for_notes(self, topic: str) -> Limits:
        """For dead letters and events."""

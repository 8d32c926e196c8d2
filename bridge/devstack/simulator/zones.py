"""The time zone of the server, or of a session."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo


@dataclass(frozen=True, slots=True)
class Zone:
    name: str = "UTC"
    is_known: bool = True
    """TDengine keeps the name of a zone that it does not know, and reckons in UTC."""

    @property
    def rules(self) -> tzinfo:
        return ZoneInfo(self.name) if self.is_known and self.name != "UTC" else UTC

    def __str__(self) -> str:
        return f"{self.name} ({datetime.now(self.rules):%Z, %z})"

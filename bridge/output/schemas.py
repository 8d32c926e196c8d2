"""What conversion needs from a store of Avro schemas."""

from dataclasses import dataclass
from typing import Any, Protocol

Schema = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Version:
    schema: Schema
    frame: bytes
    """What stands in front of each value."""


class SchemaStore(Protocol):
    def history(self, topic: str, record: str) -> list[Version]:
        """What has been published for this record name, oldest first."""

    def publish(self, topic: str, record: str, schema: Schema) -> Version: ...


def full_name(schema: Any) -> str | None:
    if not isinstance(schema, dict) or "name" not in schema:
        return None
    name, namespace = str(schema["name"]), schema.get("namespace")
    return f"{namespace}.{name}" if namespace and "." not in name else name

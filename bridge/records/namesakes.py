"""Finds the columns that one Kafka topic has under several types, and so in several fields."""

from collections import defaultdict
from collections.abc import Iterable

from bridge.records.fields import Field


def type_conflicts(topic: str, record: str, fields: Iterable[Field]) -> list[str]:
    """A warning for each such column or tag. `fields` may be those of several sites' schemas."""
    holders: dict[str, dict[str, str]] = defaultdict(dict)
    for field in fields:
        if field.get("kind") in ("column", "tag") and field.get("type") != "UNSCALED":
            precision = field.get("precision")
            type_ = f"{field.get('type')} in {precision}" if precision else field.get("type")
            holders[field.get("as") or field.get("name")].setdefault(type_, field.name)
    return [
        f"In the Kafka topic {topic}, {record} has {name!r} as "
        + " and as ".join(f"{type_} in the field `{field}`" for type_, field in types.items())
        + ". Sites that share the topic declare it differently, or its type was changed. Consumers must read "
        "each of these. To avoid that, give it one type everywhere, or each site a `kafka_topic` of its own."
        for name, types in holders.items()
        if len(types) > 1
    ]

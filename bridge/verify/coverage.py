"""Says what a comparison has covered, and what it has left out."""

from collections.abc import Collection, Iterator
from typing import Any

from bridge.config.mapping import MappingSettings
from bridge.verify.scope import Scope

_LISTED = 1000
_NAMED_IN_NOTE = 10


def coverage(mapping: MappingSettings, scope: Scope, append_only: bool) -> dict[str, Any]:
    """Gives the JSON report's `covered` and `left_out`."""
    return {
        "covered": {
            "database": scope.database,
            "tmq_topic": mapping.tmq_topic,
            "append_only": append_only,
            "sources": [
                {"name": f.name, "filter": f.condition or None, "kafka_topic": f.kafka_topic}
                for f in scope.families
            ],
        },
        "left_out": {
            "virtual_tables": _listed(scope.virtual),
            "excluded_stables": _listed(scope.excluded_stables),
            "excluded_tables": _listed(scope.excluded_tables),
            "not_compared": _not_compared(mapping, scope),
        },
    }


def coverage_notes(mapping: MappingSettings, scope: Scope) -> Iterator[str]:
    """Names what was left out, though a user could expect it to be covered."""
    if virtual := sorted(scope.virtual):
        more = f" and {len(virtual) - _NAMED_IN_NOTE:,} more" if len(virtual) > _NAMED_IN_NOTE else ""
        names = ", ".join(map(repr, virtual[:_NAMED_IN_NOTE]))
        yield f"Left out: the virtual tables {names}{more}, which store no rows."
    yield from (f"Not compared: {what}." for what in _not_compared(mapping, scope))


def _listed(names: Collection[str]) -> dict[str, Any]:
    return {"count": len(names), "names": sorted(names)[:_LISTED]}


def _not_compared(mapping: MappingSettings, scope: Scope) -> list[str]:
    unchecked = list(scope.unchecked)
    if mapping.kafka_timestamp == "row":
        unchecked.append("the records' Kafka timestamps")
    if isinstance(mapping.key, tuple):
        known = {"tbname", *mapping.fields}
        for f in scope.families:
            known.update(n for c in f.row for n in (c.name, c.label))
        unchecked += [f"`{n}` in the key, which the value lacks" for n in mapping.key if n not in known]
    return unchecked

"""The fields of a record's schema, and the rules by which a schema grows."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, Self

from bridge.output.schemas import Schema

_PREFIX = "tdengine."
_ORDER = {"table": 0, "column": 1, "tag": 2, "constant": 3, "unset": 4, "op": 5, "until": 6}


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    avro: str
    """The type without null, as canonical JSON."""
    origin: tuple[tuple[str, str], ...]
    """What it holds: the `tdengine.*` properties, sorted. Empty in a field that someone else declared."""
    nullable: bool = True

    @classmethod
    def of(cls, name: str, avro: Any, origin: dict[str, str], nullable: bool = True) -> Self:
        return cls(name, json.dumps(avro, sort_keys=True), tuple(sorted(origin.items())), nullable)

    @classmethod
    def parse(cls, node: dict[str, Any]) -> Self:
        avro = node["type"]
        nullable = isinstance(avro, list) and len(avro) == 2 and avro[0] == "null"
        origin = {k.removeprefix(_PREFIX): str(v) for k, v in node.items() if k.startswith(_PREFIX)}
        return cls.of(node["name"], avro[1] if nullable else avro, origin, nullable)

    def node(self) -> dict[str, Any]:
        avro = json.loads(self.avro)
        typed = {"type": ["null", avro], "default": None} if self.nullable else {"type": avro}
        return {"name": self.name, **typed, **{_PREFIX + key: value for key, value in self.origin}}

    def get(self, key: str) -> str:
        return dict(self.origin).get(key, "")


def fields_of(schema: Schema) -> tuple[Field, ...]:
    return tuple(map(Field.parse, schema.get("fields", ())))


def schema_of(record: str, fields: Iterable[Field]) -> Schema:
    namespace, _, name = record.rpartition(".")
    names = {"name": name, "namespace": namespace} if namespace else {"name": name}
    return {"type": "record", **names, "fields": [field.node() for field in fields]}


def match(fields: Iterable[Field], wanted: Iterable[Field]) -> dict[Field, Field]:
    """The field that holds each wanted one, where there is any. Names may differ by a suffix."""
    held = {(field.avro, field.origin or field.name): field for field in fields}
    found = {want: held.get((want.avro, want.origin)) or held.get((want.avro, want.name)) for want in wanted}
    return {want: field for want, field in found.items() if field is not None}


def fold(history: Iterable[Sequence[Field]]) -> list[Field]:
    """Every field ever published. Of two that raced for a name or an origin, the first one counts.

    They are in the order of the last version that had them all, since records were written with that one.
    The first release put new columns in front of the tags, so that need not be their order of appearance.
    """
    by_name: dict[str, Field] = {}
    claimed: set[object] = set()
    for version in history:
        for field in version:
            claim = (field.avro, field.origin or field.name)
            if field.name not in by_name and claim not in claimed:
                by_name[field.name] = field
                claimed.add(claim)
        if set(version) == set(by_name.values()):
            by_name = {field.name: field for field in version}
    return list(by_name.values())


def grow(fields: Sequence[Field], wanted: Sequence[Field]) -> list[Field]:
    """Adds what is missing at the end, so that a reader with an older schema still finds its own fields.

    Of wanted fields with one name, the first gets it and the rest get a suffix.
    """
    held = match(fields, wanted)
    missing = [want for want in dict.fromkeys(wanted) if want not in held]
    taken = {field.name for field in fields}
    names: dict[Field, str] = {}
    for want in missing:
        if want.name not in taken:
            names[want] = want.name
            taken.add(want.name)
    for want in missing:
        if want not in names:
            names[want] = next(name for name in _suffixed(want) if name not in taken)
            taken.add(names[want])
    # A field without a default could not be read from older records.
    added = [replace(want, name=names[want], nullable=want.nullable or bool(fields)) for want in missing]
    return [*fields, *sorted(added, key=lambda field: _ORDER.get(field.get("kind"), 1))]


def _suffixed(field: Field) -> Iterable[str]:
    base = "_".join([field.name, *re.findall(r"[a-z0-9]+", field.get("type").lower())])
    return chain([base], (f"{base}_{n}" for n in count(2)))

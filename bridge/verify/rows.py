"""Brings a record of any `format` into the shape of an Avro one: flat, with `tbname` and `_unset`."""

import json
from collections.abc import Iterable
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from bridge.config.mapping import MappingSettings
from bridge.verify import line_protocol
from bridge.verify.formats import Formats, WriterSchema
from bridge.verify.names import field_name
from bridge.verify.scope import Scope
from bridge.verify.values import Quoted, UnreadableError

Decoded = tuple[WriterSchema, dict[str, Any]]

# No column's field has such a name. The first field that is not the bridge's own is taken for the time.
_TIME = "(time)"
_field_name = lru_cache(maxsize=65536)(field_name)


class RowDecoder:
    def __init__(self, mapping: MappingSettings, scope: Scope, formats: Formats) -> None:
        self._format = mapping.format
        self._formats = formats
        self._exact = mapping.json_numbers
        self._labels = {f.table: {column.label for column in (*f.columns, *f.tags)} for f in scope.families}
        self._writers: dict[tuple[str, str], WriterSchema] = {}

    def __call__(self, topic: str, key: bytes | None, data: bytes) -> Decoded:
        match self._format:
            case "line" | "tdengine-line":
                return self._line(topic, key, data)
            case "tdengine-json":
                return self._tdengine_json(key, _object(data))
            case "connect-json":
                return self._envelope(topic, _object(data))
        # A mapping may have changed between these two, so each record tells which it is.
        return self._formats.decode(topic, data, Decimal if self._exact else None)

    def _line(self, topic: str, key: bytes | None, data: bytes) -> Decoded:
        point = line_protocol.parse(data)
        labels = self._labels.get(point.measurement, ())
        value: dict[str, Any] = {_TIME: point.time}
        for name, text in point.values.items():
            if name == "tmq_all_null" and name not in labels:
                continue
            is_unfit_tag = name.endswith("_tag") and isinstance(text, Quoted) and name not in labels
            label = name.removesuffix("_tag") if is_unfit_tag else name
            value[label if label == "tbname" else _field_name(label)] = text
        value["tbname"] = _table(key) if self._format == "tdengine-line" else _tagged_table(value)
        writer = self._growing(topic, point.measurement, value)
        # A line leaves out a NULL, so a consumer keeps the column's earlier value.
        value["_unset"] = ",".join(name for name in writer.fields if name not in value)
        return writer, value

    def _tdengine_json(self, key: bytes | None, members: dict[str, Any]) -> Decoded:
        tags = members.pop("tags") if isinstance(members.get("tags"), dict) else {}
        value = {_field_name(name): member for name, member in (members | tags).items()}
        value["tbname"] = _table(key)
        return _plain_writer(tuple(value)), value

    def _envelope(self, topic: str, envelope: dict[str, Any]) -> Decoded:
        try:
            value = envelope["payload"]
            is_declared = [field["field"] for field in envelope["schema"]["fields"]] == list(value.keys())
        except (LookupError, TypeError, AttributeError):
            is_declared = False
        if not is_declared:
            raise UnreadableError("it is no envelope of a schema and a payload that fits it")
        return self._formats.json_writer(topic, value), value

    def _growing(self, topic: str, measurement: str, names: Iterable[str]) -> WriterSchema:
        """Gives a schema with every name seen so far. One for each set of names would fill the memory."""
        known = self._writers.get((topic, measurement))
        fields = known.fields if known else {}
        if known is None or any(name not in fields for name in names):
            wider: dict[str, dict[str, Any]] = fields | {name: {} for name in names}
            known = self._writers[topic, measurement] = WriterSchema(None, wider, measurement=measurement)
        return known


@cache
def _plain_writer(names: tuple[str, ...]) -> WriterSchema:
    return WriterSchema(None, {name: {} for name in names})


def _object(data: bytes) -> dict[str, Any]:
    try:
        value = json.loads(data.decode(), parse_float=Decimal)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise UnreadableError("it is no JSON object")
    return value


def _tagged_table(value: dict[str, Any]) -> str | None:
    return str(value["tbname"]) if "tbname" in value else None


def _table(key: bytes | None) -> str | None:
    return None if key is None else key.decode(errors="replace")

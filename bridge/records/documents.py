"""Encodes the values that Python makes itself, such as events, heartbeats and dead letters."""

import io
import json
from typing import Any

import fastavro


def json_text(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def avro_value(frame: bytes, parsed_schema: Any, document: dict[str, Any]) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, parsed_schema, document)
    return frame + out.getvalue()


def optional_field(name: str, type_: Any, doc: str) -> dict[str, Any]:
    return {"name": name, "type": ["null", type_], "default": None, "doc": doc}

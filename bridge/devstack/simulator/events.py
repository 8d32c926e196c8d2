"""DDL as the JSON meta of a `WITH META` topic describes it."""

import struct
from typing import Any

from bridge.devstack.simulator.blocks import json_text, plain_number
from bridge.devstack.simulator.columns import DECIMALS, SIZED, Column, Type
from bridge.devstack.simulator.encoding import counted, internal_json, signed, string, tag_entry, tag_object
from bridge.devstack.simulator.storage import Change, Creation, Schema, Table

Event = dict[str, Any]

VIRTUAL_TABLE: Event = {"type": "create"}
"""Stands for a CREATE VTABLE, for which TDengine's client gives no JSON."""

_ENCODINGS = {
    Type.BOOL: "bit-packing",
    Type.TIMESTAMP: "delta-i",
    Type.FLOAT: "delta-d",
    Type.DOUBLE: "delta-d",
}


def schema_created(schema: Schema) -> Event:
    return {
        "type": "create",
        "tableType": "super" if schema.is_super else "normal",
        "tableName": schema.name,
        "columns": [_declared(c) | {"isPrimarykey": c.key} | _compression(c) for c in schema.columns],
        "tags": [_declared(tag) for tag in schema.tags if schema.is_super],
    }


def child_created(table: Table) -> Event:
    tags = [(tag, table.tags.get(tag.id)) for tag in table.schema.tags]
    return {
        "type": "create",
        "tableType": "child",
        "tableName": table.name,
        "using": table.schema.name,
        "tagNum": len(tags),
        "tags": [
            {"name": t.name, "type": int(t.type), "value": _value(t, v)} for t, v in tags if v is not None
        ],
        "createList": [],
    }


def merged(events: list[Event]) -> Event:
    """One event for the tables that one WAL entry or one message creates, drops or retags."""
    if len(events) == 1:
        return events[0]
    if events[0]["type"] == "drop":
        return {"type": "drop", "tableNameList": [name for e in events for name in e["tableNameList"]]}
    if events[0]["type"] == "alter":
        return events[0] | {"tables": [table for event in events for table in event["tables"]]}
    keys = ("tableName", "using", "tagNum", "tags")
    return events[0] | {"createList": [{key: event[key] for key in keys} for event in events]}


def batched(events: list[Event]) -> Event:
    return {"tmq_meta_version": "1.0", "metas": events}


def altered(schema: Schema, kind: int, column: Column, **details: Any) -> Event:
    head = {"type": "alter", "tableType": "super" if schema.is_super else "normal", "tableName": schema.name}
    return head | {"alterType": kind, "colName": column.name} | details


def typed(column: Column) -> Event:
    return {"colType": int(column.type)} | ({"colLength": column.length} if column.type in SIZED else {})


def tag_set(table: Table, tag: Column) -> Event:
    head = altered(table.schema, 4, tag) | {"tableType": "child", "tableName": table.name}
    return head | _tag_value(tag, table.tags[tag.id])


def tag_set_in_batch(table: Table, tag: Column) -> Event:
    tables = [{"tableName": table.name, "tags": [_tag_value(tag, table.tags[tag.id])]}]
    return {"type": "alter", "tableType": "child", "tableName": "", "alterType": 19, "tables": tables}


def tag_set_through(schema: Schema, tag: Column, value: Any, where: str | None) -> Event:
    head = {"type": "alter", "tableType": "super", "tableName": schema.name, "alterType": 20}
    return head | {"tags": [_tag_value(tag, value)]} | ({"where": where} if where else {})


def _tag_value(tag: Column, value: Any) -> Event:
    text = {} if value is None else {"colValue": _text(tag, value)}
    return {"colName": tag.name, **text, "colValueNull": value is None}


def creation(table: Table, now_ms: int) -> Creation:
    schema = table.schema
    tags = [(tag, table.tags[tag.id]) for tag in schema.tags if table.tags.get(tag.id) is not None]
    if tags and tags[0][0].type == Type.JSON:
        values = internal_json(tags[0][1])
    else:
        values = tag_object([tag_entry(signed(tag.id), tag.type, value) for tag, value in tags])
    body = b"".join(
        [
            signed(0) + string(table.name) + struct.pack("<qqiBi", table.uid, now_ms, 0, 2, -1),
            string(schema.name) + struct.pack("<Bq", len(schema.tags), schema.uid) + counted(values),
            struct.pack("<i", len(tags)) + b"".join(string(tag.name) for tag, _ in tags) + bytes(5),
        ]
    )
    return Creation(child_created(table), struct.pack("<i", len(body)) + body)


def deletion(
    schema: Schema, name: str, tables: list[Table], times: list[int], rows: int, now_ms: int
) -> Change:
    """Of one vgroup's `tables`, by a statement that names `name`. Its range is that of `times`."""
    first, last = min(times), max(times)
    time = schema.columns[0].name
    sql = f"delete from `{name}` where `{time}` >= {first} and `{time}` <= {last}"
    body = b"".join(
        [
            struct.pack("<q", schema.uid if schema.is_super else 0) + signed(len(tables)),
            *(struct.pack("<q", table.uid) for table in tables),
            struct.pack("<qq", first, last) + signed(rows) + string(name) + string(time),
            struct.pack("<qb", now_ms, 0),
        ]
    )
    head = struct.pack("<ii", 8 + len(body), 0)
    return Change(schema, {"type": "delete", "sql": sql[:255]}, raw=head + body)


def _declared(column: Column) -> Event:
    length = {"length": column.length} if column.type in SIZED else {}
    if column.type == Type.BLOB:
        length = {"length": 1}
    return {"name": column.name, "type": int(column.type)} | length


def _compression(column: Column) -> Event:
    if column.type in SIZED | DECIMALS | {Type.BLOB}:
        compress = "lz4" if column.type in (Type.GEOMETRY, Type.BLOB) else "zstd"
        return {"encode": "disabled", "compress": compress, "level": "medium"}
    small = column.width < 4
    encoding = _ENCODINGS.get(column.type, "simple8b")
    compress = "zstd" if column.type == Type.BOOL else "zlib" if small else "lz4"
    return {"encode": encoding, "compress": compress, "level": "medium"}


def _value(tag: Column, value: Any) -> Any:
    # Numbers pass through a double, so large integers lose digits.
    return plain_number(float(value)) if isinstance(value, int | float) else _text(tag, value)


def _text(tag: Column, value: Any) -> str:
    if isinstance(value, dict):
        return json_text(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:e}" if isinstance(value, float) else str(value)
    if tag.type == Type.VARBINARY:
        return f'"\\x{value.hex().upper()}"'
    return f'"{value if isinstance(value, str) else value.decode(errors="replace")}"'

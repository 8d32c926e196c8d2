"""Real payloads give the rows that were recorded beside them."""

import base64
import json
from decimal import Decimal

import pytest

from tests.records.recordings import NAMES, Recording
from tests.records.samples import PRECISIONS, Single, moment
from tests.records.support import field_types, pick


def wanted(value, type_, precision, format_):
    """A recorded cell as a reader must get it."""
    if isinstance(value, dict) and type_ != "JSON":
        data = bytes.fromhex(value["hex"])
        return data if format_ == "avro" else base64.b64encode(data).decode()
    if value is None or (format_ == "avro" and not type_.startswith("DECIMAL")):
        return value
    if type_.startswith("DECIMAL"):
        return Decimal(value) if format_ == "avro" else value
    if type_ == "TIMESTAMP":
        return moment(value, PRECISIONS.index(precision)).json
    return Single(value) if type_ == "FLOAT" else str(value) if type_.startswith("BIGINT") else value


@pytest.mark.parametrize("format_", ["avro", "json"])
@pytest.mark.parametrize("name", NAMES)
def test_each_recorded_cell_arrives(name, format_):
    recording = Recording(name)
    charset = "bytes" if name == "varchar-not-utf8" else "utf-8"
    blocks = [block for message in recording.document["messages"] for block in message.get("blocks", ())]
    rows = [(block, row) for block in blocks for row in block["rows"]]

    records = recording.records(charset=charset, format=format_)

    schemas = [record.schema for record in recording.records(charset=charset)]
    assert len(records) == len(rows) > 0
    for record, schema, (block, row) in zip(records, schemas, rows, strict=True):
        fields = list(schema["fields"])
        assert list(record.value) == [field["name"] for field in fields]
        if block["table"] is not None:
            assert (record.key.decode(), record.value["tbname"]) == (block["table"], block["table"])
        for (column, type_), cell in zip(block["columns"], row, strict=True):
            field = next(
                field
                for field in fields
                if field.get("tdengine.name", field["name"]) == column
                and field.get("tdengine.type", "VARCHAR").partition("(")[0] == _declared(type_)
            )
            fields.remove(field)
            value = record.value[field["name"]]
            if type_ == "JSON" and value is not None:
                assert json.loads(value) == cell
            else:
                assert value == wanted(cell, type_, block["precision"], format_)


def _declared(type_):
    return {"NULL": "VARCHAR", "DECIMAL64": "DECIMAL"}.get(type_.partition("(")[0], type_.partition("(")[0])


def test_the_avro_type_of_each_column():
    def decimal(precision, scale):
        return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}

    millis = {"type": "long", "logicalType": "timestamp-millis"}
    nullable = {
        "b": "boolean",
        **dict.fromkeys(["i8", "i16", "i32", "u8", "u16"], "int"),
        **dict.fromkeys(["i64", "u32"], "long"),
        **dict.fromkeys(["u64", "n"], decimal(20, 0)),
        "f": "float",
        "d": "double",
        **dict.fromkeys(["vc", "nc", "site", "_unset"], "string"),
        **dict.fromkeys(["vb", "geo"], "bytes"),
        "d64": decimal(18, 4),
        "d128": decimal(38, 10),
        "t2": millis,
    }

    schema = Recording("types-stable").records()[0].schema

    assert (schema["namespace"], schema["name"]) == ("tdengine", "m")
    assert field_types(schema) == {"tbname": "string", "ts": millis} | {
        name: ["null", type_] for name, type_ in nullable.items()
    }
    assert {field["name"] for field in schema["fields"] if field.get("default", 0) is None} == set(nullable)


@pytest.mark.parametrize(("name", "logical"), [("precision-us", "micros"), ("precision-ns", "nanos")])
def test_a_timestamps_type_follows_the_precision(name, logical):
    (record,), (plain,) = Recording(name).records(), Recording(name).records(timestamps="long")

    assert field_types(record.schema)["ts"] == {"type": "long", "logicalType": f"timestamp-{logical}"}
    assert (field_types(plain.schema), plain.value) == ({"ts": "long", "t2": ["null", "long"]}, record.value)


def test_unwritten_is_told_from_null():
    records = Recording("partial-stable").records()

    assert pick([record.value for record in records], "cur", "v", "note", "_unset") == [
        (1.5, 220, None, None),
        (None, 999, None, "cur,note"),
        (None, None, "only", "cur,v"),
    ]
    assert all(record.schema is records[0].schema for record in records)


def test_a_query_topic_has_just_what_it_selects():
    (record,) = Recording("query-expressions").records()

    assert record.value == {"v": 220, "v_2": 220, "v_x002A_2": 440.0, "null": None, "_x0031_": 1}
    assert (record.key, record.schema["name"]) == (None, "t")
    assert {record.key for record in Recording("types-query").records()} == {b"d1"}

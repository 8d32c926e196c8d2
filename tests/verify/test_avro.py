"""The quick Avro reader gives what fastavro gives, or declines."""

import io
import random
from decimal import Decimal

import fastavro
import pytest

from bridge.verify.avro import FlatReader

FRAME = b"\x00\x00\x00\x00\x07"
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 3}
VALUES = [
    ("boolean", [True, False]),
    ("int", [0, -1, 63, 64, -(2**31), 2**31 - 1]),
    ({"type": "long"}, [-(2**63), 2**63 - 1, 2**53 + 1]),
    ("float", [0.5, -0.0, float("inf"), float("nan")]),
    ("double", [0.1, -0.0, 5e-324, float("nan")]),
    ("string", ["", "a\0b", "温 😀" * 40]),
    ("bytes", [b"", b"\xff\x00"]),
    (DECIMAL, [Decimal("0.000"), Decimal("-0.128"), Decimal("9" * 35 + ".999")]),
]


def record_schema(*types):
    fields = [{"name": f"f{at}", "type": kind} for at, kind in enumerate(types)]
    return fastavro.parse_schema({"type": "record", "name": "r", "fields": fields})


def by_fastavro(schema, body):
    stream = io.BytesIO(body)
    record = fastavro.schemaless_reader(stream, schema, None)
    assert stream.tell() == len(body)
    return record


@pytest.mark.parametrize("seed", range(10))
def test_sound_and_damaged_records(seed):
    chance = random.Random(seed)
    chosen = [(chance.choice([kind, ["null", kind], [kind, "null"]]), values) for kind, values in VALUES]
    chance.shuffle(chosen)
    schema = record_schema(*(kind for kind, _ in chosen))
    reader, declined = FlatReader(FRAME, schema), 0
    for _ in range(200):
        values = [chance.choice(values + [None] * isinstance(kind, list)) for kind, values in chosen]
        record, stream = {f"f{at}": value for at, value in enumerate(values)}, io.BytesIO()
        fastavro.schemaless_writer(stream, schema, record)
        body = stream.getvalue()
        assert repr(reader.read(FRAME + body)) == repr(record)
        cut = chance.randrange(len(body))
        for wrong in (FRAME + body[:cut], FRAME + body + b"\0", FRAME[:-1] + b"\x08" + body, FRAME[:2]):
            assert reader.read(wrong) is None

        damaged = body[:cut] + chance.randbytes(1) + body[cut + 1 :]
        if (found := reader.read(FRAME + damaged)) is None:
            declined += 1
            continue
        for ours, theirs in zip(found.values(), by_fastavro(schema, damaged).values(), strict=True):
            # fastavro rounds a decimal that has more digits than its schema allows.
            assert repr(ours) == repr(theirs) or len(ours.as_tuple().digits) > DECIMAL["precision"]
    assert 0 < declined < 200


@pytest.mark.parametrize(
    "kind",
    [
        {"type": "array", "items": "int"},
        ["null", "int", "string"],
        {"type": "int", "logicalType": "date"},
        {"type": "fixed", "name": "f", "size": 4},
    ],
)
def test_other_schemas_are_left_to_fastavro(kind):
    with pytest.raises(ValueError):
        FlatReader(FRAME, record_schema("int", kind))

"""Exact values in both formats."""

import json
import math
import random
import struct
from decimal import Decimal

import pytest

from bridge.devstack.simulator.columns import Column, Type
from bridge.devstack.simulator.payload import Part, data_payload
from bridge.errors import StopError
from bridge.mirror.ports import Message
from tests.records.recordings import Recording
from tests.records.samples import expected, random_plant, single
from tests.records.support import DEAD_LETTERS, T0, Mirror, field_types, insert, meters, pick


def convert(server, type_, values, **settings):
    """For cells that no SQL statement can write."""
    columns = (Column("ts", Type.TIMESTAMP, id=1), Column("v", type_, 64, id=2))
    payload = data_payload(0, 1, 0, [Part(columns, [(T0, value) for value in values], None)], [])
    mirror = meters(server, definition="SELECT ts, v FROM m", **settings)
    return mirror.convert(Message(0, 0, 1, payload))


@pytest.mark.parametrize("format_", ["avro", "json"])
@pytest.mark.parametrize("seed", range(100, 125))
def test_random_tables_and_values(simulator, seed, format_):
    topic, rows = random_plant(simulator, random.Random(seed))

    assert Mirror(simulator, topic, format=format_).values(len(rows)) == expected(rows, format_)


@pytest.mark.parametrize(("type_", "code"), [(Type.FLOAT, "<f"), (Type.DOUBLE, "<d")])
def test_any_float_keeps_its_bits(simulator, type_, code):
    rng = random.Random(1)
    numbers = [struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0] for _ in range(3000)]
    numbers = [*filter(math.isfinite, numbers), -0.0, 0.0, single(1e-45), single(1e10), math.inf, -math.inf]

    for format_ in ("avro", "json"):
        *found, nan = pick(
            [r.value for r in convert(simulator, type_, [*numbers, math.nan], format=format_)], "v"
        )
        assert [struct.pack(code, float(n)) for n in found] == [struct.pack(code, n) for n in numbers]
        assert math.isnan(float(nan))
    assert [*found[-2:], nan] == ["Infinity", "-Infinity", "NaN"]


def test_times_beyond_the_calendar_of_most_readers(simulator):
    times = {
        -(2**63): "-292275055-05-16T16:47:04.192Z",
        -62167219200001: "-000001-12-31T23:59:59.999Z",
        -1: "1969-12-31T23:59:59.999Z",
        253402300800000: "+010000-01-01T00:00:00.000Z",
        2**63 - 1: "+292278994-08-17T07:12:55.807Z",
    }

    for format_, wanted in (("avro", times), ("json", times.values())):
        records = convert(simulator, Type.TIMESTAMP, times, format=format_)
        assert pick([record.value for record in records], "v") == list(wanted)


def test_text_is_accepted_exactly_when_it_is_utf8(simulator):
    rng = random.Random(2)
    edges = bytes.fromhex("00 41 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 ed ef f0 f4 f5 ff")
    cells = [bytes(rng.choices(edges, k=rng.randint(1, 4))) for _ in range(5000)]
    cells += [
        bytes([lead, second, 0x80, 0x80][:size]) for lead in edges for second in edges for size in (3, 4)
    ]
    valid = [cell.decode() for cell in cells if cell.decode(errors="ignore").encode() == cell]

    for format_ in ("avro", "json"):
        settings = {"format": format_, "on_bad_row": "dead_letter", "max_dead_letter_share": 1}
        records = convert(simulator, Type.VARCHAR, cells, **settings)
        assert [record.value["v"] for record in records if record.topic != DEAD_LETTERS] == valid
        assert len(records) == len(cells)


@pytest.mark.parametrize("cell", [b"\0\xd8\0\0", b"\0\0\x11\0", b"abc"])
def test_an_nchar_that_is_no_text_is_a_bad_row(simulator, cell):
    with pytest.raises(StopError, match="the NCHAR 'v' is not valid text"):
        convert(simulator, Type.NCHAR, [cell], on_bad_row="stop")


def test_a_charset_decodes_varchar_and_bytes_leaves_it():
    recording = Recording("varchar-not-utf8")

    assert recording.records(charset="GBK")[0].value["v"] == "温度"
    (raw,) = recording.records(charset="bytes")
    assert (raw.value["v"], field_types(raw.schema)["v"]) == ("温度".encode("gbk"), ["null", "bytes"])
    with pytest.raises(StopError, match="Set the mapping's `charset`"):
        recording.records(on_bad_row="stop")


def test_a_charset_applies_to_tags_and_not_to_table_names_or_nchar(tdengine):
    table = "CREATE STABLE m (ts TIMESTAMP, n NCHAR(4)) TAGS (g VARCHAR(8))"
    mirror = meters(tdengine, insert("`é`", (0, "'é'"), tags="'é'"), table=table, charset="latin-1")

    assert pick(mirror.values(1), "tbname", "n", "g") == [("é", "é", "Ã©")]


def test_a_decimal_keeps_its_scale_although_tmq_reports_another_columns(tdengine):
    mirror = meters(
        tdengine,
        insert("d1", (0, "'1.234'"), columns="fine"),
        insert("d1", (1, "'5.6789'"), columns="wide"),
        "ALTER STABLE m DROP COLUMN rough",
        table="CREATE STABLE m (ts TIMESTAMP, rough DECIMAL(5, 1), fine DECIMAL(9, 3), wide DECIMAL(30, 4))"
        " TAGS (g INT)",
    )

    assert pick(mirror.values(2), "fine", "wide") == [(Decimal("1.234"), None), (None, Decimal("5.6789"))]


def test_a_long_json_tag_is_the_same_in_both_kinds_of_topic(tdengine):
    tag = {"empty": None, "flag": False, "long": "温" * 200, "number": -2.5, "whole": 7}
    table = "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (info JSON)"
    mirror = meters(tdengine, table=table)
    query = Mirror(tdengine, tdengine.topic("SELECT info FROM m"))
    tdengine.execute(insert("d1", (0, "1"), tags=f"'{json.dumps(tag, ensure_ascii=False)}'"))

    (text,) = pick(mirror.values(1), "info")

    assert (json.loads(text), pick(query.values(1), "info")) == (tag, [text])


@pytest.mark.parametrize("letter", ["a", "é", "€", "😀"])
def test_texts_around_the_length_that_avro_spells_in_one_byte(simulator, letter):
    texts = [letter * count for count in range(70)]
    table = "CREATE STABLE m (ts TIMESTAMP, a VARCHAR(300), b NCHAR(70), c INT) TAGS (g INT)"
    rows = [(n, f"'{text}', '{text}', {n}") for n, text in enumerate(texts)]

    values = meters(simulator, insert("d1", *rows), table=table).values(len(rows))

    assert [(v["a"], v["b"], v["c"]) for v in values] == [(text, text, n) for n, text in enumerate(texts)]

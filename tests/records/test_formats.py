"""The exact bytes of the formats that other programs' parsers read."""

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
from bridge.tdengine.sql import literal
from tests.records.samples import expected, random_plant
from tests.records.support import DEAD_LETTERS, T0, Mirror, field_types, insert, meters, pick

SCADA = "CREATE STABLE m (ts TIMESTAMP, v FLOAT, n BIGINT) TAGS (turbine VARCHAR(8), rated INT)"
EVERY_TYPE = (
    "CREATE STABLE m (ts TIMESTAMP, b BOOL, i TINYINT, l BIGINT, u SMALLINT UNSIGNED, ul BIGINT UNSIGNED, "
    "f FLOAT, d DOUBLE, t TIMESTAMP, s VARCHAR(16), n NCHAR(8), x VARBINARY(4), m DECIMAL(30, 2), z INT) "
    "TAGS (zone NCHAR(8), area VARCHAR(8), gain FLOAT, gap INT)"
)
EVERY_VALUE = (
    f"true, -1, {-(2**63)}, 2, {2**64 - 1}, 0.1, 1e21, 7, 'a\"b\\\\c\\nd', '温 度', '\\x00ff', "
    f"'-{'9' * 28}.50', NULL"
)
LENIENT = {"on_bad_row": "dead_letter", "max_dead_letter_share": 1}


def every_type(server, **settings):
    row = insert("d1", (0, EVERY_VALUE), tags="'a,b', 'c=d e', 2.5, NULL")
    mirror = meters(server, row, table=EVERY_TYPE, **settings)
    (live,), (stored,) = mirror.live(1), mirror.history()
    assert live.raw == stored.raw
    return live.raw.decode()


def convert(server, type_, values, **settings):
    """For cells that no SQL statement can write."""
    columns = (Column("ts", Type.TIMESTAMP, id=1), Column("v", type_, 64, id=2))
    payload = data_payload(0, 1, 0, [Part(columns, [(T0, value) for value in values], None)], [])
    return meters(server, definition="SELECT ts, v FROM m", **settings).convert(Message(0, 0, 1, payload))


def reasons(records):
    return [record.value["reason"] for record in records if record.topic == DEAD_LETTERS]


@pytest.mark.parametrize("definition", ["STABLE m", "SELECT * FROM m"])
@pytest.mark.parametrize(
    ("format_", "wanted"),
    [
        ("tdengine-line", f'm,turbine="T01",rated=3600 v=1.5f32,n=123i64 {T0}'),
        ("tdengine-json", f'{{"ts":{T0},"v":1.5,"n":123,"tags":{{"turbine":"T01","rated":3600}}}}'),
    ],
)
def test_a_row_is_written_as_tdengines_connector_writes_it(tdengine, definition, format_, wanted):
    row = insert("d1", (0, "1.5, 123"), tags="'T01', 3600")

    (record,) = meters(tdengine, row, table=SCADA, definition=definition, format=format_).live(1)

    assert record.raw.decode() == wanted


def test_every_type_in_influxdbs_lines(tdengine):
    assert every_type(tdengine, format="line", fields={"site": "x y"}) == (
        r"m,area=c\=d\ e,gain=2.5,site=x\ y,tbname=d1,zone=a\,b "
        f"b=true,i=-1i,l={-(2**63)}i,u=2u,ul={2**64 - 1}u,f=0.1,d=1e+21,t=7000000i,"
        f's="a\\"b\\\\c\nd",n="温 度",x="00ff",m=-{"9" * 28}.50 {T0}000000'
    )


def test_every_type_in_tdengines_lines(tdengine):
    assert every_type(tdengine, format="tdengine-line") == (
        r'm,zone=a\,b,area="c\=d\ e",gain=2.5 '
        f"b=true,i=-1i32,l={-(2**63)}i64,u=2u32,ul={2**64 - 1}u64,f=0.1f32,d=1.0E21f64,t=7,"
        f's="a\\"b\\\\c\nd",n=L"温 度",x=B"\\x00ff",m=-{"9" * 28}.50 {T0}'
    )


def test_every_type_in_tdengines_json(tdengine):
    assert json.loads(every_type(tdengine, format="tdengine-json"), parse_float=str) == {
        "ts": T0,
        "b": True,
        "i": -1,
        "l": -(2**63),
        "u": 2,
        "ul": 2**64 - 1,
        "f": "0.1",
        "d": "1.0E21",
        "t": 7,
        "s": 'a"b\\c\nd',
        "n": "温 度",
        "x": "AP8=",
        "m": f"-{'9' * 28}.50",
        "z": None,
        "tags": {"zone": "a,b", "area": "c=d e", "gain": "2.5", "gap": None},
    }


def test_connects_envelope_declares_each_field_of_its_payload(tdengine):
    envelope = json.loads(every_type(tdengine, format="connect-json"), parse_float=Decimal)

    declared = {field.pop("field"): field for field in envelope["schema"]["fields"]}
    assert list(declared) == list(envelope["payload"])
    assert {name: field["type"] for name, field in declared.items() if "name" not in field} == {
        **dict.fromkeys(("tbname", "s", "n", "zone", "area", "_unset"), "string"),
        **dict.fromkeys(("i", "u", "z", "gap"), "int32"),
        "b": "boolean",
        "l": "int64",
        "f": "float",
        "gain": "float",
        "d": "double",
        "x": "bytes",
    }
    assert declared["ts"] == {
        "type": "int64",
        "name": "org.apache.kafka.connect.data.Timestamp",
        "version": 1,
        "optional": False,
    }
    assert declared["m"]["parameters"] == {"scale": "2", "connect.decimal.precision": "30"}
    assert pick([envelope["payload"]], "ts", "ul", "m") == [(T0, 2**64 - 1, Decimal(f"-{'9' * 28}.50"))]


@pytest.mark.parametrize("seed", range(5))
def test_json_numbers_changes_only_the_quotes_of_wide_numbers(simulator, seed):
    topic, rows = random_plant(simulator, random.Random(seed))

    records = Mirror(simulator, topic, format="json", json_numbers=True).live(len(rows))

    for record, row, plain in zip(records, rows, expected(rows, "json"), strict=True):
        wide = {n for n, s in row.items() if isinstance(s.avro, int | Decimal) and s.json == s.sql.strip("'")}
        exact = json.loads(record.raw, parse_float=Decimal)
        assert {name: exact[name] for name in wide} == {name: row[name].avro for name in wide}
        assert {n: v for n, v in record.value.items() if n not in wide} == {
            n: v for n, v in plain.items() if n not in wide
        }


def test_floats_are_laid_out_as_java_prints_them(simulator):
    java = {0.0: "0.0", 100.0: "100.0", 0.001: "0.001", 9999999.0: "9999999.0", 1e7: "1.0E7"}
    java |= {-0.00099: "-9.9E-4", 1.2345e300: "1.2345E300", 123456789.125: "1.23456789125E8"}
    rng = random.Random(1)
    numbers = list(filter(math.isfinite, (struct.unpack("<d", rng.randbytes(8))[0] for _ in range(2000))))

    records = convert(simulator, Type.DOUBLE, [*java, *numbers], format="tdengine-line")

    found = [record.value.split()[1].removeprefix("v=").removesuffix("f64") for record in records]
    assert found[: len(java)] == list(java.values())
    assert list(map(float, found[len(java) :])) == numbers


@pytest.mark.parametrize("format_", ["line", "tdengine-line", "connect-json"])
def test_a_number_that_the_format_cannot_carry_is_a_bad_row(simulator, format_):
    records = convert(simulator, Type.FLOAT, [math.nan, 1.0, -math.inf], format=format_, **LENIENT)

    assert reasons(records) == ["'v' is NaN or infinite, which the mapping's `format` cannot carry"] * 2
    assert len(records) == 3


@pytest.mark.parametrize("format_", ["line", "tdengine-line"])
def test_a_line_leaves_out_nulls_and_marks_a_row_of_them(tdengine, format_):
    rows = insert("d1", (0, "NULL, 'a'"), (1, "NULL, NULL"), (2, "1, NULL"))

    records = meters(tdengine, rows, format=format_).live(3)

    fields = [record.value.split()[1] for record in records]
    assert [fields[0][:4], fields[1], fields[2][:4]] == ["note", "tmq_all_null=true", "v=1i"]


@pytest.mark.parametrize("text", ["", "a\nb", "a\\", "a\\,b", "a\\\\b", "a\tb"])
def test_a_value_that_no_tag_can_carry_becomes_a_string_field(tdengine, text):
    table = "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g VARCHAR(8))"
    rows = insert("d1", (0, "1"), tags=literal(text)), insert("d2", (0, "1"), tags=literal("a\\b"))

    unfit, fit = meters(tdengine, *rows, table=table, format="line").values(2)

    quoted = text.replace("\\", "\\\\")
    assert unfit == f'm,tbname=d1 v=1i,g_tag="{quoted}" {T0}000000'
    assert fit == f"m,g=a\\b,tbname=d2 v=1i {T0}000000"


def test_a_composite_key_is_a_tag_so_that_its_rows_stay_apart(tdengine):
    table = "CREATE STABLE `m 1` (ts TIMESTAMP, k INT PRIMARY KEY, `a,b` INT) TAGS (g INT)"
    rows = insert("d1", (0, "1, 5"), (0, "2, 6"), stable="`m 1`")

    assert meters(tdengine, rows, table=table, definition="STABLE `m 1`", format="line").values(2) == [
        rf"m\ 1,g=1,k={key},tbname=d1 a\,b={key + 4}i {T0}000000" for key in (1, 2)
    ]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"format": "line", "fields": {"g": "x"}}, "'g' twice"),
        ({"format": "line", "fields": {"site": ""}}, "Change it in `fields`"),
        ({"format": "line", "columns": {"rename": {"v": "a\nb"}}}, "another name with `columns.rename`"),
        ({"format": "line", "definition": "SELECT v FROM m"}, "needs the primary timestamp"),
        ({"format": "tdengine-json", "columns": {"rename": {"v": "tags"}}}, "'tags' twice"),
    ],
)
def test_a_name_that_the_format_cannot_carry_stops_with_a_remedy(simulator, settings, cause):
    with pytest.raises(StopError, match=cause):
        meters(simulator, insert("d1", (0, "1, 'a'")), **settings).live(1)


def microseconds(server, *times, **settings):
    server.database(precision="us")
    server.execute("CREATE STABLE m (ts TIMESTAMP, t TIMESTAMP) TAGS (g TIMESTAMP)")
    topic = server.topic("STABLE m")
    rows = " ".join(f"({(T0 + at) * 1000}, {time})" for at, time in enumerate(times))
    server.execute(f"INSERT INTO d1 USING m TAGS (5000) VALUES {rows}")
    return Mirror(server, topic, **settings | LENIENT).live(len(times))


def test_a_coarser_unit_drops_digits_only_by_choice(tdengine):
    letter, record = microseconds(tdengine, 2000, 2001, timestamp_unit="ms")
    assert letter.value["reason"] == "the time 't' has digits that are finer than `timestamp_unit`"
    assert pick([record.value], "ts", "t", "g") == [(T0, 2, 5)]
    assert field_types(record.schema)["ts"] == {"type": "long", "logicalType": "timestamp-millis"}

    records = microseconds(tdengine, 2999, -1, timestamp_unit="ms", truncate_timestamps=True, format="json")
    assert [r.value["t"] for r in records] == ["1970-01-01T00:00:00.002Z", "1969-12-31T23:59:59.999Z"]


def test_a_time_beyond_64_bits_of_a_finer_unit_is_a_bad_row(tdengine):
    last = (2**63 - 1) // 1000

    records = microseconds(tdengine, last, last + 1, -last, -last - 1, timestamp_unit="ns")

    assert [r.value["t"] for r in records if r.topic != DEAD_LETTERS] == [last * 1000, -last * 1000]
    assert all("too far from 1970" in reason for reason in reasons(records))


@pytest.mark.parametrize("definition", ["STABLE m", "DATABASE {database}", "SELECT tbname, ts, v FROM m"])
def test_each_table_can_have_a_topic_of_its_own(tdengine, definition):
    rows = [insert(table, (0, f"{n}, 'a'"), (1, f"{n}, 'b'")) for n, table in enumerate(["d0", "`d é`"])]
    mirror = meters(tdengine, *rows, definition=definition, kafka_topic="{stable}.{table}")

    for records in (mirror.live(4), mirror.history()):
        assert sorted((r.topic, r.value["v"]) for r in records) == [
            *[("m.d0", 0)] * 2,
            *[("m.d_x0020__x00E9_", 1)] * 2,
        ]


def test_table_topics_need_a_query_that_selects_the_table(simulator):
    mirror = meters(
        simulator, insert("d1", (0, "1, 'a'")), definition="SELECT ts FROM m", kafka_topic="{table}"
    )

    with pytest.raises(StopError, match="does not select tbname"):
        mirror.live(1)

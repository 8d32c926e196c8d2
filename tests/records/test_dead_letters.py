"""Rows that cannot be mirrored, and skipped WAL."""

import base64
import json

import pytest

from bridge.errors import StopError
from bridge.output.destinations import Limits
from tests.records.recordings import Recording
from tests.records.support import DEAD_LETTERS, T0, Kafka, insert, meters, pick

GOOD, BAD = "1, 'a'", "2, 'é'"


def test_on_request_a_bad_row_stops_the_mapping(tdengine):
    mirror = meters(tdengine, insert("d1", (0, GOOD), (1, BAD)), charset="ascii", on_bad_row="stop")

    with pytest.raises(StopError, match=r"table 'd1' in plant/.*'note' is not valid text.*dead_letter"):
        mirror.live(1)


def test_a_letter_holds_the_whole_row_and_its_neighbours_arrive(tdengine):
    table = (
        "CREATE STABLE m (ts TIMESTAMP, note VARCHAR(8), big BIGINT UNSIGNED, d DECIMAL(9, 2), f DOUBLE,"
        " raw VARBINARY(4), n NCHAR(2), blank INT) TAGS (info JSON)"
    )
    rest = f"{2**64 - 1}, '-0.50', 0.1, '\\x00ff', '温', NULL"
    rows = [(at, f"'{note}', {rest}") for at, note in enumerate("aéb")]
    settings = {"charset": "ascii", "on_bad_row": "dead_letter"}
    mirror = meters(tdengine, insert("d1", *rows, tags="""'{"a":1}'"""), table=table, **settings)

    letter, *others = mirror.live(3)

    assert pick([record.value for record in others], "note") == ["a", "b"]
    source = others[0].headers["tmq.source"]
    assert (letter.topic, letter.key.decode()) == (DEAD_LETTERS, f"{source}/0/1")
    assert letter.value == {
        "source": source,
        "database": mirror.topic.database,
        "kind": "row",
        "reason": "the VARCHAR 'note' is not valid text",
        "topic": others[0].topic,
        "stable": "m",
        "table": "d1",
        "precision": "ms",
        "columns": [
            {"name": "ts", "type": "TIMESTAMP", "value": str(T0 + 1)},
            {"name": "note", "type": "VARCHAR", "value": "é"},
            {"name": "big", "type": "BIGINT UNSIGNED", "value": str(2**64 - 1)},
            {"name": "d", "type": "DECIMAL(9,2)", "value": "-0.50"},
            {"name": "f", "type": "DOUBLE", "value": 0.1},
            {"name": "raw", "type": "VARBINARY", "base64": "AP8="},
            {"name": "n", "type": "NCHAR", "value": "温"},
            {"name": "blank", "type": "INT", "value": None},
        ],
        "tags": [{"name": "info", "type": "JSON", "value": '{"a":1}'}],
    }


def test_bytes_that_are_no_text_are_kept():
    (letter,) = Recording("varchar-not-utf8").records(on_bad_row="dead_letter")

    assert base64.b64decode(letter.value["columns"][1]["base64"]) == "温度".encode("gbk")


def test_a_row_too_large_for_kafka_comes_in_parts_that_fit():
    recording, limit = Recording("blob"), 20_000
    blob = recording.records()[2].value["v"]
    with pytest.raises(StopError, match=r"has 7\d,\d+ bytes.*Raise the topic's max\.message\.bytes"):
        recording.records(kafka=Kafka(Limits(limit)), on_bad_row="stop")

    records = recording.records(kafka=Kafka(Limits(limit)), on_bad_row="dead_letter")

    parts = [record for record in records if record.topic == DEAD_LETTERS]
    assert len(records) - len(parts) == 2
    assert [part.headers["tmq.part"] for part in parts] == [f"{n}/6" for n in range(1, 7)]
    assert len({part.key for part in parts}) == 1
    assert all(len(part.key) + len(part.raw) + len(str(part.headers)) < limit for part in parts)
    letter = json.loads(b"".join(part.raw for part in parts))
    assert base64.b64decode(letter["columns"][1]["base64"]) == blob


def test_too_many_bad_rows_stop_the_mapping(tdengine):
    mirror = meters(tdengine, charset="ascii", on_bad_row="dead_letter", max_dead_letter_share=0.0005)
    tdengine.execute(insert("d1", *((at, BAD) for at in range(5))))
    assert len(mirror.live(5)) == 5

    tdengine.execute(insert("d1", (0, BAD), (1, GOOD)))

    with pytest.raises(StopError, match=r"6 of 7 rows are bad.*max_dead_letter_share"):
        mirror.live(1)


def test_a_steady_trickle_of_bad_rows_does_not(simulator):
    rows = [(at, GOOD if at else BAD) for at in range(2500)]
    settings = {"charset": "ascii", "on_bad_row": "dead_letter", "max_dead_letter_share": 0.0005}
    mirror = meters(simulator, insert("d1", *rows), **settings)
    message = mirror.next_rows()

    outputs = [mirror.converters[message.vgroup].convert(message) for _ in range(20)]

    assert {(output.rows, output.dead_letters) for output in outputs} == {(2499, 1)}


def test_a_gap_is_recorded():
    mirror = Recording("database").mirror()
    ((vgroup, converter),) = mirror.converters.items()

    output = converter.gap(8, 1224)

    (letter,) = mirror.kafka.read(output)
    assert (letter.topic, output.gaps, output.rows) == (DEAD_LETTERS, 1, 0)
    assert pick([letter.value], "kind", "start", "end", "source") == [
        ("gap", 8, 1224, f"plant/t/{vgroup}/8-1224")
    ]

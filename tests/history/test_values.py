"""A stored row gives the record that the stream gives for it."""

import random

import pytest

from bridge.errors import StopError
from bridge.output.destinations import Limits
from bridge.repair.selection import check_copyable
from tests.records.samples import expected, random_plant
from tests.records.support import DEAD_LETTERS, T0, Kafka, Mirror, insert, meters, pick

ROWS = [
    insert("d1", (0, "1, 'a'"), (1, "200, NULL"), (2, "300, 'c'")),
    insert("d2", (0, "400, 'd'"), tags="2"),
]


def assert_same_as_live(mirror, count):
    history, live = mirror.history(), mirror.live(count)
    assert len(live) == count
    assert sorted((r.topic, r.key, r.raw, r.timestamp) for r in history) == sorted(
        (r.topic, r.key, r.raw, r.timestamp) for r in live
    )
    return history


@pytest.mark.parametrize("format_", ["avro", "json"])
@pytest.mark.parametrize("seed", range(6))
def test_every_type_is_exact(tdengine, seed, format_):
    topic, rows = random_plant(tdengine, random.Random(seed))

    history = assert_same_as_live(Mirror(tdengine, topic, format=format_), len(rows))

    assert sorted((r.value for r in history), key=lambda value: value["ts"]) == expected(rows, format_)


def test_a_copied_row_is_marked(tdengine):
    mirror = meters(tdengine, ROWS[1])
    source = f"plant/{mirror.topic.name}/{mirror.topic.vgroups[0]}/history"

    assert [r.headers for r in mirror.history()] == [{"tmq.source": source, "tmq.backfill": "true"}]
    quiet = Mirror(tdengine, mirror.topic.name, source_header=False)
    assert [r.headers for r in quiet.history()] == [{"tmq.backfill": "true"}]


@pytest.mark.parametrize(
    "settings",
    [
        {"key": ["site", "g", "v"], "fields": {"site": "a"}, "tags": False},
        {"columns": {"exclude": ["note"], "rename": {"v": "volts", "g": "group"}}, "key": "none"},
        {
            "charset": "bytes",
            "timestamps": "long",
            "kafka_timestamp": "row",
            "kafka_topic": "{name}.{stable}",
        },
    ],
)
def test_the_mapping_shapes_it_alike(tdengine, settings):
    assert_same_as_live(meters(tdengine, *ROWS, **settings), 4)


def test_a_database_topic_copies_supertables_and_normal_tables_from_each_vgroup(tdengine):
    mirror = meters(
        tdengine,
        "CREATE STABLE `Odd One` (`at time` TIMESTAMP, `温度` DOUBLE) TAGS (info JSON)",
        "CREATE STABLE unused (ts TIMESTAMP, v INT) TAGS (g INT)",
        "CREATE TABLE plain (ts TIMESTAMP, n BIGINT)",
        "CREATE TABLE empty (ts TIMESTAMP, n BIGINT)",
        insert("plain", (0, "7"), stable=None),
        insert("`it's \\ 设备`", (0, "1.5"), stable="`Odd One`", tags="""'{"a": 1.5, "b": "温"}'"""),
        insert("bare", (0, "2.5"), stable="`Odd One`", tags="NULL"),
        *(insert(f"d{n}", (n, "1, 'a'")) for n in range(8)),
        definition="DATABASE {database}",
        vgroups=2,
    )

    assert_same_as_live(mirror, 11)

    placed = tdengine.vgroups(mirror.topic.database)
    for vgroup in mirror.topic.vgroups:
        copied = {record.key.decode() for record in mirror.read(mirror.chunks(vgroup))}
        assert copied == {table for table in placed if placed[table] == vgroup} - {"empty"}


@pytest.mark.parametrize(
    ("definition", "count"),
    [
        ("STABLE m WHERE g = 2", 1),
        ("SELECT ts, tbname, v FROM m WHERE v = 1 OR g = 2", 2),
        ("SELECT *, tbname FROM m WHERE note IS NOT NULL AND v > 1", 2),
        ("SELECT tbname, v * 2, v, v, NULL, 'Text', 1, g AS place, ts FROM m", 4),
        ("SELECT v AS ts, ts AS moment, tbname FROM m WHERE tbname IN ('d1', 'd3')", 3),
        ("SELECT tbname, * FROM d1", 3),
    ],
)
def test_a_topics_filter_and_select_list_apply(tdengine, definition, count):
    tdengine.database()
    tdengine.execute("CREATE STABLE m (ts TIMESTAMP, v INT, note VARCHAR(16)) TAGS (g INT)")
    tdengine.execute("CREATE TABLE d1 USING m TAGS (1)")
    mirror = Mirror(tdengine, tdengine.topic(definition))
    tdengine.execute(*ROWS)

    history = assert_same_as_live(mirror, count)

    assert sorted(r.raw for r in mirror.history(rows_per_s=1)) == sorted(r.raw for r in history)


def test_a_star_keeps_the_columns_that_the_topic_was_made_with(tdengine):
    later = "ALTER STABLE m ADD COLUMN later INT"
    mirror = meters(tdengine, later, insert("d1", (0, "1, 'a', 2")), definition="SELECT *, tbname FROM m")

    (record,) = assert_same_as_live(mirror, 1)

    assert record.value == {"tbname": "d1", "ts": T0, "v": 1, "note": "a", "g": 1}


def test_a_json_tag_and_its_members_keep_their_digits(tdengine):
    mirror = meters(
        tdengine,
        insert("d1", (0, "1"), tags="""'{"a": 1.5e-12, "b": "温", "c": 1e20, "d": 3}'"""),
        insert("d2", (0, "1"), tags="NULL"),
        table="CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (info JSON)",
        definition="SELECT ts, tbname, info, info->'a' AS a, info->'b' b, info->'d', info->'z' AS z FROM m",
    )

    history = assert_same_as_live(mirror, 2)

    assert {record.value["a"] for record in history} == {"1.5e-12", None}


@pytest.mark.parametrize(
    ("selected", "missing"),
    [("ts, v", "without tbname,"), ("tbname, v AS ts", "without ts,"), ("v", "without tbname and ts,")],
)
def test_a_query_topic_that_does_not_identify_its_rows_is_refused(tdengine, selected, missing):
    mirror = meters(tdengine, definition=f"SELECT {selected} FROM m")

    with pytest.raises(StopError, match=missing):
        check_copyable(mirror.topic)
    with pytest.raises(StopError, match=missing):
        mirror.history()


@pytest.mark.parametrize("definition", ["STABLE m", "SELECT ts, tbname, v, note FROM m"])
def test_a_bad_row_stops_the_copy_or_becomes_a_dead_letter(tdengine, definition):
    mirror = meters(
        tdengine,
        insert("d1", (0, "1, 'a'"), (1, "2, 'é'"), (2, "3, 'é'")),
        definition=definition,
        charset="ascii",
        on_bad_row="stop",
    )
    with pytest.raises(StopError, match=r"table 'd1'.*'note' is not valid text"):
        mirror.history()

    mirror = Mirror(tdengine, mirror.topic.name, charset="ascii", on_bad_row="dead_letter")
    history = mirror.history(rows_per_s=1)

    assert pick([r.value for r in history if r.topic != DEAD_LETTERS], "v") == [1]
    letters = [r for r in history if r.topic == DEAD_LETTERS]
    live = [r for r in mirror.live(3) if r.topic == DEAD_LETTERS]
    fields = "reason", "stable", "columns", "tags"
    assert pick([r.value for r in letters], *fields) == pick([r.value for r in live], *fields)
    assert [(r.value["table"], r.headers["tmq.backfill"]) for r in letters] == [("d1", "true")] * 2
    assert letters[0].key != letters[1].key


def test_a_row_too_large_for_kafka_is_a_bad_row(tdengine):
    mirror = meters(
        tdengine,
        insert("d1", (0, f"'{'x' * 3000}'")),
        table="CREATE STABLE m (ts TIMESTAMP, note VARCHAR(3000)) TAGS (g INT)",
        kafka=Kafka(Limits(max_bytes=2000)),
        on_bad_row="stop",
    )

    with pytest.raises(StopError, match=r"max\.message\.bytes"):
        mirror.history()

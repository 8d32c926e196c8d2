"""The records of a changelog, one by one."""

from datetime import UTC, datetime

import pytest

from tests.changelog.plant import InlineChangelog

FIRST_MS, LAST_MS = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * 1000 for year in (1000, 9999))


def test_a_write_a_delete_new_tags_and_a_drop(model):
    inline = InlineChangelog(model, fields={"site": "a"}, key=["site", "tbname"])
    now = inline.now
    for sql in (
        f"INSERT INTO d1 USING m TAGS (1) VALUES ({now}, 5, 'n') ({now + 2}, 6, 'n')",
        f"DELETE FROM d1 WHERE ts >= {now} AND ts <= {now + 2}",
        "ALTER TABLE d1 SET TAG g = 2",
        "DROP TABLE d1",
    ):
        inline.sql(sql)
        inline.catch_up()

    empty = {"tbname": "d1", "v": None, "note": None, "g": None, "site": "a", "_unset": None, "_op": "delete"}
    write = empty | {"ts": now, "v": 5, "note": "n", "g": 1, "_op": "write", "_until": None}
    assert [record.value for record in inline.changes] == [
        write,
        write | {"ts": now + 2, "v": 6},
        empty | {"ts": now, "_until": now + 2},
        empty | {"ts": LAST_MS, "_until": FIRST_MS, "g": 2, "_unset": "v,note"},
        empty | {"ts": FIRST_MS, "_until": LAST_MS},
    ]
    assert {record.key for record in inline.changes} == {b'["a","d1"]'}
    assert len({record.raw[:5] for record in inline.changes}) == 1
    assert list(inline.changes[0].value) == [
        "tbname",
        "ts",
        "v",
        "note",
        "g",
        "site",
        "_unset",
        "_op",
        "_until",
    ]


@pytest.mark.parametrize(
    ("settings", "first", "last"),
    [
        ({"format": "json"}, "1000-01-01T00:00:00.000Z", "9999-01-01T00:00:00.000Z"),
        ({"format": "json", "timestamps": "long"}, str(FIRST_MS), str(LAST_MS)),
        ({"format": "connect-json"}, FIRST_MS, LAST_MS),
        ({"timestamp_unit": "us"}, FIRST_MS * 1000, LAST_MS * 1000),
        ({"timestamp_unit": "ns"}, 1 - 2**63, 2**63 - 1),
        ({"timestamp_name": "at"}, FIRST_MS, LAST_MS),
    ],
)
def test_all_time_in_each_format_and_unit(model, settings, first, last):
    inline = InlineChangelog(model, **settings)
    inline.insert("d1", inline.now)
    inline.catch_up()
    inline.sql("DROP STABLE m")
    inline.restart()
    inline.catch_up()

    write, delete = (record.value.get("payload", record.value) for record in inline.changes)
    assert list(write) == list(delete)
    assert (delete[settings.get("timestamp_name", "ts")], delete["_until"]) == (first, last)


def test_a_delete_in_a_finer_unit_covers_the_same_rows(model):
    inline = InlineChangelog(model, timestamp_unit="us")
    inline.insert("d1", inline.now, inline.now + 1, inline.now + 2)
    inline.sql(f"DELETE FROM d1 WHERE ts = {inline.now + 1}")
    inline.catch_up()
    assert sorted(key[1] for key in inline.copy) == [inline.now * 1000, (inline.now + 2) * 1000]


def test_columns_with_the_names_of_its_fields_are_escaped(model):
    inline = InlineChangelog(
        model, "CREATE STABLE m (ts TIMESTAMP, `_op` INT, `_until` VARCHAR(4)) TAGS (g INT)"
    )
    inline.insert("d1", inline.now, v=7)
    inline.catch_up()
    (write,) = (record.value for record in inline.changes)
    assert (write["_op"], write["_x005F_op"], write["_x005F_until"]) == ("write", 7, "n")


@pytest.mark.parametrize("settings", [{"columns": {"exclude": ["g"]}}, {"tags": False}])
def test_new_tags_that_are_left_out_stay_out(model, settings):
    inline = InlineChangelog(model, **settings)
    inline.insert("d1", inline.now)
    inline.catch_up()
    inline.sql("ALTER TABLE d1 SET TAG g = 123456")
    inline.catch_up()
    assert inline.changes
    assert not any("g" in record.value or 123456 in record.value.values() for record in inline.changes)


def test_a_table_that_is_not_mirrored_gets_no_record(model):
    inline = InlineChangelog(model, tables={"exclude": ["secret"]})
    for table in ("d1", "secret"):
        inline.insert(table, inline.now)
    inline.compare_tables()
    for sql in ("ALTER TABLE secret SET TAG g = 2", "DELETE FROM m", "DROP STABLE m"):
        inline.sql(sql)
        inline.catch_up()
    assert {record.value["tbname"] for record in inline.changes} == {"d1"}


def test_a_mapping_that_becomes_a_changelog_deletes_the_rows_that_it_sent_before(inline):
    inline.configure()
    inline.restart()
    inline.insert("d1", inline.now)
    inline.catch_up()
    assert "_op" not in inline.records.pop().value

    inline.configure(changelog=True)
    inline.restart()
    inline.catch_up()
    inline.sql("DROP STABLE m")
    inline.catch_up()
    assert inline.deletes == [("d1", FIRST_MS, LAST_MS)]

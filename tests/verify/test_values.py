"""Every type and every setting that shapes a record must pass, and a changed value must not."""

import pytest

from tests.verify.mirror import T0, finding

TYPES = {
    "b BOOL": ("true", "false"),
    "i8 TINYINT": ("-128", "127"),
    "u32 INT UNSIGNED": ("4294967295", "0"),
    "i64 BIGINT": (str(2**63 - 1), str(2**63 - 2)),
    "u64 BIGINT UNSIGNED": (str(2**64 - 1), str(2**64 - 2)),
    "f FLOAT": ("0.1", "0.10000001"),
    "d DOUBLE": ("-0.0", "0.0"),
    "t TIMESTAMP": ("-1", "-2"),
    "vc VARCHAR(20)": ("'tab\\t\\n温'", "''"),
    "nc NCHAR(8)": ("'北京 😀'", "'北京'"),
    "vb VARBINARY(8)": ("'\\x00ff00'", "'\\x00ff'"),
    "geo GEOMETRY(50)": ("'POINT(1 2)'", "'POINT(2 1)'"),
    "small DECIMAL(10, 2)": ("0", "0.01"),
    "big DECIMAL(38, 10)": (f"'-{'9' * 28}.0123456789'", f"'-{'9' * 28}.0123456788'"),
    "`odd name_x0041` VARCHAR(60000)": ("'a'", "'b'"),
    "bl BLOB": ("'\\x0001'", "'\\x0002'"),
}
SETTINGS = {
    "avro": ("ms", {}),
    "registry": ("ns", {"record_name": "plant.{stable}", "key": ["tbname", "k"], "timestamps": "long"}),
    "json": ("us", {"format": "json", "charset": "bytes", "key": ["info", "k"]}),
    "json-ns": ("ns", {"format": "json", "source_header": False, "key": "none"}),
    "json-numbers": ("ms", {"format": "json", "json_numbers": True, "timestamp_unit": "us"}),
    "finer-unit": ("ms", {"timestamp_unit": "ns", "kafka_topic": "{name}.{table}"}),
    "connect-json": ("ms", {"format": "connect-json"}),
    "line": ("us", {"format": "line", "fields": {"site": "a b"}}),
    "tdengine-line": ("ns", {"format": "tdengine-line"}),
    "tdengine-json": ("ms", {"format": "tdengine-json"}),
}


@pytest.mark.parametrize("case", SETTINGS)
def test_every_type_matches_and_the_least_change_does_not(mirror, request, case):
    precision, settings = SETTINGS[case]
    if case == "registry":
        mirror.config["schema_registry"] = {"url": request.getfixturevalue("registry").url}
    mirror.tdengine.database(precision=precision)
    # A table with a BLOB cannot have a composite key.
    has_blob = case == "avro" and mirror.tdengine.dialect.has_blobs
    types = {column: values for column, values in TYPES.items() if has_blob or "BLOB" not in column}
    key = "k INT" if case == "avro" else "k VARCHAR(4) COMPOSITE KEY"
    mirror.execute(f"CREATE STABLE `M 1` (ts TIMESTAMP, {key}, {', '.join(types)}) TAGS (info JSON)")
    mirror.map("STABLE `M 1`", on_bad_row="dead_letter", **settings)
    time = T0 * 1000 ** ("ms", "us", "ns").index(precision) + 1
    values = [first for first, _ in types.values()]
    mirror.execute(
        """CREATE TABLE d1 USING `M 1` TAGS ('{"b": "温", "a": 0.1, "c": 1e20}')""",
        "CREATE TABLE d2 USING `M 1` TAGS (NULL)",
        f"INSERT INTO d2 VALUES ({time}, '1', {', '.join(['NULL'] * len(types))})",
        f"INSERT INTO d1 VALUES ({time}, '1', {', '.join(values)}) ({time + 1}, '2', {', '.join(values)})",
    )
    mirror.carry(3)
    mirror.execute(f"INSERT INTO d1 VALUES ({time}, '1', {', '.join(other for _, other in types.values())})")

    report = mirror.shows("--append-only", different=1, verified=2)

    (example,) = finding(report, "different")["examples"]
    assert len(example["fields"]) == len(types)


def test_lines_are_merged_as_their_readers_merge_them(mirror):
    mirror.tdengine.database()
    mirror.execute("CREATE STABLE m (ts TIMESTAMP, v INT, s VARCHAR(4)) TAGS (g INT, place VARCHAR(8))")
    mirror.map("STABLE m", format="line")
    rows = " ".join(f"({T0 + n}, {n}, 'a')" for n in range(3))
    mirror.execute(
        f"INSERT INTO d1 USING m TAGS (1, 'un\\nfit') VALUES {rows}",
        f"INSERT INTO d1 (ts, v) VALUES ({T0}, 7)",
        f"INSERT INTO d1 VALUES ({T0 + 1}, 7, NULL)",
    )
    mirror.carry(5)

    mirror.shows("--append-only", verified=2, null_omitted=1)


@pytest.mark.parametrize(("old", "new"), [(b"m,", b"x,"), (b"v=1i", b"v=1"), (b"g=1", b"g=2")])
def test_a_line_with_another_measurement_type_or_tag_is_different(mirror, old, new):
    mirror.meters(format="line")
    mirror.write([1])
    (record,) = mirror.take(1)
    mirror.send([record._replace(value=record.value.replace(old, new))])

    mirror.shows("--append-only", different=1)


def test_records_that_do_not_tell_their_row_are_refused(mirror):
    mirror.meters(format="tdengine-json", key="none")
    assert "Set `key: table`" in mirror.run().stderr

    mirror.tdengine.database(precision="us")
    mirror.execute("CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)")
    mirror.map("STABLE m", timestamp_unit="ms", truncate_timestamps=True)
    assert "with `truncate_timestamps`" in mirror.run().stderr


def test_a_database_topic_is_compared_as_the_mapping_filters_and_renames_it(mirror):
    mirror.meters(
        "DATABASE {database}",
        vgroups=2,
        kafka_topic="{name}.{stable}",
        tables={"exclude": "skip*"},
        stables={"exclude": "hidden"},
        columns={"exclude": "s", "rename": {"v": "1 value"}},
        tags=False,
        kafka_timestamp="row",
        key=["g"],
    )
    mirror.execute(
        "CREATE STABLE hidden (ts TIMESTAMP, v INT) TAGS (g INT)",
        "CREATE TABLE `plain é` (ts TIMESTAMP, g INT, v DOUBLE)",
        f"INSERT INTO h1 USING hidden TAGS (1) VALUES ({T0}, 1) `plain é` VALUES ({T0}, 1, 1.5)",
    )
    mirror.write([1], "skip1")
    mirror.write([1, 2])
    mirror.carry(3)
    mirror.execute(f"INSERT INTO d1 (ts, s) VALUES ({T0 + 1}, 'left out')", "ALTER TABLE d1 SET TAG g = 2")

    report = mirror.shows("--append-only", verified=3)

    assert (report["result"], report["notes"]) == ("match", ["Not compared: the records' Kafka timestamps."])


def test_a_query_topic_is_compared_with_its_select_list_and_filter(mirror):
    mirror.meters("SELECT v * 2, ts, tbname, s AS text, 'a,b' c, g, v, v FROM m WHERE v < 5 OR v IN (7, 8)")
    mirror.write(range(10))
    mirror.carry(7)
    mirror.execute(f"INSERT INTO d1 (ts, v) VALUES ({T0 + 1}, 1)")
    mirror.carry(1)
    mirror.write([2], value="99, 'has left'")
    mirror.write([3], value="3, 'unsent'")

    report = mirror.shows(verified=4, partial_write=1, maybe_deleted=1, different=1)

    (example,) = finding(report, "different")["examples"]
    assert example["fields"] == [{"name": "text", "expected": "unsent", "found": "s3"}]


def test_a_star_keeps_the_columns_that_the_table_had(mirror):
    mirror.meters("SELECT tbname, * FROM m", format="json", timestamps="long")
    mirror.write([1])
    mirror.execute("ALTER STABLE m ADD COLUMN later INT", f"INSERT INTO d1 VALUES ({T0 + 2}, 2, 'b', 2)")
    mirror.carry(2)

    mirror.shows(verified=2)


# The simulator has neither functions nor aliases of tables.
SELECTS = ["tbname, ts, k, info->'n', info->'s', info, NULL, d FROM j"]
SELECTS += [
    pytest.param(
        "x.ts AS `When`, x.tbname, x.k, concat(s, '温') c, now() FROM j x WHERE x.k > 0",
        marks=pytest.mark.real_tdengine,
    )
]


@pytest.mark.parametrize("select", SELECTS, ids=lambda select: select[:6])
def test_selected_members_constants_and_functions(mirror, select):
    mirror.tdengine.database()
    mirror.execute(
        "CREATE STABLE j (ts TIMESTAMP, k INT COMPOSITE KEY, s VARCHAR(4), d DECIMAL(9, 3)) TAGS (info JSON)",
        """CREATE TABLE j1 USING j TAGS ('{"n": 0.123456789012, "s": "温"}')""",
    )
    mirror.map(f"SELECT {select}")
    mirror.execute(f"INSERT INTO j1 VALUES ({T0}, 1, 'abcd', 1.5) ({T0}, 2, NULL, NULL)")
    mirror.carry(2)

    mirror.shows("--append-only", verified=2)

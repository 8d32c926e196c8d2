"""The catalog's answers."""

import json
import math

import pytest

from bridge.blocks.cells import rows_of
from bridge.blocks.columns import Column, Type
from bridge.errors import ResubscribeError, RetryError, StopError
from bridge.tdengine.errors import MissingError
from bridge.tdengine.sql import identifier
from tests.support.waiting import eventually

ODD_NAMES = ["Odd `Name`", "it's", 'say "x"', "设备 1", "back\\slash"]


def stables_of(catalog, database, tables):
    found = {}
    for (vgroup,) in catalog.system("ins_vgroups", ["vgroup_id"], db_name=database):
        named = catalog.stables_of(database, vgroup, tables)
        assert named.items() <= catalog.tables_in(database, vgroup, 100_000).items()
        found |= named
    return found


def tag_rows(catalog, *question):
    return sorted(row for scan in catalog.tags(*question) for row in rows_of(scan))


def dropped(catalog, topic, force):
    try:
        catalog.drop_group(topic, "Site-1.m", force)
    except RetryError as error:
        # A rebalance may still be under way.
        if "0x03D3" in str(error):
            return False
        raise
    return True


def test_each_kind_of_topic_is_described(server):
    database = server.database(vgroups=2, precision="us", wal_retention_period=7200)
    server.execute("CREATE STABLE `Meters` (ts TIMESTAMP, v INT) TAGS (g INT)")
    names = [
        server.topic(f"SELECT ts, v FROM {database}.`Meters` WHERE v > 1"),
        server.topic("STABLE `Meters`", with_meta=True),
        server.topic(f"DATABASE {database}"),
    ]
    catalog = server.catalog()

    topics = [catalog.topic(name) for name in names]

    assert [(t.kind, t.table, t.with_meta) for t in topics] == [
        ("query", "Meters", False),
        ("stable", "Meters", True),
        ("database", None, False),
    ]
    assert {(t.database, t.precision, t.wal_retention_s, len(t.vgroups)) for t in topics} == {
        (database, 1, 7200, 2)
    }
    assert set(topics[0].vgroups) == server.source(names[0]).assignment().keys()
    with pytest.raises(StopError, match="does not exist"):
        catalog.topic("missing")


def test_a_group_with_a_member_is_dropped_only_by_force(server):
    topic, catalog = server.topic(f"DATABASE {server.database(vgroups=2)}"), server.catalog()
    source = server.source(topic, "Site-1.m")
    assert len(eventually(lambda: catalog.topic(topic).leaders)) == 2
    assert catalog.group_vgroups(topic, "Site-1.m") == set(catalog.topic(topic).vgroups)

    with pytest.raises(RetryError, match="0x03EC"):
        eventually(lambda: dropped(catalog, topic, force=False))
    eventually(lambda: dropped(catalog, topic, force=True))

    with pytest.raises(ResubscribeError):
        eventually(lambda: source.poll(0.1))
    assert len(server.source(topic, "Site-1.m").assignment()) == 2


def test_the_ids_of_a_supertable_that_was_never_altered_are_known_on_every_version(server):
    database = server.database()
    server.execute("CREATE STABLE m (ts TIMESTAMP, d DECIMAL(10, 2)) TAGS (g INT)")

    assert server.catalog().columns_by_id(database, "m") == {
        1: Column("ts", Type.TIMESTAMP),
        2: Column("d", Type.DECIMAL64, 10, 2),
    }


def test_columns_are_described_by_name_and_by_an_id_that_is_never_reused(server):
    database = server.database()
    server.execute(
        "CREATE STABLE m (ts TIMESTAMP, k VARCHAR(8) COMPOSITE KEY, gone INT, u INT UNSIGNED,"
        " small DECIMAL(10, 2), big DECIMAL(30, 5)) TAGS (site NCHAR(4))",
        "CREATE TABLE d1 USING m TAGS ('a')",
        "ALTER STABLE m DROP COLUMN gone",
        "ALTER STABLE m ADD COLUMN gone DOUBLE",
    )
    columns = {
        1: Column("ts", Type.TIMESTAMP),
        2: Column("k", Type.VARCHAR),
        4: Column("u", Type.INT_UNSIGNED),
        5: Column("small", Type.DECIMAL64, 10, 2),
        6: Column("big", Type.DECIMAL, 30, 5),
        8: Column("gone", Type.DOUBLE),
    }
    catalog, has_ids = server.catalog(), server.dialect.lists_column_ids

    for table in ("m", "d1"):
        description = catalog.describe(database, table)
        assert description.columns == tuple(columns.values())
        assert description.tags == (Column("site", Type.NCHAR),)
        assert catalog.columns_by_id(database, table) == (columns if has_ids else None)


def test_what_is_missing_is_told_from_a_failure(server):
    database = server.database()
    server.execute("CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)")
    catalog = server.catalog()

    assert catalog.describe(database, "missing") is None
    assert catalog.describe("missing", "m") is None
    assert not catalog.columns_by_id(database, "missing")
    assert stables_of(catalog, database, ["missing"]) == {}
    assert catalog.tags(database, "missing", ["g"], ["d1"]) is None
    assert catalog.tags(database, "m", ["missing"], ["d1"]) is None
    assert tag_rows(catalog, database, "m", ["g"], ["missing"]) == []
    for sql, code in [
        (f"DESCRIBE {database}.missing", "0x2603"),
        (f"SELECT TAGS missing FROM {database}.m", "0x2602"),
        ("DESCRIBE missing.m", "0x0388"),
    ]:
        with pytest.raises(MissingError, match=code):
            catalog.rows(sql)


def test_tables_with_odd_names_are_found(server):
    database = server.database()
    server.execute(
        "CREATE STABLE `S ``1` (ts TIMESTAMP, `_unset` INT) TAGS (`x y` INT)",
        "CREATE TABLE plain (ts TIMESTAMP, v INT)",
        *[f"CREATE TABLE {identifier(n)} USING `S ``1` TAGS ({at})" for at, n in enumerate(ODD_NAMES)],
    )
    catalog = server.catalog()

    assert catalog.stables(database) == ["S `1"]
    expected = dict.fromkeys(ODD_NAMES, "S `1") | {"plain": None}
    assert stables_of(catalog, database, [*ODD_NAMES, "plain"]) == expected
    assert dict(tag_rows(catalog, database, "S `1", ["x y"], ODD_NAMES)) == {
        name: at for at, name in enumerate(ODD_NAMES)
    }


def test_tags_are_exact_and_current(server):
    database = server.database()
    server.execute(
        "CREATE STABLE m (ts TIMESTAMP, v INT)"
        " TAGS (n BIGINT UNSIGNED, d DOUBLE, s NCHAR(4), b VARBINARY(4))",
        f"CREATE TABLE d1 USING m TAGS ({2**64 - 1}, {math.pi}, 'old', '\\x00ff') d2 USING m (n) TAGS (1)",
        "ALTER TABLE d1 SET TAG s = '北京'",
        "CREATE STABLE j (ts TIMESTAMP, v INT) TAGS (info JSON)",
        """CREATE TABLE j1 USING j TAGS ('{"b": "温度", "a": 1.5}')""",
    )
    catalog = server.catalog()

    assert tag_rows(catalog, database, "m", ["n", "d", "s", "b"], ["d1", "d2"]) == [
        ("d1", 2**64 - 1, math.pi, "北京", b"\x00\xff"),
        ("d2", 1, None, None, None),
    ]
    ((_, info),) = tag_rows(catalog, database, "j", ["info"], ["j1"])
    assert json.loads(info) == {"a": 1.5, "b": "温度"}


def test_thousands_of_tables_are_looked_up_at_once(server):
    database = server.database(vgroups=2)
    tags = {f"d{number}": number for number in range(2500)}
    server.execute(
        "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)",
        "CREATE TABLE " + " ".join(f"{name} USING m TAGS ({g})" for name, g in tags.items()),
    )
    del tags["d7"]
    catalog = server.catalog()

    assert stables_of(catalog, database, list(tags)) == dict.fromkeys(tags, "m")
    assert tags.items() <= dict(tag_rows(catalog, database, "m", ["g"], list(tags))).items()


def test_a_supertable_whose_name_the_catalog_garbles_is_not_taken_for_another(server):
    server.database()
    for name in ("s", "`s``x`"):
        server.execute(f"CREATE STABLE {name} (ts TIMESTAMP, v INT) TAGS (g INT)")
    topic = server.topic("STABLE `s``x`")

    if server.real:
        with pytest.raises(StopError, match="which supertable"):
            server.catalog().topic(topic)
    else:
        assert server.catalog().topic(topic).table == "s`x"

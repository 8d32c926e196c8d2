"""Every row comes once, in bounded chunks, from whichever repair holds the cursor."""

import json
import random
from collections import Counter
from functools import partial

import pytest

from bridge.errors import RetryError, StopError
from bridge.mirror.holes import Hole
from bridge.repair import listing
from bridge.repair.cursor import Cursor, Rest
from bridge.tdengine.sql import literal
from tests.records.support import T0, Mirror, insert, meters, next_chunk, pick

DATABASE = "DATABASE {database}"


def fill(sizes, stable="m"):
    """One statement that gives each table its number of rows."""
    return "INSERT INTO " + " ".join(
        insert(table, *((at, f"{at}, 'a'") for at in range(size)), stable=stable).removeprefix("INSERT INTO ")
        for table, size in sizes.items()
    )


def rows_of(sizes):
    return Counter((table, T0 + at) for table, size in sizes.items() for at in range(size))


def copied(records):
    return Counter(pick([record.value for record in records], "tbname", "ts"))


def share(chunk):
    return chunk.rest.share if chunk.rest else 1


def watched(mirror):
    """A list that gains each statement of the mirror's repairs, with the rows of its answer."""
    catalog, asked = mirror.server.catalog(), []
    blocks = catalog.blocks

    def spy(sql):
        answer = blocks(sql)
        asked.append((sql, sum(int.from_bytes(block.data[8:12], "little") for block in answer)))
        return answer

    catalog.blocks = spy
    mirror.repair = partial(mirror.repair, catalog=catalog)
    return asked


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_tables_of_mixed_sizes_come_once(tdengine, monkeypatch, seed, restart):
    monkeypatch.setattr(listing, "PAGE_TABLES", 7)
    rng = random.Random(seed)
    sizes = {f"d{n}": rng.choice([1, 1, 1, 2, 3, 19, 20, 21, 40, 75]) for n in range(30)}
    other = {f"{name}x": size for name, size in list(sizes.items())[:8]}
    plain = {f"p{n}": size for n, size in enumerate([1, 45, *[1] * 7])}
    mirror = meters(
        tdengine,
        "CREATE STABLE a (ts TIMESTAMP, v INT, note VARCHAR(16)) TAGS (g INT)",
        *(f"CREATE TABLE {name} (ts TIMESTAMP, v INT, note VARCHAR(16))" for name in plain),
        fill(sizes),
        fill(other, "a"),
        fill(plain, None),
        definition=DATABASE,
    )

    chunks = list(mirror.chunks(restart=restart, rows_per_s=20))

    assert copied(mirror.read(chunks)) == rows_of(sizes | other | plain)
    assert max(chunk.output.rows for chunk in chunks) <= 30
    shares = [share(chunk) for chunk in chunks]
    assert shares == sorted(shares)
    assert 0.2 < shares[len(shares) // 2] < 0.8
    assert shares[-1] == 1


def test_small_tables_share_their_statements(tdengine):
    sizes = {f"d{n}": 2 for n in range(1500)}
    mirror = meters(tdengine, fill(sizes))
    asked = watched(mirror)

    assert copied(mirror.history()) == rows_of(sizes)
    assert len(asked) < 15


def test_a_large_table_is_read_once_and_in_order(tdengine):
    mirror = meters(tdengine, fill({"d1": 3000}), commit_bytes=5000)
    asked = watched(mirror)

    chunks = list(mirror.chunks())

    assert pick([r.value for r in mirror.read(chunks)], "v") == list(range(3000))
    assert max(chunk.output.size for chunk in chunks) < 2 * 5000
    assert sum(rows for _, rows in asked) < 3000 * 1.1
    done = 0
    for chunk in chunks:
        done += chunk.output.rows
        assert share(chunk) == pytest.approx(done / 3000)


def test_wide_columns_bound_an_answer_even_after_narrow_rows(tdengine):
    rows = [(at, "'a'") for at in range(2500)]
    table = "CREATE STABLE m (ts TIMESTAMP, note VARCHAR(60000)) TAGS (g INT)"
    mirror = meters(
        tdengine, *(insert("d1", *rows[at : at + 500]) for at in range(0, 2500, 500)), table=table
    )
    asked = watched(mirror)

    assert len(mirror.history()) == 2500
    assert max(rows for _, rows in asked) * 60000 < 70e6


@pytest.mark.parametrize(
    ("type_", "keys"),
    [
        ("INT", [-(2**31), -1, 0, 1, 2, 3, 2**31 - 1]),
        ("BIGINT", [-(2**63), -(2**63) + 1, -1, 0, 2**63 - 3, 2**63 - 2, 2**63 - 1]),
        ("BIGINT UNSIGNED", [0, 1, 2**63 - 1, 2**63, 2**64 - 3, 2**64 - 2, 2**64 - 1]),
        ("VARCHAR(8)", ["", "a", "a'", "ab", "b", "B\\", "é"]),
    ],
)
@pytest.mark.parametrize("limit", [1, 3, 8])
def test_composite_keys_are_not_cut_apart(tdengine, type_, keys, limit):
    rows = [(at, key) for at, count in enumerate([2, 7, 1, 3, 7]) for key in keys[:count]]
    spelled = [(at, f"{literal(key) if isinstance(key, str) else key}, 0") for at, key in rows]
    table = f"CREATE STABLE m (ts TIMESTAMP, k {type_} COMPOSITE KEY, v INT) TAGS (g INT)"
    mirror = meters(tdengine, insert("d1", *spelled[::2]), table=table)
    tdengine.execute(f"FLUSH DATABASE {mirror.topic.database}", insert("d1", *spelled[1::2]))

    chunks = list(mirror.chunks(restart=True, rows_per_s=limit))

    found = pick([record.value for record in mirror.read(chunks)], "ts", "k")
    assert sorted(found) == sorted((T0 + at, key) for at, key in rows)
    assert max(chunk.output.rows for chunk in chunks) <= limit * 1.5


@pytest.mark.parametrize("limit", [2, None])
def test_a_range_includes_its_start_and_not_its_end(tdengine, limit):
    start = T0 * 10**6 + 1
    tdengine.database(precision="ns")
    tdengine.execute("CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)")
    for table in ("d1", "d2"):
        values = " ".join(f"({start + at}, {at})" for at in range(-2, 9))
        tdengine.execute(f"INSERT INTO {table} USING m TAGS (1) VALUES {values}")

    records = Mirror(tdengine, tdengine.topic("STABLE m")).history(
        from_time=start, to_time=start + 5, rows_per_s=limit
    )

    assert copied(records) == Counter((table, start + at) for table in ("d1", "d2") for at in range(5))


def test_a_bound_beyond_64_bits_does_not_reach_the_server(tdengine):
    tdengine.database(precision="ns")
    tdengine.execute(
        "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)",
        f"INSERT INTO d1 USING m TAGS (1) VALUES ({T0 * 10**6}, 1)",
    )
    mirror = Mirror(tdengine, tdengine.topic("STABLE m"))
    asked = watched(mirror)

    records = mirror.history(from_time=-(10**20), to_time=10**20 + 1)

    assert copied(records) == Counter([("d1", T0 * 10**6)])
    assert asked and not any(str(10**20) in sql for sql, _ in asked)


@pytest.mark.parametrize(
    ("asked", "settings", "tables"),
    [
        (("d1",), {}, {"d1"}),
        (("d*", "p"), {}, {"d1", "d2", "p"}),
        (("a",), {}, {"x1"}),
        (("m", "x?"), {"tables": {"exclude": "d2"}}, {"d1", "x1"}),
        ((), {"stables": {"exclude": ["m", "p"]}}, {"x1"}),
        (("' OR 1 = 1 --",), {}, set()),
    ],
)
def test_the_request_and_the_mapping_choose_tables(tdengine, monkeypatch, asked, settings, tables):
    monkeypatch.setattr(listing, "PAGE_TABLES", 2)
    mirror = meters(
        tdengine,
        "CREATE STABLE a (ts TIMESTAMP, v INT, note VARCHAR(16)) TAGS (g INT)",
        "CREATE TABLE p (ts TIMESTAMP, v INT, note VARCHAR(16))",
        fill({"d1": 1, "d2": 1}),
        fill({"x1": 1}, "a"),
        fill({"p": 1}, None),
        definition=DATABASE,
        **settings,
    )

    assert copied(mirror.history(tables=asked)) == rows_of(dict.fromkeys(tables, 1))


@pytest.mark.parametrize("restart", [False, True])
def test_tables_that_come_and_go_do_not_disturb_the_others(tdengine, restart):
    steady = {"d2": 25, "d4": 2, "d6": 25, "d8": 2}
    mirror = meters(
        tdengine,
        "CREATE STABLE b (ts TIMESTAMP, v INT, note VARCHAR(16)) TAGS (g INT)",
        "CREATE STABLE z (ts TIMESTAMP, v INT, note VARCHAR(16)) TAGS (g INT)",
        fill(steady | {"d1": 25, "d3": 2, "d5": 2}),
        fill({"z1": 5}, "z"),
        definition=DATABASE,
    )
    chunks = mirror.chunks(restart=restart, rows_per_s=10)
    records = mirror.read([next(chunks)])
    assert {record.key for record in records} == {b"d1"}

    tdengine.execute("DROP TABLE d1", "DROP TABLE d3", "DROP TABLE d5", "DROP STABLE z")
    tdengine.execute(fill({"d0": 3, "d7": 3}), fill({"d1": 25, "d5": 2}, "b"))
    later = mirror.read(chunks)

    assert copied(record for record in later if record.key != b"d7") == rows_of(steady)


def test_writers_do_not_keep_a_copy_from_ending(tdengine):
    mirror = meters(tdengine, fill({"d1": 30}))
    records = []

    for turn, chunk in enumerate(mirror.chunks(restart=True, rows_per_s=10)):
        records += mirror.read([chunk])
        tdengine.execute(insert("d1", *((100 + 20 * turn + at, "0, 'new'") for at in range(20))))

    assert copied(records) == rows_of({"d1": 30})


def test_each_chunk_has_the_columns_of_its_moment(tdengine):
    mirror = meters(tdengine, fill({"d1": 40}))
    chunks = mirror.chunks(rows_per_s=10)
    records = mirror.read([next(chunks)])
    for statements in (
        ["ALTER STABLE m ADD COLUMN extra DECIMAL(9, 2)", insert("d1", (15, "'1.25'"), columns="extra")],
        ["ALTER STABLE m DROP COLUMN note", "ALTER STABLE m ADD COLUMN note BIGINT"],
        [insert("d1", (35, "7"), columns="note"), "ALTER STABLE m RENAME TAG g place"],
    ):
        tdengine.execute(*statements)
        records += mirror.read([next(chunks)])

    values = [record.value for record in records + mirror.read(chunks)]
    assert pick(values, "v") == list(range(40))
    assert pick(values[5::10], "note", "extra", "note_bigint", "g", "place", "_unset") == [
        ("a", None, None, 1, None, None),
        ("a", 1.25, None, 1, None, None),
        (None, None, None, 1, None, None),
        (None, None, 7, None, 1, None),
    ]


@pytest.mark.parametrize("change", [["DROP COLUMN note"], ["DROP COLUMN note", "ADD COLUMN note BIGINT"]])
def test_a_change_between_description_and_statement_is_read_again(tdengine, change):
    mirror = meters(tdengine, fill({"d1": 3}))
    catalog = tdengine.catalog()
    describe, pending = catalog.describe, [f"ALTER STABLE m {step}" for step in change]

    def late(*names):
        description = describe(*names)
        tdengine.execute(*pending)
        pending.clear()
        return description

    catalog.describe = late
    chunk = next_chunk(mirror.repair(Hole("backfill"), catalog=catalog))

    assert pick([r.value for r in mirror.read([chunk])], "v", "note") == [(0, None), (1, None), (2, None)]


def test_a_failure_at_any_statement_loses_nothing(simulator):
    sizes = {"d1": 2, "d2": 12, "d3": 1, "d4": 1}
    mirror = meters(simulator, fill(sizes))
    asked = watched(mirror)
    mirror.history(rows_per_s=5)
    assert len(asked) > 8

    for failing in range(len(asked)):
        catalog, turns = simulator.catalog(), iter(range(1000))

        def flaky(sql, blocks=catalog.blocks, turns=turns, failing=failing):
            if next(turns) == failing:
                raise RetryError("the server is busy")
            return blocks(sql)

        catalog.blocks = flaky
        repair, chunks, failures = mirror.repair(Hole("backfill", rows_per_s=5), catalog=catalog), [], 0
        while not (chunks and chunks[-1].is_last):
            try:
                chunks.append(next_chunk(repair))
            except RetryError:
                failures += 1
        assert (copied(mirror.read(chunks)), failures) == (rows_of(sizes), 1)


def test_a_chunk_that_was_read_and_not_sent_is_read_again(tdengine):
    sizes = {"d1": 12, "d2": 1, "d3": 12}
    mirror = meters(tdengine, fill(sizes))
    repair, chunks = mirror.repair(Hole("backfill", rows_per_s=10)), []
    while not (chunks and chunks[-1].is_last):
        assert repair.read([])
        chunks.append(next_chunk(repair))

    assert copied(mirror.read(chunks)) == rows_of(sizes)


def test_only_a_backfill_takes_its_tables_for_patterns(tdengine):
    mirror = meters(tdengine, fill({"d1": 1, "`d?`": 1}))

    assert copied(mirror.history(cause="delete", tables=("d?",))) == rows_of({"d?": 1})
    assert copied(mirror.history(cause="delete", tables=("m",))) == rows_of({"d1": 1, "d?": 1})
    assert copied(mirror.history(tables=("d?",))) == rows_of({"d1": 1, "d?": 1})


def test_the_stored_format_of_the_cursor():
    text = '{"format":1,"stable":"m","table":"d1","rest":{"first":1,"next":5,"last":9,"key":"ff"}}'
    cursor = Cursor("m", "d1", Rest(1, 5, 9, "ff"))

    assert (Cursor.loads(text), cursor.dumps()) == (cursor, text)
    with pytest.raises(StopError, match="has format 2"):
        Cursor.loads('{"format":2}')


@pytest.mark.parametrize(
    "change",
    [{"table": 1}, {"rest": []}, {"rest": {"first": 1}}, {"format": "1"}]
    + [
        {"rest": {"first": 1, "next": 2, "last": 3} | bad}
        for bad in ({"next": "2"}, {"last": 0}, {"key": "'"})
    ],
)
def test_a_damaged_cursor_is_refused(change):
    with pytest.raises(StopError, match=r"cannot be read.*--cancel"):
        Cursor.loads(json.dumps({"format": 1, "stable": None, "table": "t", "rest": None} | change))

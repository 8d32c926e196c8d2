"""A cursor that names rows gives just those."""

import json
from dataclasses import asdict

import pytest

from bridge.errors import RetryError, StopError
from bridge.repair import named_rows
from bridge.repair.named_rows import NamedRow
from tests.history.test_chunks import DATABASE, fill, share, watched
from tests.records.support import T0, meters, next_chunk, pick


def request(rows, rows_per_s=None):
    return asdict(named_rows.hole_of(rows, rows_per_s))


@pytest.mark.parametrize("definition", [DATABASE, "STABLE m", "SELECT tbname, * FROM m WHERE v < 25"])
def test_just_the_named_rows_come_once_from_whichever_repair(tdengine, definition):
    mirror = meters(tdengine, fill({"d1": 30, "d2": 30, "d3": 30}), definition=definition)
    rows = [NamedRow("m", "d1", "missing", T0 + at, None) for at in range(0, 24, 2)]
    rows += [NamedRow("m", table, "different", T0 + 7, None) for table in ("d1", "d2")]
    gone = [NamedRow("m", "d2", "missing", T0 + 99, None), NamedRow("m", "dropped", "missing", T0, None)]

    chunks = list(mirror.chunks(restart=True, **request(rows + gone, rows_per_s=5)))

    records = mirror.read(chunks)
    assert [(r.value["tbname"], r.headers["tmq.repair"], r.value["ts"]) for r in records] == [
        row[1:4] for row in rows
    ]
    assert not any("tmq.backfill" in record.headers for record in records)
    assert max(chunk.output.rows for chunk in chunks) < 10
    assert [share(chunk) for chunk in chunks] == sorted(share(chunk) for chunk in chunks)


@pytest.mark.parametrize(
    ("kind", "keys", "named"),
    [("BIGINT", ["-1", "2", "3"], [-1, 3]), ("VARCHAR(8)", ["'é\\''", "'b'", "'c'"], ["c3a927", "63"])],
)
def test_rows_of_one_time_are_told_apart_by_their_key(tdengine, kind, keys, named):
    values = " ".join(f"({T0 + t}, {key}, {10 * t + v})" for t in range(2) for v, key in enumerate(keys))
    table = f"CREATE TABLE p (ts TIMESTAMP, k {kind} PRIMARY KEY, v INT)"
    mirror = meters(tdengine, f"INSERT INTO p VALUES {values}", table=table, definition=DATABASE)
    rows = [NamedRow(None, "p", "missing", T0 + at, key) for at, key in enumerate(named)]

    assert pick([record.value for record in mirror.history(**request(rows))], "v") == [0, 12]
    # As if the table had been made again with another key.
    assert not mirror.history(**request([rows[0]._replace(key=None)]))


def test_after_a_failure_it_asks_for_one_row(tdengine, monkeypatch):
    mirror = meters(tdengine, fill({"d1": 4}))
    hole = named_rows.hole_of([NamedRow("m", "d1", "missing", T0 + n, None) for n in range(4)], None)
    asked, repair = watched(mirror), mirror.repair(hole)

    def time_out(*_):
        raise RetryError("no answer")

    with monkeypatch.context() as patch, pytest.raises(RetryError):
        patch.setattr("bridge.repair.selection.Selection.of_rows", time_out)
        next_chunk(repair)
    next_chunk(repair)

    assert next(rows for sql, rows in asked if "tbname IN" in sql) == 1


@pytest.mark.parametrize(
    "entry",
    [
        ["m", "d1", "missing", ["1) OR (1"], []],
        ["m", "d1", "missing", [1], ["' OR '"]],
        ["m", "d1", "missing", [1, 2], [1]],
        ["m", "d1", "other", [1], []],
        ["m", "d1", "missing", [], []],
        ["m"],
    ],
)
def test_a_damaged_list_is_refused(entry):
    cursor = json.dumps(json.loads(named_rows.dumps([])) | {"rows": [entry]})

    with pytest.raises(StopError, match="backfill MAPPING --cancel"):
        named_rows.loads(cursor)


@pytest.mark.parametrize("tables", [1, 50_000])
def test_a_cursor_is_filled_up_to_its_limit(tables):
    rows = [NamedRow("m", f"d{n % tables}", "missing", T0 + 1000 * n, None) for n in range(50_000)]

    cursor = named_rows.hole_of(rows[: named_rows.fitting(rows)], None).cursor

    assert named_rows.MAX_CURSOR_BYTES / 2 < len(cursor) <= named_rows.MAX_CURSOR_BYTES

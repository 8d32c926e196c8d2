"""Aggregates and arithmetic. With TDENGINE_URL, the real server must give the same answers."""

import pytest

from bridge.devstack.admin import StatementError
from tests.source.reading import T0

MAX = 2**63 - 1
TIME = "CAST(ts AS BIGINT)"
ANSWERS = {
    "SELECT v % 3, v & 255, u & 7, v * 2 + 1, v % 0 FROM {db}.a": [
        (-1.0, 249, 7, -13.0, None),
        (0.0, 255, 3, 2.0**64, None),
        (0.0, 255, None, 2.0**64, None),
    ],
    "SELECT 1 + 2 * 3 & 4, 6 & 3 + 1, 2 * 7 % 4, (1 + 2) * 3, ts % 7 FROM {db}.b": [(4, 4, 2.0, 9.0, 6.0)],
    "SELECT CAST(u AS BIGINT), CAST(f AS BIGINT), CAST(b AS BIGINT), CAST(s AS BIGINT), CAST(d AS BIGINT)"
    " FROM {db}.a": [(-1, -1, 1, 12, 2), (3, -MAX - 1, 0, 0, -3), (None, 2, None, None, None)],
    "SELECT COUNT(*), COUNT(s), SUM(v), SUM(u), SUM(v & 3), MIN(v), MAX(f) FROM {db}.m": [
        (4, 2, -9, 2, 7, -7, 1e30)
    ],
    f"SELECT FIRST(ts), LAST(ts), MIN({TIME}), SUM({TIME} % 1000) FROM {{db}}.m": [
        (T0, T0 + 1600, T0, 1105.0)
    ],
    f"SELECT tbname, COUNT(*), SUM(v) FROM {{db}}.m WHERE ts > {T0 + 5} PARTITION BY tbname": [
        ("a", 2, -2),
        ("b", 0, None),
        ("e", 0, None),
    ],
    f"SELECT tbname, SUM(v) FROM {{db}}.m WHERE ts > {T0 + 5} PARTITION BY tbname": [("a", -2)],
    "SELECT tbname, COUNT(*) FROM {db}.m WHERE ts >= 0 AND tbname IN ('b', 'e', 'no') PARTITION BY tbname": [
        ("b", 1),
        ("e", 0),
    ],
    "SELECT tbname, _wstart, COUNT(*), COUNT(v) FROM {db}.m PARTITION BY tbname INTERVAL(1s)": [
        ("a", T0, 1, 1),
        ("a", T0 + 1000, 2, 2),
        ("b", T0, 1, 0),
    ],
    f"SELECT _wstart, COUNT(*) FROM {{db}}.m WHERE ts < {T0 + 1600} INTERVAL(700)": [
        (T0 - 400, 2),
        (T0 + 1000, 1),
    ],
    "SELECT COUNT(*), SUM(v) FROM {db}.m WHERE tbname IN ('no')": [(0, None)],
    "SELECT SUM(v) FROM {db}.m WHERE ts < 5": [],
    "SELECT _wstart, COUNT(*) FROM {db}.m WHERE ts < 5 INTERVAL(1s)": [],
    "SELECT tbname, COUNT(*) FROM {db}.e": [("e", 0)],
}
REFUSALS = {
    "SELECT MIN(ts) FROM m": 0x2802,
    "SELECT SUM(b) FROM m": 0x2802,
    "SELECT tbname, COUNT(*) FROM m": 0x260C,
    "SELECT _wstart, COUNT(*) FROM m": 0x2658,
}


@pytest.fixture
def database(tdengine):
    name = tdengine.database(vgroups=2)
    tdengine.execute(
        "CREATE STABLE m (ts TIMESTAMP, v BIGINT, u BIGINT UNSIGNED, f DOUBLE, b BOOL, s VARCHAR(9),"
        " d DECIMAL(10, 2)) TAGS (g INT)",
        "CREATE TABLE a USING m TAGS (1) b USING m TAGS (2) e USING m TAGS (3)",
        f"INSERT INTO a VALUES ({T0}, -7, {2**64 - 1}, -1.7, true, '12x', 1.55)"
        f" ({T0 + 1500}, {MAX}, 3, 1e30, false, 'x', -2.5) ({T0 + 1600}, {MAX}, NULL, 2.5, NULL, NULL, NULL)"
        f" b (ts) VALUES ({T0 + 5})",
    )
    return name


def test_answers(tdengine, database):
    catalog = tdengine.catalog()

    def answer(sql):
        rows = list(catalog.rows(sql.format(db=database)))
        return sorted(rows) if "PARTITION" in sql else rows

    assert {sql: answer(sql) for sql in ANSWERS} == ANSWERS


@pytest.mark.usefixtures("database")
def test_refusals(tdengine):
    def code(sql):
        with pytest.raises(StatementError) as caught:
            tdengine.execute(sql)
        return caught.value.code

    assert {sql: code(sql) for sql in REFUSALS} == REFUSALS

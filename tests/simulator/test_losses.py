"""Where the WAL and the stored rows disagree. With TDENGINE_URL, the real server must show the same."""

import pytest

from bridge.devstack.admin import StatementError
from bridge.devstack.simulator.losses import losing, stale_insert
from tests.source.reading import T0, meters, read_through, values, write

LAST = 99_999


def delivered(server, topic):
    write(server, [LAST], "d9")
    return values(*read_through(server.source(topic), LAST))[:-1]


def stored(server, database):
    return sorted(v for (v,) in server.catalog().rows(f"SELECT v FROM {database}.m") if v != LAST)


@pytest.mark.dialect(selects_into_stables=True)
@pytest.mark.parametrize("definition", ["STABLE m", "SELECT ts, v FROM m"])
def test_an_insert_of_a_query_into_a_new_table_shows_one_row_of_its_first_entry(tdengine, definition):
    database, topic = meters(tdengine, definition)
    tdengine.execute(
        "CREATE TABLE src (ts TIMESTAMP, v INT)",
        "INSERT INTO src VALUES " + " ".join(f"({T0 + n}, {n})" for n in range(100)),
        "INSERT INTO m (tbname, g, ts, v) SELECT 'new', 1, ts, v FROM src",
        "INSERT INTO m (tbname, g, ts, v) SELECT 'new', 1, ts, v FROM src WHERE v IN (7, 8)",
        "INSERT INTO new SELECT ts, v FROM src WHERE v IN (20, 21)",
    )

    assert delivered(tdengine, topic) == [0, 7, 8, 20, 21]
    assert stored(tdengine, database) == list(range(100))


def test_chosen_rows_are_stored_and_never_delivered(simulator):
    database, topic = meters(simulator, with_meta=True)

    with losing(simulator.sim, database, lambda table, time: table == "d2" or time == T0 + 1):
        write(simulator, range(3))
        write(simulator, [3], "d2")
    write(simulator, [4], "d2")

    assert delivered(simulator, topic) == [0, 2, 4]
    assert stored(simulator, database) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("change", "code", "in_tmq", "in_tables"),
    [
        ("ALTER STABLE m ADD TAG t INT", None, [1, 2], [1, 2]),
        ("ALTER STABLE m ADD COLUMN y INT", None, [1, 2, 1, 2], [1, 2]),
        ("ALTER STABLE m DROP COLUMN x", 0x2602, [1, 2], []),
        ("DROP TABLE d2", 0x2603, [1], []),
    ],
)
def test_an_insert_that_the_vnode_rejects_is_delivered(simulator, change, code, in_tmq, in_tables):
    database, topic = meters(simulator)
    simulator.execute(
        "ALTER STABLE m ADD COLUMN x INT", "CREATE TABLE d1 USING m TAGS (1) d2 USING m TAGS (1)"
    )
    sql = f"INSERT INTO d1 (ts, v, x) VALUES ({T0}, 1, 0) d2 (ts, v, x) VALUES ({T0}, 2, 0)"
    send = stale_insert(simulator.sim, database, sql)
    simulator.execute(change)

    if code:
        with pytest.raises(StatementError) as caught:
            send()
        assert caught.value.code == code
    else:
        send()

    simulator.execute(f"INSERT INTO d1 (ts, v) VALUES ({T0 + 1}, {LAST})")
    assert values(*read_through(simulator.source(topic), LAST))[:-1] == in_tmq
    assert stored(simulator, database) == in_tables

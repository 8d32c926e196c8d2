"""A topic's SQL gives a query what it gives TMQ, or the topic is described with a problem.

On a real server these bite only if taosd and its client have different time zones.
"""

import pytest

from bridge.blocks.cells import rows_of
from bridge.blocks.scan import scan_payload
from bridge.errors import StopError
from bridge.tdengine.zones import zone_problem
from tests.source.reading import next_message

MIDNIGHT = "'2026-03-01 00:00:00'"
HOURS = [1_772_323_200_000 + hour * 3_600_000 for hour in range(-24, 24)]
SHANGHAI = "Asia/Shanghai (CST, +0800)"


@pytest.fixture
def hourly(tdengine):
    """A table for each hour around midnight, with that time in its row and its tag."""
    if not tdengine.real:
        tdengine.sim.zone = "Asia/Shanghai"
    database = tdengine.database()
    tdengine.execute(
        "CREATE STABLE m (ts TIMESTAMP, seen TIMESTAMP) TAGS (built TIMESTAMP)",
        *(f"CREATE TABLE d{time} USING m TAGS ({time})" for time in HOURS),
        "INSERT INTO " + " ".join(f"d{time} VALUES ({time}, {time})" for time in HOURS),
    )
    return database


def compare(tdengine, database, definition, condition):
    name = tdengine.topic(f"{definition} WHERE {condition}")
    catalog, source = tdengine.catalog(), tdengine.source(name)
    assert getattr(catalog.topic(name), "zone_problem", None) is None
    queried = sorted(time for (time,) in catalog.rows(f"SELECT ts FROM {database}.m WHERE {condition}"))
    # This row passes each filter, and ends the reading.
    last = HOURS[-1] + 1
    tdengine.execute(f"INSERT INTO d{HOURS[-1]} VALUES ({last}, {last})")
    streamed = []
    while last not in streamed:
        streamed += [row[0] for row in rows_of(scan_payload(next_message(source).payload))]

    assert 0 < len(queried) < len(HOURS)
    assert sorted(streamed) == [*queried, last]


@pytest.mark.parametrize(
    ("definition", "column"),
    [("SELECT ts FROM m", "ts"), ("SELECT ts FROM m", "seen"), ("STABLE m", "built")],
)
def test_a_time_without_an_offset_is_read_in_the_servers_zone(tdengine, hourly, definition, column):
    compare(tdengine, hourly, definition, f"{column} >= {MIDNIGHT}")


@pytest.mark.real_tdengine
@pytest.mark.parametrize(
    "condition",
    [
        f"ts IN ({MIDNIGHT}) OR ts > {HOURS[-1]}",
        f"ts >= CAST({MIDNIGHT} AS TIMESTAMP)",
        f"ts >= TO_TIMESTAMP({MIDNIGHT}, 'yyyy-mm-dd hh24:mi:ss')",
        f"ts >= TO_UNIXTIMESTAMP({MIDNIGHT})",
        "ts >= TIMESTAMP '2026-03-01T00:00:00+05:30'",
        "TO_ISO8601(ts, '+08:00') LIKE '2026-03-02%'",
        f"TIMETRUNCATE(ts, 1d, 0) > {HOURS[0]}",
    ],
)
def test_functions_of_time_mean_the_same(tdengine, hourly, condition):
    compare(tdengine, hourly, "SELECT ts FROM m", condition)


@pytest.mark.real_tdengine
def test_the_zone_of_a_topics_creator_is_not_guessed(tdengine, hourly):
    query = tdengine.topic("SELECT tbname, ts, TO_ISO8601(ts) AS shown FROM m")
    stable = tdengine.topic(f"STABLE m WHERE built >= TIMESTAMP {MIDNIGHT}")

    assert "TO_ISO8601(ts, '+08:00')" in tdengine.catalog().topic(query).zone_problem
    with pytest.raises(StopError, match="Create the topic again with an offset"):
        tdengine.catalog().topic(stable)


def test_a_client_that_cannot_take_the_servers_zone_matters_only_to_sql_that_needs_it(simulator):
    simulator.sim.zone, simulator.sim.client_has_tzdata = "Asia/Shanghai", False
    simulator.database()
    simulator.execute("CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (built TIMESTAMP)")
    catalog = simulator.catalog()

    def describe(definition):
        return catalog.topic(simulator.topic(definition))

    assert describe("SELECT ts FROM m WHERE ts >= '2026-03-01T00:00:00+08:00'").zone_problem is None
    assert "Install tzdata" in describe(f"SELECT ts FROM m WHERE ts >= {MIDNIGHT}").zone_problem
    with pytest.raises(StopError, match="Install tzdata"):
        describe(f"STABLE m WHERE built >= {MIDNIGHT}")


def answering(session, server):
    return lambda sql: [(session,)] if "TIMEZONE()" in sql else [("timezone", server)]


@pytest.mark.parametrize(
    ("sql", "form"),
    [
        (f"ts > timestamp /* midnight */ {MIDNIGHT}", "TIMESTAMP literal"),
        ('ts > TIMESTAMP "2026-03-01T00:00:00.123"', "TIMESTAMP literal"),
        ("CONCAT(to_iso8601(TIMETRUNCATE(ts, 1s)), 'a')", "TO_ISO8601"),
        ("TIMETRUNCATE(ts, 1D) = ts", "TIMETRUNCATE"),
        ("TIMETRUNCATE(ts, 1w, 1) = ts", "TIMETRUNCATE"),
        ("ts > TIMESTAMP '2026-03-01T00:00:00Z'", None),
        ("TO_ISO8601(ts, '+01:00') > TIMETRUNCATE(ts, 1h) AND TIMETRUNCATE(ts, 1d, 0) = ts", None),
        ("note = 'to_iso8601(ts)' AND `timestamp` = 1", None),
    ],
)
def test_the_forms_that_take_the_creators_zone_are_named(sql, form):
    problem = zone_problem(sql, answering(SHANGHAI, SHANGHAI))

    assert form in problem if form else problem is None


@pytest.mark.parametrize(
    ("session", "servers", "agrees"),
    [
        ("Europe/London (BST, +0100)", "Europe/London (GMT, +0000)", True),
        (SHANGHAI, "n/a (CST, +0800)", True),
        ("Europe/London (UTC, +0000)", "Europe/London (GMT, +0000)", False),
        ("UTC (UTC, +0000)", "n/a (CST, +0800)", False),
    ],
)
def test_zones_are_compared_by_name_or_by_offset(session, servers, agrees):
    assert (zone_problem("ts >= TODAY()", answering(session, servers)) is None) == agrees

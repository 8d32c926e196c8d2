"""How long rows wait while tags change, and how often another client's statements fail meanwhile."""

import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from bench.latency import delays_ms, p99
from bench.measure import cpu_s, print_row
from bench.shapes import FLEET, Shape
from bench.stage import Stage, await_running
from bridge.devstack.admin import Admin, StatementError
from bridge.devstack.bridge_process import BridgeProcess

_PLANT = Shape("plant", 0, 1000, FLEET.columns, 1)
_VGROUPS = 2
_SECONDS = 60
_ROWS_A_SECOND = 1000
_DDL_PERIOD_S = 0.02
_FAILURES_IN = 5000


@dataclass(frozen=True, slots=True)
class _Case:
    name: str
    statement: Callable[[int], str] | None
    """The n-th change."""
    period_s: float = 1
    tables: int = _PLANT.tables
    most_ms: float | None = None
    """The target for the p99."""
    spare_tables: int = 0
    """Further ones, which get no rows. If there are any, there is one change for each."""
    inserts_a_second: int = 100
    """Each is a WAL entry of each vgroup, which a patching group reads with two round trips."""


def _set_tag(table: str, value: int) -> str:
    return f"ALTER TABLE {table} SET TAG feeder = {value}"


_SECONDLY = (
    _Case("no change", None),
    _Case("a tag of an unmirrored table every second", lambda n: _set_tag("other", n), most_ms=2000),
    _Case("a tag of one mirrored table every second", lambda n: _set_tag("hot", n), most_ms=2000),
    _Case(
        "a virtual table every second", lambda n: f"CREATE VTABLE v{n} (ts TIMESTAMP, v INT)", most_ms=2000
    ),
    _Case("a tag of another mirrored table every second", lambda n: _set_tag(f"d{n % _PLANT.tables}", n)),
)
_GATEWAY = _Case(
    "20,000 tables, each tagged once a minute",
    lambda n: _set_tag(f"d{n % 20_000}", n),
    period_s=60 / 20_000,
    tables=20_000,
    most_ms=15_000,
)
_BATCHING_GATEWAY = replace(_GATEWAY, inserts_a_second=10)


def tags(stage: Stage) -> bool:
    return False not in [_measure(stage, case, _SECONDS) for case in _SECONDLY]


def gateway(stage: Stage) -> bool:
    return False not in [_measure(stage, case, 2 * _SECONDS) for case in (_BATCHING_GATEWAY, _GATEWAY)]


def drops(stage: Stage) -> bool:
    case = _Case("20,000 tables dropped one by one", lambda n: f"DROP TABLE x{n}", 0, spare_tables=20_000)
    return _measure(stage, case, _SECONDS)


def ddl(stage: Stage) -> bool:
    cases = *_SECONDLY[1:3], replace(_BATCHING_GATEWAY, most_ms=None)
    return False not in [_measure(stage, case, 2 * _SECONDS, with_ddl=True) for case in cases]


def _measure(stage: Stage, case: _Case, seconds: float, with_ddl: bool = False) -> bool:
    """The changes begin with the rows, so the wait for the first new group is included."""
    shape, seconds, is_met = replace(_PLANT, tables=case.tables), seconds * stage.scale, True
    for transport, url in stage.urls.items():
        with stage.database(shape, _VGROUPS, filled=False) as database, stage.topic() as topic:
            _prepare(stage.url, database.name, case.spare_tables)
            with BridgeProcess(stage.config(database, topic, url)) as bridge, ThreadPoolExecutor() as pool:
                await_running([bridge], _VGROUPS)
                # The first rows pay for the schema and the tags.
                delays_ms(stage, database, topic, 0, _PLANT.tables, 0.1, case.tables // _PLANT.tables)
                stop, before_s, started = threading.Event(), cpu_s(bridge.process.pid), time.monotonic()
                where = stage.url, database.name, stop
                changes = pool.submit(_repeat, *where, case.statement, case.period_s, case.spare_tables)
                others = pool.submit(_repeat, *where, _ddl if with_ddl else None, _DDL_PERIOD_S)
                try:
                    rate = case.inserts_a_second
                    rows, inserts = _ROWS_A_SECOND // rate, round(seconds * rate)
                    delays = delays_ms(stage, database, topic, 1000, rows, 1 / rate, inserts)
                finally:
                    stop.set()
                took_s = time.monotonic() - started
                load = (cpu_s(bridge.process.pid) - before_s) / took_s
        figure = (
            f"median {statistics.median(delays):,.0f} ms, p99 {p99(delays):,.0f} ms, "
            f"most {max(delays):,.0f} ms; {changes.result()['done']:,} changes in {took_s:.0f} s, "
            f"{load:.0%} of a core"
        )
        verdicts = [p99(delays) < case.most_ms] if case.most_ms else []
        if with_ddl:
            tally = others.result()
            figure += f"; {tally['failed']} of another client's {tally.total():,} statements failed"
            verdicts.append(tally["failed"] * _FAILURES_IN < tally.total())
        if verdicts:
            figure += f"; target {'met' if all(verdicts) else 'MISSED'}"
        print_row(
            [f"1,000 rows in {case.inserts_a_second} inserts a second, {case.name}, {transport}", figure]
        )
        is_met &= all(verdicts)
    return is_met


def _prepare(url: str, database: str, spare_tables: int) -> None:
    with Admin(url) as admin:
        admin.execute(f"USE {database}")
        admin.execute("CREATE STABLE others (ts TIMESTAMP, v INT) TAGS (feeder INT)")
        admin.execute("CREATE TABLE other USING others TAGS (0) hot USING m TAGS ('', 0)")
        for first in range(0, spare_tables, 1000):
            clauses = (f"x{number} USING m TAGS ('', 0)" for number in range(first, first + 1000))
            admin.execute(f"CREATE TABLE {' '.join(clauses)}")


def _ddl(number: int) -> str:
    stable = f"s{number // 3}"
    return (
        f"CREATE STABLE {stable} (ts TIMESTAMP, v INT) TAGS (t INT)",
        f"ALTER STABLE {stable} ADD COLUMN w INT",
        f"DROP STABLE {stable}",
    )[number % 3]


def _repeat(
    url: str,
    database: str,
    stop: threading.Event,
    statement: Callable[[int], str] | None,
    period_s: float,
    most: int = 0,
) -> Counter[str]:
    """Runs one statement after another at a steady rate. One that fails is counted, and sent again."""
    tally = Counter[str]()
    with Admin(url) as admin:
        admin.execute(f"USE {database}")
        started = time.monotonic()
        while statement and not stop.wait(started + tally.total() * period_s - time.monotonic()):
            try:
                admin.execute_once(statement(tally["done"]))
            except StatementError:
                tally["failed"] += 1
            else:
                tally["done"] += 1
                if tally["done"] == most:
                    break
    return tally

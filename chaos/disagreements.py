"""Runs the statements after which TMQ lacks stored rows, and waits for the audit with its default settings.

TDengine loses the rows of racing creates only in a replicated database, which needs three nodes.
"""

import time
import urllib.request
from base64 import b64encode
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from threading import Barrier
from urllib.parse import urlsplit

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.admin import Admin
from bridge.devstack.meters import Meters
from bridge.devstack.reader import Reader
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_catalog
from chaos.kinds import Kind
from chaos.rig import NAME, Rig, TrialError, outcome, say, wait_for
from testbed.kafka import Kafka

_PROMISE_S = 300
_CLIENTS = 4
_NEW_TABLES = 300
_T0 = Meters.first_ms

Rows = Counter[tuple[str, int, int]]
"""Table, timestamp and value."""


def disagreements(url: str, kinds: list[Kind], replicas: int) -> bool:
    with ExitStack() as stack:
        rig = Rig(stack, url, Kafka(), vgroups=2, tables=1, kinds=kinds, replicas=replicas)
        catalog = stack.enter_context(closing(open_catalog(TDengineSettings(url=url))))
        bridge = rig.bridge()
        rig.wait_until_quiet([bridge])
        written = Rows()
        for write in (_insert_select, _racing_creates, _racing_series, _inserts_among_tags):
            written += write(rig)
        ended = time.monotonic()
        if (stored := _stored(rig, catalog)) != written:
            raise TrialError(f"TDengine stores {stored.total():,} rows, and {written.total():,} were written")

        owed = {kind: _owed(kind, written) for kind in rig.kinds}

        def arrived() -> bool:
            time.sleep(3)
            return not any(owed[kind] - _mirrored(rig, kind)[0] for kind in rig.kinds)

        wait_for(arrived, "the audit to send the missing rows", _PROMISE_S)
        say(f"Every row is in Kafka {time.monotonic() - ended:.0f} s after the last write")
        bridge.restart()
        since = time.time()

        def passed_again() -> bool:
            passes = [vgroup["audit"]["passed_at"] or 0 for vgroup in bridge.vgroups()]
            time.sleep(1)
            return len(passes) == rig.workers and min(passes) > since

        wait_for(passed_again, "another pass, after a kill", 2 * _PROMISE_S)
        rig.wait_until_quiet([bridge])
        return not [kind for kind in rig.kinds if not _judge(kind, owed[kind], *_mirrored(rig, kind))]


def _insert_select(rig: Rig) -> Rows:
    database, written = rig.meters.database, Rows()
    rig.execute(f"CREATE TABLE {database}.source (ts TIMESTAMP, voltage INT)")
    for first in range(0, 20_000, 5000):
        values = " ".join(f"({_T0 + n}, {n})" for n in range(first, first + 5000))
        rig.execute(f"INSERT INTO {database}.source VALUES {values}")
    written.update(("source", _T0 + n, n) for n in range(20_000))
    for rows in (100, 4096, 20_000):
        rig.execute(
            f"INSERT INTO {database}.meters (tbname, feeder, ts, voltage) "
            f"SELECT 'select_{rows}', 1, ts, voltage FROM {database}.source WHERE voltage < {rows}"
        )
        written.update((f"select_{rows}", _T0 + n, n) for n in range(rows))
    return written


def _racing_creates(rig: Rig) -> Rows:
    database = rig.meters.database
    with ExitStack() as stack:
        admins = [stack.enter_context(Admin(rig.url)) for _ in range(_CLIENTS)]
        return _race(
            "race",
            lambda client, table: admins[client].execute(
                f"INSERT INTO {database}.{table} USING {database}.meters (feeder) TAGS (1) "
                f"(ts, voltage) VALUES ({_T0 + client}, {client})"
            ),
        )


def _racing_series(rig: Rig) -> Rows:
    server = urlsplit(rig.url)
    address = (
        f"http://{server.hostname}:{server.port}/influxdb/v1/write?db={rig.meters.database}&precision=ms"
    )
    login = {"Authorization": "Basic " + b64encode(b"root:taosdata").decode()}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(client: int, table: str) -> None:
        line = f"series,name={table} voltage={client}i {_T0 + client}"
        opener.open(urllib.request.Request(address, line.encode(), login), timeout=60).close()

    send(0, "first")
    return _race("series", send) + Rows([("first", _T0, 0)])


def _race(prefix: str, send: Callable[[int, str], None]) -> Rows:
    tables, barrier = [f"{prefix}_{number}" for number in range(_NEW_TABLES)], Barrier(_CLIENTS, timeout=60)

    def run(client: int) -> None:
        for table in tables:
            barrier.wait()
            send(client, table)

    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(run, range(_CLIENTS)))
    return Rows((table, _T0 + client, client) for table in tables for client in range(_CLIENTS))


def _inserts_among_tags(rig: Rig) -> Rows:
    table = rig.meters.name(0)
    with Admin(rig.url) as admin:
        for n in range(500):
            admin.execute(f"INSERT INTO {rig.meters.database}.{table} (ts, voltage) VALUES ({_T0 + n}, {n})")
            for _ in range(3):
                rig.meters.set_tag(admin.execute, 0)
    return Rows((table, _T0 + n, n) for n in range(500))


def _stored(rig: Rig, catalog: Catalog) -> Rows:
    """Line protocol names its tables by a hash, so their rows go by the tag that was sent."""
    sources = {"meters": ("tbname", "ts"), "source": ("tbname", "ts"), "series": ("name", "_ts")}
    return Rows(
        row
        for source, (table, at) in sources.items()
        for row in catalog.rows(
            f"SELECT {table}, CAST({at} AS BIGINT), voltage FROM {rig.meters.database}.{source}"
        )
    )


def _owed(kind: Kind, written: Rows) -> Rows:
    others = () if kind.whole_database else ("source", "series", "first")
    return Rows(row for row in written if not row[0].startswith(others))


def _mirrored(rig: Rig, kind: Kind) -> tuple[Rows, Counter[str]]:
    """Also the repaired ones, by the first word of their table's name."""
    reader, rows, repaired = Reader(rig.kafka.admin_properties, name=NAME), Rows(), Counter[str]()
    for record in reader.stream(*(f"{kind}.{s}" for s in ("meters", "source", "series")), settled=False):
        value = record.value
        table = value.get("name") or value["tbname"]
        rows[table, value.get("_ts") or value["ts"], value["voltage"]] += 1
        repaired[table.partition("_")[0]] += "tmq.repair" in record.headers
    return rows, +repaired


def _judge(kind: Kind, owed: Rows, mirrored: Rows, repaired: Counter[str]) -> bool:
    say(
        f"{outcome(mirrored == owed)} {kind}: {owed.total():,} stored, {(owed - mirrored).total():,} lost, "
        f"{(mirrored - owed).total():,} repeated or surplus; repaired {dict(repaired)}"
    )
    return mirrored == owed

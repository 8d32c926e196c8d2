"""On three nodes, behind a proxy that strips blocks from TMQ's replies: the audit alone must mend the mirror.

Tables change, clients create tables by inserting at once, and the bridge and the vgroups' leaders are killed.
One mapping has the rows that are only appended, and another has all others. The audit has its defaults.
"""

import json
import random
import time
from collections import Counter
from contextlib import ExitStack, closing
from typing import Any

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.bridge_process import BridgeProcess, command
from bridge.devstack.reader import Reader, Record
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_catalog
from chaos.changes import Changes
from chaos.kinds import Kind
from chaos.lives import STABLES
from chaos.logged import APPENDED, REVISED, Log, Writers
from chaos.nodes import REPLICAS, await_whole, leader_of, nodes_of, without
from chaos.rig import NAME, Rig, TrialError, outcome, say, wait_for
from testbed.kafka import Kafka
from testbed.lossy_adapter import LossyAdapter

_APPENDS, _OTHERS = Kind.DATABASE, Kind.DATABASE_META
_TAG_PERIOD_S = 10
_AUDIT_PATIENCE_S = 600


def losses(url: str, seed: int, minutes: float, share: float) -> bool:
    if not url.startswith("ws://"):
        raise TrialError("This trial puts a proxy before taosAdapter: set TDENGINE_URL to ws://HOST:PORT.")
    with ExitStack() as stack:
        catalog = stack.enter_context(closing(open_catalog(TDengineSettings(url=url))))
        nodes_of(catalog)
        rig = Rig(stack, url, Kafka(), vgroups=2, tables=20, kinds=[_APPENDS, _OTHERS], replicas=REPLICAS)
        await_whole(catalog)
        rig.mappings[0]["stables"], rig.mappings[1]["stables"] = (
            {"include": [APPENDED]},
            {"exclude": [APPENDED]},
        )
        writers, changes = Writers(rig, seed), Changes(rig, seed, _TAG_PERIOD_S)
        proxy = stack.enter_context(LossyAdapter(url, share, seed))
        bridges = [rig.bridge(proxy.url), rig.bridge(proxy.url)]
        # The audit answers for the rows from its beginning on.
        await_audits(rig, bridges, until=None)
        with writers.running(), changes.running():
            struck = _strike(rig, catalog, bridges, writers, random.Random(seed), minutes)
        say(", ".join(f"{name} {count}" for name, count in sorted((struck + changes.done).items())))
        say(f"The proxy has stripped {proxy.stripped.total():,} rows of {len(proxy.stripped):,} tables")
        await_audits(rig, bridges, until=time.time() + 1)
        rig.wait_until_quiet(bridges)

        reader = Reader(rig.kafka.admin_properties, name=NAME)
        results = [
            judge_log(rig, catalog, writers.appended, reader.read(f"{_APPENDS}.{APPENDED}")),
            judge_log(rig, catalog, writers.revised, reader.read(f"{_OTHERS}.{REVISED}")),
            _judge_lives(changes, reader.read(*(f"{_OTHERS}.{stable}" for stable in STABLES))),
            _verify(rig, _APPENDS, "--strict", "--append-only")["result"] == "match",
            not any(map(_verify(rig, _OTHERS).get, ("missing", "different", "repeated", "unreadable"))),
        ]
        say(f"{outcome(all(results))}: seed {seed}")
        return all(results)


def _strike(
    rig: Rig,
    catalog: Catalog,
    bridges: list[BridgeProcess],
    writers: Writers,
    chance: random.Random,
    minutes: float,
) -> Counter[str]:
    struck, deadline = Counter[str](), time.monotonic() + minutes * 60
    while not struck or time.monotonic() < deadline:
        for bridge in bridges:
            rig.settle(bridges)
            time.sleep(chance.uniform(5, 20))
            say(f"Killing the bridge of {bridge.log.name}")
            bridge.restart()
            struck["bridges killed"] += 1
        rig.settle(bridges)
        node = leader_of(catalog, chance.choice(rig.vgroup_ids))
        with without(node, writers.between_appends()):
            say(f"Every vgroup commits {rig.await_progress():.1f} s after the kill of node {node}")
        struck["nodes killed"] += 1
        await_whole(catalog)
    return struck


def await_audits(rig: Rig, bridges: list[BridgeProcess], until: float | None) -> None:
    """Until every vgroup's audit runs, and has covered the rows up to this time."""
    audits: list[dict[str, Any]] = []

    def done() -> bool:
        time.sleep(1)
        audits[:] = [vgroup["audit"] for bridge in bridges for vgroup in bridge.vgroups()]
        through = [a for a in audits if a["state"] == "running" and (a["audited_until"] or 0) >= (until or 0)]
        return len(through) == len(audits) == rig.workers

    try:
        wait_for(done, "the audit", _AUDIT_PATIENCE_S)
    finally:
        say(f"The audits: {json.dumps(audits)}")


def judge_log(rig: Rig, catalog: Catalog, log: Log, records: list[Record]) -> bool:
    rows = catalog.rows(f"SELECT tbname, CAST(ts AS BIGINT), v FROM {rig.meters.database}.{log.stable}")
    verdict = log.judge({(table, at): value for table, at, value in rows}, records)
    repairs = [record for record in records if "tmq.repair" in record.headers]
    if not repairs:
        raise TrialError(f"No row of {log.stable} was repaired, so the trial shows nothing. Raise --share.")
    # A writer that is not held back while a node is killed may send an insert twice.
    passed = not (verdict.lost or verdict.altered or (verdict.repeated and log.stable == APPENDED))
    causes = Counter(record.headers["tmq.repair"] for record in repairs)
    say(f"{outcome(passed)} {log.stable}, with the repairs {dict(causes)}: {verdict}")
    if log.stable == APPENDED:
        slowest_ms = max(record.timestamp - record.value["ts"] for record in repairs)
        say(f"The slowest repair came {slowest_ms / 1000:.0f} s after its write")
    return passed


def _judge_lives(changes: Changes, records: list[Record]) -> bool:
    """Repaired rows come out of order. As with a query topic, a dropped table may lack any of its rows."""
    found = changes.lives.judge(records, STABLES, is_query=True)
    passed = not (found.verdict.lost or found.verdict.altered)
    say(
        f"{outcome(passed)} changing tables, {found.cut_short.total():,} rows dropped unsent: {found.verdict}"
    )
    return passed


def _verify(rig: Rig, kind: Kind, *options: str) -> dict[str, Any]:
    done = command(rig.configure(), "verify", kind, "--json", *options)
    if not done.stdout:
        raise TrialError(f"`verify` failed: {done.stderr}")
    (rig.folder / f"verify-{kind}.json").write_text(done.stdout)
    report: dict[str, Any] = json.loads(done.stdout)
    counts = {name: v for name, v in report.items() if isinstance(v, int)} | report["not_judged"]
    say(f"verify {kind} {' '.join(options)}: {report['result']}, exit {done.returncode}, {counts}")
    return report

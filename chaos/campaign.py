"""Seeded faults against three replicas and three brokers, judged by the writers' own log.

All kinds of mapping mirror one database at once. Meanwhile its tables are created, dropped and made again,
tags are set and supertables are altered. A table that is dropped may lack its last rows, if the bridge warns.
"""

import math
import os
import random
import re
import signal
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.bridge_process import BridgeProcess
from bridge.devstack.process import LOOPBACK
from bridge.devstack.reader import Reader, Record
from bridge.tdengine.connect import open_catalog
from chaos.changes import Changes
from chaos.faults import MISSED, RESTART_VARIABLES, Fault, Proxies, commit_interval_ms, faults_of, late_faults
from chaos.kinds import Kind
from chaos.late import LateRequests
from chaos.lives import PREFIX, STABLES
from chaos.nodes import REPLICAS, await_whole, leader_of, nodes_of, without
from chaos.rig import NAME, Rig, TrialError, outcome, say, wait_for
from testbed.kafka import Kafka
from testbed.late_requests import KafkaProxy
from testbed.proxy import Proxy
from testbed.registry import Registry

_FAULTS_A_ROUND = 50
_LONGEST_PAUSE_S = 2
_TAKEOVERS = signal.SIGKILL, signal.SIGTERM
"""Each round ends with these, which count as faults too."""


@dataclass(frozen=True, slots=True)
class Options:
    seed: int
    faults: int
    rows_per_s: int
    minutes: float
    only: list[str]
    kinds: list[Kind]
    vgroups: int
    tag_period_s: float
    release: Path | None
    drops: bool
    late_share: float
    history_rows: int
    three_nodes: bool


def campaign(url: str, options: Options) -> bool:
    parts = urlsplit(url)
    if parts.scheme != "ws" or parts.hostname not in (LOOPBACK, "localhost") or not parts.port:
        raise TrialError(
            "The campaign puts a proxy before TDengine: set TDENGINE_URL to ws://127.0.0.1:PORT."
        )
    for name, variable in RESTART_VARIABLES.items():
        if not os.getenv(variable):
            say(f"Left out: {name}. Set {variable} to a command that does it.")
    kinds = options.kinds
    with ExitStack() as stack:
        kafka_proxy = stack.enter_context(KafkaProxy())
        proxies = Proxies(kafka_proxy, stack.enter_context(Proxy()), stack.enter_context(Proxy()))
        kafka = Kafka(brokers=3, proxy=proxies.kafka, properties={"log.cleaner.backoff.ms": 1000})
        replicas = REPLICAS if options.three_nodes else 1
        rig = Rig(stack, url, kafka, options.vgroups, tables=1000, kinds=kinds, replicas=replicas)
        if options.history_rows:
            rig.write_history(options.history_rows)
            # With no interruption the copy takes a second for each fault, so about half of them meet it.
            rate = options.history_rows / (options.vgroups * options.faults)
            rig.tune(start="history", history_rows_per_s=math.ceil(rate))
        # Apicurio's in-memory database locks up when a dozen workers register schemas at the same moment.
        os.environ["QUARKUS_THREAD_POOL_MAX_THREADS"] = "1"
        registry = stack.enter_context(Registry())
        registry_port = proxies.registry.forward(registry.port)
        rig.settings |= {
            "tdengine": {"url": f"ws://{LOOPBACK}:{proxies.tdengine.forward(parts.port)}"},
            "kafka": {"bootstrap_servers": kafka.proxied_bootstrap_servers},
            "schema_registry": {"url": registry.url.replace(f":{registry.port}/", f":{registry_port}/")},
        }
        rig.tune(commit_interval_ms=commit_interval_ms(rig))
        changes = Changes(rig, options.seed, options.tag_period_s, options.drops)
        urls = None, None, os.getenv("TDENGINE_NATIVE_URL")
        bridges = [rig.bridge(each, options.release) for each in urls]
        late = LateRequests(kafka, kafka_proxy)
        faults = faults_of(rig, bridges, proxies, changes, options.release) + late_faults(late)
        if options.three_nodes:
            faults.append(_leader_fault(rig, changes))
        trial = _Trial(rig, bridges, _chosen(faults, options.only), options)
        with rig.writing(options.seed, options.rows_per_s):
            rig.settle(bridges)
            with changes.running():
                trial.run(options.faults, time.monotonic() + options.minutes * 60)
        rig.wait_until_quiet(bridges)
        reader = Reader(kafka.admin_properties, registry.client(), NAME)
        offsets = [message.offset() or 0 for message in reader.messages(f"tmq-bridge.{NAME}.checkpoints")]
        say(f"The checkpoint topic keeps {len(offsets):,} records of {offsets[-1]:,} offsets")
        trial.report()
        say(str(late))
        say(", ".join(f"{name} {count}" for name, count in sorted(changes.done.items())))
        extra = rig.extra_copies()
        count = trial.struck.total()
        failed = [kind for kind in rig.kinds if not _judge(rig, changes, kind, reader, extra)]
        say(
            f"{outcome(not failed)}: seed {options.seed}, Kafka {kafka.version}, {count} faults, "
            f"{trial.late_struck} of them late requests"
        )
        return not failed


def _leader_fault(rig: Rig, changes: Changes) -> Fault:
    catalog = rig.stack.enter_context(closing(open_catalog(TDengineSettings(url=rig.url))))
    nodes_of(catalog)

    def strike(chance: random.Random) -> None:
        # As at a restart, an insert may be sent twice, so the short-lived tables rest.
        with changes.paused():
            with without(leader_of(catalog, chance.choice(rig.vgroup_ids))):
                time.sleep(chance.uniform(0, 10))
            await_whole(catalog)

    return Fault("tdengine leader killed", "tdengine", 1.5, strike)


def _judge(rig: Rig, changes: Changes, kind: Kind, reader: Reader, extra: Counter[tuple[int, int]]) -> bool:
    short_lived: list[Record] = []
    from_storage: Counter[str] = Counter()

    def of_meters() -> Iterator[Record]:
        for record in reader.stream(*(f"{kind}.{stable}" for stable in STABLES)):
            from_storage.update(record.headers.keys() & {"tmq.backfill", "tmq.repair"})
            if record.value["tbname"].startswith(PREFIX):
                short_lived.append(record)
            else:
                yield record

    verdict = rig.meters.judge(of_meters(), extra)
    lives = changes.lives.judge(
        short_lived, STABLES if kind.whole_database else STABLES[:1], kind is Kind.QUERY_TOPIC
    )
    verdict += lives.verdict
    unwarned = _unwarned(rig.folder, kind, set(lives.cut_short))
    passed = verdict.exact and not unwarned
    head, *examples = str(verdict).splitlines()
    say(
        f"{outcome(passed)} {kind}: {head}; {lives.cut_short.total():,} rows went unread with "
        f"{len(lives.cut_short)} dropped tables, {len(unwarned)} of them with no warning "
        f"{sorted(unwarned)[:5]}; {lives.untagged:,} rows of dropped tables have no tags; "
        f"{from_storage['tmq.backfill']:,} were copied and {from_storage['tmq.repair']:,} repaired"
        + "".join(f"\n{example}" for example in examples)
    )
    return passed


def _unwarned(folder: Path, kind: Kind, tables: set[str]) -> set[str]:
    """Those of the dropped tables that the mapping did not warn of. Logs outlast a kill; metrics do not."""
    warning = re.compile(rf" {kind}/\d+ had not read the WAL up to the drop of (.*?)(?: and (\d+) more)?\. ")
    found = [match for log in folder.glob("bridge-*.log") for match in warning.findall(log.read_text())]
    unnamed = tables - {table for names, _ in found for table in re.findall(r"'(\w+)'", names)}
    # A warning of many drops names only the first few.
    return unnamed if len(unnamed) > sum(int(more or 0) for _, more in found) else set()


def _chosen(faults: list[Fault], only: list[str]) -> list[Fault]:
    names = {fault.name for fault in faults}
    if unknown := set(only) - names:
        raise TrialError(f"No fault is named {min(unknown)!r}. Choose from: {', '.join(sorted(names))}.")
    return [fault for fault in faults if fault.name in only or not only]


class _Trial:
    def __init__(self, rig: Rig, bridges: list[BridgeProcess], faults: list[Fault], options: Options) -> None:
        self.struck: Counter[str] = Counter()
        self._rig = rig
        self._bridges = bridges
        self._faults = faults
        self._chance = random.Random(options.seed)
        self._late_share = options.late_share
        self._series: dict[str, list[float]] = defaultdict(list)

    @property
    def late_struck(self) -> int:
        return sum(self.struck[fault.name] for fault in self._faults if fault.is_late_request)

    def run(self, count: int, deadline: float) -> None:
        while self.struck.total() < count and time.monotonic() < deadline:
            self._storm(min(count - self.struck.total(), _FAULTS_A_ROUND))
            self._rig.settle(self._bridges)
            for number in _TAKEOVERS:
                self._time_takeover(self._chance.choice(self._bridges[1:]), number)
            self._sample()
            say(f"{self.struck.total()} faults, {self._rig.meters.written:,} rows")

    def report(self) -> None:
        say(", ".join(f"{name} {count}" for name, count in sorted(self.struck.items())))
        for name, values in self._series.items():
            in_order = " ".join(f"{value:.3g}" for value in values)
            say(f"{name}: median {statistics.median(values):.3g}, most {max(values):.3g} of {in_order}")

    def _storm(self, count: int) -> None:
        """The seed fixes the faults and their order on each target. Those on different targets overlap."""
        chance, futures = self._chance, list[Future[object]]()
        with ExitStack() as stack:
            pools = {f.target: stack.enter_context(ThreadPoolExecutor(1)) for f in self._faults}
            for fault in self._draw(count):
                futures.append(
                    pools[fault.target].submit(self._strike, fault, random.Random(chance.random()))
                )
                time.sleep(chance.uniform(0, _LONGEST_PAUSE_S))
        for future in futures:
            future.result()

    def _draw(self, count: int) -> list[Fault]:
        """Draws as many late requests as bring their share, by the round's end, up to the one asked for."""
        late = [fault for fault in self._faults if fault.is_late_request]
        others = [fault for fault in self._faults if not fault.is_late_request]
        due = math.ceil(self._late_share * (self.struck.total() + count + len(_TAKEOVERS)))
        late_count = min(max(due - self.late_struck, 0), count)
        drawn = []
        # `--only` can leave one of the two lists empty.
        for faults, wanted in (late or others, late_count), (others or late, count - late_count):
            drawn += self._chance.choices(faults, [fault.weight for fault in faults], k=wanted)
        self._chance.shuffle(drawn)
        return drawn

    def _strike(self, fault: Fault, chance: random.Random) -> None:
        say(f"  {fault.name} ({fault.target})")
        if fault.strike(chance) is not MISSED:
            self.struck[fault.name] += 1

    def _time_takeover(self, victim: BridgeProcess, number: signal.Signals) -> None:
        transport = (
            "native" if victim is self._bridges[2] and os.getenv("TDENGINE_NATIVE_URL") else "WebSocket"
        )
        started = time.monotonic()
        victim.process.send_signal(number)
        victim.process.wait(30)
        self._rig.await_progress()
        self._series[f"Seconds to resume after {number.name}, {transport}"].append(time.monotonic() - started)
        self.struck["bridge killed" if number == signal.SIGKILL else "bridge terminated"] += 1
        victim.restart()
        restart_s = wait_for(lambda: victim.metric("tmq_bridge_rows_total"), "the new process to mirror")
        self._series["Seconds from a start to its first rows"].append(restart_s)
        self._rig.settle(self._bridges)

    def _sample(self) -> None:
        bridge = self._bridges[0]
        names = []
        for thread in Path(f"/proc/{bridge.process.pid}/task").iterdir():
            with suppress(OSError):
                names.append((thread / "comm").read_text())
        self._series["MB of the oldest replica"].append(bridge.metric("process_resident_memory_bytes") / 1e6)
        self._series["Its threads"].append(len(names))
        # Its clients, sockets and threads grow with the vgroups that it owns, and should with nothing else.
        self._series["Its vgroups"].append(len(bridge.vgroups()))
        self._series["Its Kafka clients"].append(names.count("rdk:main\n"))
        self._series["Its sockets and files"].append(bridge.metric("process_open_fds"))

"""Seeded faults against three replicas and three brokers, judged by the writer's own log."""

import os
import random
import signal
import statistics
import time
from collections import Counter, defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from bridge.devstack.bridge_process import BridgeProcess
from bridge.devstack.kafka import Kafka
from bridge.devstack.process import LOOPBACK
from bridge.devstack.reader import Reader
from chaos.faults import MISSED, RESTART_VARIABLES, Fault, Proxies, faults_of
from chaos.rig import NAME, TOPIC, Rig, TrialError, say, wait_for
from testbed.proxy import Proxy
from testbed.registry import Registry

_FAULTS_A_ROUND = 50
_LONGEST_PAUSE_S = 2


def campaign(url: str, seed: int, count: int, rows_per_s: int, minutes: float, only: list[str]) -> bool:
    parts = urlsplit(url)
    if parts.scheme != "ws" or parts.hostname not in (LOOPBACK, "localhost") or not parts.port:
        raise TrialError(
            "The campaign puts a proxy before TDengine: set TDENGINE_URL to ws://127.0.0.1:PORT."
        )
    for name, variable in RESTART_VARIABLES.items():
        if not os.getenv(variable):
            say(f"Left out: {name}. Set {variable} to a command that does it.")
    with ExitStack() as stack:
        proxies = Proxies(*(stack.enter_context(Proxy()) for _ in range(3)))
        kafka = Kafka(brokers=3, proxy=proxies.kafka, properties={"log.cleaner.backoff.ms": 1000})
        rig = Rig(stack, url, kafka, vgroups=8, tables=1000)
        registry = stack.enter_context(Registry())
        registry_port = proxies.registry.forward(registry.port)
        rig.settings |= {
            "tdengine": {"url": f"ws://{LOOPBACK}:{proxies.tdengine.forward(parts.port)}"},
            "kafka": {"bootstrap_servers": kafka.proxied_bootstrap_servers},
            "schema_registry": {"url": registry.url.replace(f":{registry.port}/", f":{registry_port}/")},
        }
        # Three brokers on one machine cannot keep up with the default.
        rig.mapping["commit_interval_ms"] = 500
        bridges = [rig.bridge(), rig.bridge(), rig.bridge(os.getenv("TDENGINE_NATIVE_URL"))]
        trial = _Trial(rig, bridges, _chosen(faults_of(rig, bridges, proxies), only), random.Random(seed))
        with rig.writing(seed, rows_per_s):
            trial.run(count, time.monotonic() + minutes * 60)
        rig.wait_until_quiet(bridges)
        reader = Reader(kafka.admin_properties, registry.client(), NAME)
        verdict = rig.judge(reader.stream(TOPIC))
        offsets = [message.offset() or 0 for message in reader.messages(f"tmq-bridge.{NAME}.checkpoints")]
        say(f"The checkpoint topic keeps {len(offsets):,} records of {offsets[-1]:,} offsets")
        trial.report()
        say(f"Seed {seed}, Kafka {kafka.version}, {trial.struck.total()} faults: {verdict}")
        return verdict.exact


def _chosen(faults: list[Fault], only: list[str]) -> list[Fault]:
    names = {fault.name for fault in faults}
    if unknown := set(only) - names:
        raise TrialError(f"No fault is named {min(unknown)!r}. Choose from: {', '.join(sorted(names))}.")
    return [fault for fault in faults if fault.name in only or not only]


class _Trial:
    def __init__(
        self, rig: Rig, bridges: list[BridgeProcess], faults: list[Fault], chance: random.Random
    ) -> None:
        self.struck: Counter[str] = Counter()
        self._rig = rig
        self._bridges = bridges
        self._faults = faults
        self._chance = chance
        self._series: dict[str, list[float]] = defaultdict(list)

    def run(self, count: int, deadline: float) -> None:
        self._rig.settle(self._bridges)
        while self.struck.total() < count and time.monotonic() < deadline:
            self._storm()
            self._rig.settle(self._bridges)
            for number in (signal.SIGKILL, signal.SIGTERM):
                self._time_takeover(self._chance.choice(self._bridges[1:]), number)
            self._sample()
            say(f"{self.struck.total()} faults, {self._rig.meters.written:,} rows")

    def report(self) -> None:
        say(", ".join(f"{name} {count}" for name, count in sorted(self.struck.items())))
        for name, values in self._series.items():
            in_order = " ".join(f"{value:.3g}" for value in values)
            say(f"{name}: median {statistics.median(values):.3g}, most {max(values):.3g} of {in_order}")

    def _storm(self) -> None:
        """The seed fixes the faults and their order on each target. Those on different targets overlap."""
        chance, futures = self._chance, list[Future[object]]()
        with ExitStack() as stack:
            pools = {f.target: stack.enter_context(ThreadPoolExecutor(1)) for f in self._faults}
            for fault in chance.choices(self._faults, [f.weight for f in self._faults], k=_FAULTS_A_ROUND):
                futures.append(
                    pools[fault.target].submit(self._strike, fault, random.Random(chance.random()))
                )
                time.sleep(chance.uniform(0, _LONGEST_PAUSE_S))
        for future in futures:
            future.result()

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
        # The rest follow from these: it should have a client for each vgroup, and one more.
        self._series["Its vgroups"].append(len(bridge.vgroups()))
        self._series["Its Kafka clients"].append(names.count("rdk:main\n"))
        self._series["Its sockets and files"].append(bridge.metric("process_open_fds"))

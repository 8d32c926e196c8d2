"""How soon does each outage show? It kills taosd with TDENGINE_KILL, and starts it with TDENGINE_RESTART."""

import json
import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Page

from bridge.devstack.bridge_process import COMMAND, BridgeProcess
from bridge.devstack.process import LOOPBACK
from chaos.kinds import Kind
from chaos.rig import Rig, TrialError, outcome, say, wait_for
from testbed.browser import chromium
from testbed.kafka import Kafka
from testbed.proxy import Proxy

_TARGET_S = 10
_VARIABLES = ("TDENGINE_KILL", "TDENGINE_RESTART")


@dataclass(frozen=True, slots=True)
class _Outage:
    name: str
    begin: Callable[[], object]
    end: Callable[[], object]
    reports_itself: bool = True
    """The replica that it hits still answers on its own routes."""


class _Watch:
    """The latest line of `tmq-bridge status --watch --json`."""

    def __init__(self, stack: ExitStack, config: Path) -> None:
        self.state = ""
        arguments = [*COMMAND, "status", "--watch", "--json", "-c", str(config)]
        self._process = stack.enter_context(subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True))
        stack.callback(self._process.kill)
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        for line in self._process.stdout or ():
            self.state = json.loads(line)["mappings"][0]["state"]


def outages(url: str, only: list[str], hold_s: float, pictures: Path | None) -> bool:
    """The outages hit one replica, or both. The page is that of the other one."""
    if not all(map(os.environ.get, _VARIABLES)):
        raise TrialError(f"Set {' and '.join(_VARIABLES)} to commands that kill taosd alone, and start it")
    kill_taosd, start_taosd = (
        partial(subprocess.run, os.environ[v], shell=True, check=True) for v in _VARIABLES
    )
    with ExitStack() as stack:
        to_kafka, to_tdengine = stack.enter_context(Proxy()), stack.enter_context(Proxy())
        rig = Rig(stack, url, Kafka(proxy=to_kafka), vgroups=4, tables=40, kinds=[Kind.DATABASE])
        env = {"TMQ_BRIDGE_KAFKA__BOOTSTRAP_SERVERS": rig.kafka.proxied_bootstrap_servers}
        # The native client finds its own way to the nodes, so no proxy can stand in it.
        is_native = url.startswith("taos://")
        if not is_native:
            env["TMQ_BRIDGE_TDENGINE__URL"] = (
                f"ws://{LOOPBACK}:{to_tdengine.forward(urlsplit(url).port or 6041)}"
            )
        config = rig.configure()
        hit, other = stack.enter_context(BridgeProcess(config, env=env)), rig.bridge()
        signal_hit = hit.process.send_signal
        links = [
            _Outage("link to TDengine refuses", to_tdengine.refuse, to_tdengine.heal),
            _Outage("link to TDengine hangs", to_tdengine.go_silent, to_tdengine.heal),
        ]
        cases = [
            _Outage("broker killed", rig.kafka.kill, rig.kafka.start),
            _Outage("link to Kafka refuses", to_kafka.refuse, to_kafka.heal),
            _Outage("link to Kafka hangs", to_kafka.go_silent, to_kafka.heal),
            *([] if is_native else links),
            _Outage("taosd killed", kill_taosd, start_taosd),
            _Outage(
                "replica frozen",
                partial(signal_hit, signal.SIGSTOP),
                partial(signal_hit, signal.SIGCONT),
                False,
            ),
        ]
        page = stack.enter_context(chromium()).new_page(viewport={"width": 1280, "height": 720})
        wait_for(lambda: other.get("/")[0], "the page")
        page.goto(f"http://{LOOPBACK}:{other.port}/")
        watch, in_time = _Watch(stack, config), True
        for load in ("writes", "idle"):
            with rig.writing(0, 1000) if load == "writes" else nullcontext():
                for case in (case for case in cases if not only or case.name in only):
                    picture = pictures and pictures / f"{case.name}, {load}.png"
                    took = _measure(case, hit, other, watch, page, hold_s, picture)
                    in_time &= max(took.values()) <= _TARGET_S
                    figures = ", ".join(f"{where} {seconds:.1f} s" for where, seconds in took.items())
                    say(f"{outcome(max(took.values()) <= _TARGET_S)} {case.name}, {load}: {figures}")
        rig.wait_until_quiet([hit, other])
        return rig.judge(rig.extra_copies()) and in_time


def _measure(
    case: _Outage,
    hit: BridgeProcess,
    other: BridgeProcess,
    watch: _Watch,
    page: Page,
    hold_s: float,
    picture: Path | None,
) -> dict[str, float]:
    """Gives the seconds until each place has stopped saying `running` for the rest of the outage."""
    runs: dict[str, Callable[[], bool]] = {
        "page": lambda: page.title().startswith("running"),
        "status": lambda: watch.state == "running",
    }
    if case.reports_itself:
        runs["/status"] = lambda: any(vgroup["state"] == "running" for vgroup in hit.vgroups())
        runs["/readyz"] = lambda: hit.get("/readyz")[1] == "running\n"
        runs["/metrics"] = lambda: _has_running_vgroup(hit.get("/metrics")[1])

    def is_well() -> bool:
        time.sleep(1)
        return all(run() for run in runs.values()) and len(hit.vgroups()) == len(other.vgroups()) == 2

    wait_for(lambda: all(is_well() for _ in range(5)), "both replicas to run", 300)
    began, took = time.monotonic(), dict[str, float]()
    case.begin()
    try:
        while (elapsed_s := time.monotonic() - began) < hold_s:
            for where, run in runs.items():
                if not run():
                    took.setdefault(where, time.monotonic() - began)
                elif case.reports_itself:
                    # Only a frozen replica may give way to `running`, when the other has taken its vgroups.
                    took.pop(where, None)
            time.sleep(0.25 if elapsed_s < _TARGET_S else 1)
        if picture:
            page.screenshot(path=picture, full_page=True)
    finally:
        case.end()
    return {where: took.get(where, math.inf) for where in runs}


def _has_running_vgroup(metrics: str) -> bool:
    states = (line for line in metrics.splitlines() if line.startswith("tmq_bridge_worker_state"))
    return any('state="running"' in line and float(line.split()[-1]) for line in states)

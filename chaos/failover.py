"""Kills the taosAdapter in use, of two in `tdengine.url`. Mirroring must go on within 20 s, and be exact.

`--adapter` is a command that runs a taosAdapter for the same server in the foreground, on the port `{port}`.
"""

import random
import shlex
import subprocess
import time
from contextlib import ExitStack, closing, suppress

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.process import LOOPBACK, free_port
from bridge.errors import RetryError
from bridge.tdengine.connect import open_catalog
from chaos.kinds import Kind
from chaos.rig import Rig, outcome, say, wait_for
from testbed.kafka import Kafka

_LIMIT_S = 20
# Rows that were read before the kill are committed within this time, and must not pass for a recovery.
_DRAIN_S = 3


class _Adapter:
    def __init__(self, command: str, rig: Rig) -> None:
        port = free_port()
        self.url = f"ws://{LOOPBACK}:{port}"
        self._arguments = shlex.split(command.replace("{port}", str(port)))
        self._log = rig.stack.enter_context((rig.folder / f"adapter-{port}.log").open("ab"))
        self._process = self._spawn()
        rig.stack.callback(self.kill)
        self._await_answer()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def start(self) -> None:
        self._process = self._spawn()
        self._await_answer()

    def _spawn(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(self._arguments, stdout=self._log, stderr=self._log)

    def _await_answer(self) -> None:
        def answers() -> bool:
            with suppress(RetryError), closing(open_catalog(TDengineSettings(url=self.url))) as catalog:
                catalog.probe()
                return True
            return False

        wait_for(answers, f"taosAdapter at {self.url}", 60)


def failover(url: str, command: str, seed: int, count: int, replicas: int, kinds: list[Kind]) -> bool:
    chance = random.Random(seed)
    with ExitStack() as stack:
        rig = Rig(stack, url, Kafka(), vgroups=4, tables=200, kinds=kinds)
        adapters = [_Adapter(command, rig), _Adapter(command, rig)]
        rig.settings["tdengine"]["url"] = [adapter.url for adapter in adapters]
        bridges = [rig.bridge() for _ in range(replicas)]
        outages = []
        with rig.writing(seed, 1000):
            for kill in range(count):
                rig.settle(bridges)
                time.sleep(chance.uniform(0, 2))
                # The bridge begins at the first, and stays with the one that took over.
                victim, killed_at = adapters[kill % 2], time.monotonic()
                victim.kill()
                time.sleep(_DRAIN_S)
                rig.await_progress()
                outages.append(time.monotonic() - killed_at)
                say(f"Kill {kill + 1}: every vgroup had moved on after {outages[-1]:.1f} s")
                victim.start()
        rig.wait_until_quiet(bridges)
        in_time = max(outages) <= _LIMIT_S
        say(f"{outcome(in_time)} {count} kills: {min(outages):.1f} to {max(outages):.1f} s")
        return rig.judge() and in_time

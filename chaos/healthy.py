"""Healthy load with rebalances and catch-ups, under Prometheus. No alert may fire, and no state may flap."""

import random
import time
from collections import Counter
from contextlib import ExitStack, nullcontext
from pathlib import Path

from bridge.devstack.bridge_process import BridgeProcess
from chaos.kinds import Kind
from chaos.rig import Rig, outcome, say
from testbed.kafka import Kafka
from testbed.prometheus import Prometheus

_RULES = Path(__file__).parents[1] / "helm/tmq-kafka-bridge/files/alerts.yaml"
_KINDS = [Kind.DATABASE, Kind.QUERY_TOPIC]
_CALM_S = 150
_ABSENCE_S = 40
# Vgroups change hands for this long after a replica has come or gone.
_REBALANCE_S = 30


class _Watcher:
    """Reads each replica's `/status` every second, and counts the mappings that are not `running`."""

    def __init__(self, bridges: list[BridgeProcess]) -> None:
        self.looks = 0
        self.in_rebalance: Counter[str] = Counter()
        self.in_calm: Counter[str] = Counter()
        self._bridges = bridges

    def after_change(self, seconds: float) -> None:
        began = time.monotonic()
        while (elapsed_s := time.monotonic() - began) < seconds:
            counts = self.in_rebalance if elapsed_s < _REBALANCE_S else self.in_calm
            for bridge in self._bridges:
                for name, mapping in bridge.mappings().items():
                    self.looks += 1
                    if mapping["state"] != "running":
                        counts[mapping["state"]] += 1
                    if mapping["state"] != "running" and (
                        counts is self.in_calm or mapping["state"] != "starting"
                    ):
                        say(f"{name} is {mapping['state']}, {elapsed_s:.0f} s on: {mapping['reason']}")
            time.sleep(1)


def healthy(url: str, seed: int, minutes: float, rows_per_s: int) -> bool:
    chance, changes = random.Random(seed), Counter[str]()
    with ExitStack() as stack:
        rig = Rig(stack, url, Kafka(), vgroups=4, tables=40, kinds=_KINDS)
        bridges = [rig.bridge(), rig.bridge()]
        ports = [bridge.port for bridge in bridges]
        prometheus = stack.enter_context(Prometheus(ports, {"job": "tmq-bridge"}, [_RULES]))
        watcher, began = _Watcher(bridges), time.monotonic()
        with rig.writing(seed, rows_per_s):
            rig.settle(bridges)
        while time.monotonic() - began < minutes * 60:
            change = ("one ends", "one is killed", "both end")[changes.total() % 3]
            changes[change] += 1
            # Every fourth round has no writer, so that each change also meets an idle database.
            is_idle = changes.total() % 4 == 0
            say(f"{change.capitalize()}, {'idle' if is_idle else 'under writes'}")
            leaving = bridges if change == "both end" else [chance.choice(bridges)]
            with nullcontext() if is_idle else rig.writing(chance.getrandbits(32), rows_per_s):
                for bridge in leaving:
                    bridge.kill() if change == "one is killed" else bridge.terminate()
                watcher.after_change(_ABSENCE_S)
                for bridge in leaving:
                    bridge.restart()
                watcher.after_change(_CALM_S)
        rig.wait_until_quiet(bridges)

        took_s = round(time.monotonic() - began)
        seen = prometheus.query(f"count by (alertname, alertstate) (count_over_time(ALERTS[{took_s}s]))")
        fired = sorted(labels["alertname"] for labels, _ in seen if labels["alertstate"] == "firing")
        pending = sorted(labels["alertname"] for labels, _ in seen if labels["alertstate"] == "pending")
        # Silence means something only if Prometheus has seen the bridge at work.
        has_seen_rows = bool(prometheus.query(f"increase(tmq_bridge_rows_total[{took_s}s]) > 0"))
        say(f"In {took_s / 60:.0f} min: {dict(changes)}. Alerts that were pending: {pending}")
        say(f"{outcome(has_seen_rows and not fired)} alerts that fired: {fired}")
        say(f"Of {watcher.looks:,} looks, not running in a rebalance: {dict(watcher.in_rebalance)}")
        say(f"{outcome(not watcher.in_calm)} not running at other times: {dict(watcher.in_calm)}")
        return rig.judge() and has_seen_rows and not fired and not watcher.in_calm

"""The faults of the campaign. Each strikes, waits, and puts right what it broke."""

import os
import random
import shlex
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from bridge.devstack.bridge_process import BridgeProcess, release_env
from chaos.changes import Changes
from chaos.late import LateRequests
from chaos.rig import NAME, Rig, TrialError, wait_for
from testbed.kafka import ends_transaction
from testbed.proxy import Proxy

# Past TMQ's session and Kafka's transaction time-outs, at their defaults.
_FREEZE_S = 35
_TRANSACTIONS_PER_S = 16
MISSED = object()
RESTART_VARIABLES = {"tdengine restarted": "TDENGINE_RESTART", "adapter restarted": "TAOSADAPTER_RESTART"}


@dataclass(frozen=True)
class Fault:
    name: str
    target: str
    """Two faults with one target never overlap."""
    weight: float
    strike: Callable[[random.Random], object]
    """Returns `MISSED` if it found nothing to break."""
    is_late_request: bool = False


@dataclass(frozen=True)
class Proxies:
    kafka: Proxy
    tdengine: Proxy
    registry: Proxy


def faults_of(
    rig: Rig, bridges: list[BridgeProcess], proxies: Proxies, changes: Changes, release: Path | None
) -> list[Fault]:
    """The first replica is never ended, so that it shows what grows."""
    faults = []
    for index, bridge in enumerate(bridges):
        faults += _replica_faults(bridge, f"replica {index}", mortal=index > 0)
    for name, variable in RESTART_VARIABLES.items():
        if command := os.getenv(variable):
            faults.append(Fault(name, "tdengine", 1, partial(_restart, command, changes)))
    return faults + _service_faults(rig, proxies, release)


def late_faults(late: LateRequests) -> list[Fault]:
    """A late commit is the one that Kafka cannot tell from a timely one, so it is drawn most."""

    def strike(deliver: Callable[[], bool], _: random.Random) -> object:
        return None if deliver() else MISSED

    return [
        Fault(name, "kafka link", 4 if name == "late commit" else 1, partial(strike, deliver), True)
        for name, deliver in late.strikes.items()
    ]


def run(command: str, *arguments: str) -> None:
    subprocess.run([*shlex.split(command), *arguments], check=True)


def commit_interval_ms(rig: Rig) -> int:
    """Three brokers on one machine cannot keep up with the transactions that the default gives."""
    return rig.workers * 1000 // _TRANSACTIONS_PER_S


def _restart(command: str, changes: Changes, _: random.Random) -> None:
    # TDengine's client may send an insert twice across a restart. The WAL shows such copies afterwards,
    # but not those of a table that was dropped, so only the meters, which stay, are written meanwhile.
    with changes.paused():
        run(command)


def _replica_faults(bridge: BridgeProcess, target: str, mortal: bool) -> list[Fault]:
    def kill(chance: random.Random) -> None:
        bridge.kill()
        time.sleep(chance.uniform(0, 3))
        bridge.restart()
        time.sleep(2)

    def terminate(_: random.Random) -> None:
        # A process that is still importing has no handler yet.
        bridge.process.wait_until(lambda: bridge.get("/healthz")[0] == 200)
        if code := bridge.terminate():
            raise TrialError(f"SIGTERM gave exit code {code}")
        bridge.restart()

    def freeze(_: random.Random) -> None:
        bridge.process.send_signal(signal.SIGSTOP)
        time.sleep(_FREEZE_S)
        bridge.process.send_signal(signal.SIGCONT)

    ends = [Fault("bridge killed", target, 3, kill), Fault("bridge terminated", target, 2, terminate)]
    return [Fault("bridge frozen", target, 0.3, freeze), *(ends if mortal else [])]


def _service_faults(rig: Rig, proxies: Proxies, release: Path | None) -> list[Fault]:
    def scale(chance: random.Random) -> None:
        with BridgeProcess(rig.folder / "bridge.yaml", env=release_env(release)) as extra:
            extra.process.wait_until(lambda: extra.get("/healthz")[0] == 200)
            time.sleep(chance.uniform(3, 8))
            extra.terminate()

    def reload(chance: random.Random) -> None:
        rig.tune(commit_interval_ms=round(commit_interval_ms(rig) * chance.uniform(0.8, 1.6)))
        rig.configure()
        time.sleep(3)

    def kill_broker(index: int, chance: random.Random) -> None:
        rig.kafka.kill(index)
        time.sleep(chance.uniform(0, 5))
        rig.kafka.start(index)
        _await_replicas(rig)

    def kill_coordinator(chance: random.Random) -> None:
        admin = rig.kafka.admin()
        partitions = admin.list_topics(timeout=60).topics["__transaction_state"].partitions
        transactional_id = f"tmq-bridge.{NAME}.{chance.choice(rig.kinds)}.{chance.choice(rig.vgroup_ids)}"
        kill_broker(partitions[_java_hash(transactional_id) % len(partitions)].leader, chance)

    def cut_commit(chance: random.Random) -> object:
        proxies.kafka.swallow_replies(after=ends_transaction)
        struck = proxies.kafka.swallowed.wait(30)
        time.sleep(chance.uniform(0, 3))
        proxies.kafka.heal()
        return None if struck else MISSED

    def compact(_: random.Random) -> None:
        for segment_ms in ("1000", "600000"):
            entry = ConfigEntry("segment.ms", segment_ms, incremental_operation=AlterConfigOpType.SET)
            topic = f"tmq-bridge.{NAME}.checkpoints"
            resource, admin = (
                ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry]),
                rig.kafka.admin(),
            )
            admin.incremental_alter_configs([resource])[resource].result()
            time.sleep(3)

    def restore_redis(chance: random.Random) -> None:
        rig.redis.client().save()
        time.sleep(chance.uniform(1, 4))
        rig.redis.kill()
        rig.redis.start()

    def stop_redis(chance: random.Random) -> None:
        rig.redis.kill()
        time.sleep(chance.uniform(1, 10))
        rig.redis.start()

    def block(proxy: Proxy, how: Callable[[], None], longest_s: float) -> Callable[[random.Random], None]:
        def strike(chance: random.Random) -> None:
            how()
            time.sleep(chance.uniform(1, longest_s))
            proxy.heal()

        return strike

    tdengine, registry = proxies.tdengine, proxies.registry
    return [
        Fault("scaled up and down", "extra replica", 2, scale),
        Fault("configuration reloaded", "configuration", 2, reload),
        Fault("broker killed", "kafka", 0.6, lambda chance: kill_broker(chance.randrange(3), chance)),
        Fault("coordinator killed", "kafka", 0.6, kill_coordinator),
        Fault("reply to a commit cut", "kafka link", 3, cut_commit),
        Fault("checkpoints compacted", "kafka", 1, compact),
        Fault("redis flushed", "redis", 2, lambda _: rig.redis.client().flushall()),
        Fault("redis restored", "redis", 2, restore_redis),
        Fault("redis down", "redis", 2, stop_redis),
        Fault("registry down", "registry", 2, block(registry, registry.refuse, 10)),
        Fault("tdengine link cut", "tdengine link", 2, lambda _: tdengine.cut()),
        Fault("tdengine link silent", "tdengine link", 0.8, block(tdengine, tdengine.go_silent, 35)),
    ]


def _await_replicas(rig: Rig) -> None:
    """Kafka keeps its promises only while no two brokers are behind."""
    admin = rig.kafka.admin()

    def in_sync() -> bool:
        time.sleep(0.4)
        topics = admin.list_topics(timeout=60).topics.values()
        return all(len(p.isrs) == len(p.replicas) for topic in topics for p in topic.partitions.values())

    wait_for(in_sync, "the broker to catch up", 600)


def _java_hash(text: str) -> int:
    """What a broker places a transactional id by: the absolute value of `String.hashCode`."""
    value = reduce(lambda so_far, byte: (31 * so_far + byte) % 2**32, text.encode(), 0)
    return min(value, 2**32 - value) % 2**31

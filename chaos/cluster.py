"""On three nodes of TDengine: moves vgroups under writers, replicates them, and kills their leaders."""

import os
import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.bridge_process import BridgeProcess
from bridge.errors import RetryError
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_catalog
from chaos.faults import run
from chaos.kinds import Kind
from chaos.rig import Rig, TrialError, say, wait_for
from testbed.kafka import Kafka

_COMMANDS = "TDENGINE_KILL_NODE", "TDENGINE_START_NODE"
_REPLICAS = 3
_ROWS_PER_S = 5000


def cluster(url: str, seed: int, count: int, kinds: list[Kind]) -> bool:
    chance = random.Random(seed)
    with ExitStack() as stack:
        catalog = stack.enter_context(closing(open_catalog(TDengineSettings(url=url))))
        nodes = [node for (node,) in catalog.rows("SELECT id FROM information_schema.ins_dnodes")]
        if len(nodes) < _REPLICAS or not all(map(os.getenv, _COMMANDS)):
            raise TrialError(
                "Point TDENGINE_URL at a cluster of three nodes, each an mnode. Set TDENGINE_KILL_NODE and "
                "TDENGINE_START_NODE to commands that kill and start the node whose id is added to them."
            )
        rig = Rig(stack, url, Kafka(), vgroups=4, tables=1000, kinds=kinds)
        bridges = [rig.bridge(), rig.bridge(os.getenv("TDENGINE_NATIVE_URL"))]
        with rig.writing(seed, _ROWS_PER_S):
            rig.settle(bridges)
            _retire_unwatched(rig, catalog, bridges, nodes)
            for _ in range(count):
                _move(rig, catalog, chance.choice(rig.vgroup_ids), chance.sample(nodes, 2))
                rig.settle(bridges)
            rig.execute(f"ALTER DATABASE {rig.meters.database} REPLICA {_REPLICAS}")
            for _ in range(count):
                _await_whole(catalog)
                rig.settle(bridges)
                with _without(_leader(catalog, chance.choice(rig.vgroup_ids))):
                    say(f"Every vgroup commits {rig.await_progress():.1f} s after the kill of a leader")
            _await_whole(catalog)
        rig.wait_until_quiet(bridges)
        say(f"Seed {seed}, {count} moves and {count} kills")
        return rig.judge(rig.extra_copies())


def _retire_unwatched(rig: Rig, catalog: Catalog, bridges: list[BridgeProcess], nodes: list[int]) -> None:
    """No consumer sees the moves, so its group is left with the address of a node that is gone."""
    rig.command("offsets", "show")
    for bridge in bridges:
        bridge.terminate()
    # Not the first node, by which clients enter.
    node = max(_leader(catalog, vgroup) for vgroup in rig.vgroup_ids)
    for vgroup in rig.vgroup_ids:
        if _leader(catalog, vgroup) == node:
            _move(rig, catalog, vgroup, nodes)
    with _without(node):
        for bridge in bridges:
            bridge.restart()
        say(f"Every vgroup commits {rig.await_progress():.1f} s after a start without node {node}")
        rig.command("offsets", "show")
    _await_whole(catalog)


def _move(rig: Rig, catalog: Catalog, vgroup: int, choices: list[int]) -> None:
    old = _leader(catalog, vgroup)
    new = next(node for node in choices if node != old)
    rig.execute(f"REDISTRIBUTE VGROUP {vgroup} DNODE {new}")
    _await_whole(catalog)
    if _leader(catalog, vgroup) != new:
        raise TrialError(f"TDengine did not move vgroup {vgroup}")
    say(f"Moved vgroup {vgroup} from node {old} to {new}")


@contextmanager
def _without(node: int) -> Iterator[None]:
    kill, start = (os.environ[variable] for variable in _COMMANDS)
    run(kill, str(node))
    try:
        # A commit of older rows is no sign of recovery.
        time.sleep(1)
        yield
    finally:
        run(start, str(node))


def _leader(catalog: Catalog, vgroup: int) -> int:
    vnodes = f"information_schema.ins_vnodes WHERE vgroup_id = {vgroup} AND status = 'leader'"
    nodes: list[int] = []

    def found() -> list[int]:
        nodes.extend(node for (node,) in catalog.rows(f"SELECT dnode_id FROM {vnodes}"))
        return nodes

    wait_for(found, f"a leader of vgroup {vgroup}")
    return nodes[0]


def _await_whole(catalog: Catalog) -> None:
    """TDengine keeps its promises only while one node at most is behind."""

    def whole() -> bool:
        time.sleep(2)
        try:
            vnodes = catalog.rows("SELECT status, restored FROM information_schema.ins_vnodes")
            is_busy = catalog.rows("SHOW TRANSACTIONS")
        except RetryError:
            return False
        return not is_busy and all(role in ("leader", "follower") and restored for role, restored in vnodes)

    wait_for(whole, "TDengine's vnodes to catch up", 600)

"""On three nodes of TDengine: moves vgroups under writers, replicates them, and kills their leaders."""

import os
import random
from contextlib import ExitStack, closing

from bridge.config.tdengine import TDengineSettings
from bridge.devstack.bridge_process import BridgeProcess
from bridge.tdengine.catalog import Catalog
from bridge.tdengine.connect import open_catalog
from chaos.kinds import Kind
from chaos.nodes import REPLICAS, await_whole, leader_of, nodes_of, without
from chaos.rig import Rig, TrialError, say
from testbed.kafka import Kafka

_ROWS_PER_S = 5000


def cluster(url: str, seed: int, count: int, kinds: list[Kind]) -> bool:
    chance = random.Random(seed)
    with ExitStack() as stack:
        catalog = stack.enter_context(closing(open_catalog(TDengineSettings(url=url))))
        nodes = nodes_of(catalog)
        rig = Rig(stack, url, Kafka(), vgroups=4, tables=1000, kinds=kinds)
        bridges = [rig.bridge(), rig.bridge(os.getenv("TDENGINE_NATIVE_URL"))]
        with rig.writing(seed, _ROWS_PER_S):
            rig.settle(bridges)
            _retire_unwatched(rig, catalog, bridges, nodes)
            for _ in range(count):
                _move(rig, catalog, chance.choice(rig.vgroup_ids), chance.sample(nodes, 2))
                rig.settle(bridges)
            rig.execute(f"ALTER DATABASE {rig.meters.database} REPLICA {REPLICAS}")
            for _ in range(count):
                await_whole(catalog)
                rig.settle(bridges)
                with without(leader_of(catalog, chance.choice(rig.vgroup_ids))):
                    say(f"Every vgroup commits {rig.await_progress():.1f} s after the kill of a leader")
            await_whole(catalog)
        rig.wait_until_quiet(bridges)
        say(f"Seed {seed}, {count} moves and {count} kills")
        return rig.judge(rig.extra_copies())


def _retire_unwatched(rig: Rig, catalog: Catalog, bridges: list[BridgeProcess], nodes: list[int]) -> None:
    """No consumer sees the moves, so its group is left with the address of a node that is gone."""
    rig.command("offsets", "show")
    for bridge in bridges:
        bridge.terminate()
    # Not the first node, by which clients enter.
    node = max(leader_of(catalog, vgroup) for vgroup in rig.vgroup_ids)
    for vgroup in rig.vgroup_ids:
        if leader_of(catalog, vgroup) == node:
            _move(rig, catalog, vgroup, nodes)
    with without(node):
        for bridge in bridges:
            bridge.restart()
        say(f"Every vgroup commits {rig.await_progress():.1f} s after a start without node {node}")
        rig.command("offsets", "show")
    await_whole(catalog)


def _move(rig: Rig, catalog: Catalog, vgroup: int, choices: list[int]) -> None:
    old = leader_of(catalog, vgroup)
    new = next(node for node in choices if node != old)
    rig.execute(f"REDISTRIBUTE VGROUP {vgroup} DNODE {new}")
    await_whole(catalog)
    if leader_of(catalog, vgroup) != new:
        raise TrialError(f"TDengine did not move vgroup {vgroup}")
    say(f"Moved vgroup {vgroup} from node {old} to {new}")

"""A cluster of three TDengine nodes, whose nodes a trial kills and starts."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from bridge.errors import RetryError
from bridge.tdengine.catalog import Catalog
from chaos.faults import run
from chaos.rig import TrialError, wait_for

REPLICAS = 3
_COMMANDS = "TDENGINE_KILL_NODE", "TDENGINE_START_NODE"


def nodes_of(catalog: Catalog) -> list[int]:
    nodes = [node for (node,) in catalog.rows("SELECT id FROM information_schema.ins_dnodes")]
    if len(nodes) < REPLICAS or not all(map(os.getenv, _COMMANDS)):
        raise TrialError(
            "Point TDENGINE_URL at a cluster of three nodes, each an mnode. Set TDENGINE_KILL_NODE and "
            "TDENGINE_START_NODE to commands that kill and start the node whose id is added to them."
        )
    return nodes


@contextmanager
def without(node: int, around_kill: AbstractContextManager[None] | None = None) -> Iterator[None]:
    kill, start = (os.environ[variable] for variable in _COMMANDS)
    try:
        with around_kill or nullcontext():
            run(kill, str(node))
        # A commit of older rows is no sign of recovery.
        time.sleep(1)
        yield
    finally:
        run(start, str(node))


def leader_of(catalog: Catalog, vgroup: int) -> int:
    vnodes = f"information_schema.ins_vnodes WHERE vgroup_id = {vgroup} AND status = 'leader'"
    nodes: list[int] = []

    def found() -> list[int]:
        nodes.extend(node for (node,) in catalog.rows(f"SELECT dnode_id FROM {vnodes}"))
        return nodes

    wait_for(found, f"a leader of vgroup {vgroup}")
    return nodes[0]


def await_whole(catalog: Catalog) -> None:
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

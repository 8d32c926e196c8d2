"""The mapping that a command changes."""

import threading
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from bridge.config.mapping import MappingSettings
from bridge.errors import BridgeError, StopError
from bridge.mirror.acquire import Lease, check_belongs, first_checkpoint
from bridge.mirror.checkpoint import Checkpoint, Committed, Identity
from bridge.mirror.commands import Change, amend
from bridge.operations.positions.stored import read_stored_positions
from bridge.operations.positions.wal import Wal, read_wal
from bridge.service.wiring import Services, Wiring

_AT_ONCE = 8


class CheckpointEditor:
    """`positions` is as of its making. A running bridge moves on, so a change starts from its own lease."""

    def __init__(self, services: Services, mapping: MappingSettings) -> None:
        self.name = mapping.name
        self.wiring = Wiring(services, mapping)
        self.topic = self.wiring.topic()
        self.identity = Identity(self.topic.cluster, self.topic.database, services.cluster.id())
        self.positions = read_stored_positions(self.wiring)
        self._wal: Wal | None = None
        self._lock = threading.Lock()

    @property
    def wal(self) -> Wal:
        with self._lock:
            self._wal = self._wal or read_wal(self.wiring, self.topic)
            return self._wal

    def check_usable(self) -> None:
        """Raises what would stop a worker, before any vgroup is changed."""
        check_belongs(self.positions.latest, self.identity, self.topic)
        for vgroup in self.topic.vgroups:
            self.positions.check_agree(vgroup)

    def is_ours(self, checkpoint: Checkpoint) -> bool:
        """Whether its offset is one of this database's."""
        return replace(checkpoint.identity, kafka_cluster=self.identity.kafka_cluster) == self.identity

    def current(self, vgroup: int, lease: Lease) -> Checkpoint:
        """The vgroup's checkpoint, or the one that its first start would write."""
        if lease.stored is not None:
            return lease.stored.checkpoint
        return first_checkpoint(self.wiring.policy, lease, vgroup, self.wal.ranges[vgroup])

    def change(self, verb: str, changes: dict[int, Change], force: bool = False) -> dict[int, Committed]:
        """Each vgroup has its own transaction, so a failure says which of them were changed."""
        command, wiring = f"{verb}:{uuid.uuid4().hex}", self.wiring
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            futures = {
                vgroup: pool.submit(
                    amend, wiring.log, wiring.offsets, self.topic, vgroup, change, command, force
                )
                for vgroup, change in changes.items()
            }
        done: dict[int, Committed] = {}
        failure: BridgeError | None = None
        for vgroup, future in futures.items():
            try:
                done[vgroup] = future.result()
            except BridgeError as error:
                failure = failure or error
        if failure is None:
            return done
        if not done:
            raise failure
        raise StopError(
            f"{self.name}: {listed(done)} changed, but not {listed(changes.keys() - done)}. {failure}"
        )


def listed(vgroups: Iterable[int]) -> str:
    numbers = sorted(vgroups)
    return f"vgroup{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"

"""Changes a mapping's checkpoints on behalf of a command."""

import threading
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from bridge.config.mapping import MappingSettings
from bridge.errors import BridgeError, StopError
from bridge.mirror.acquire import Lease, check_belongs, first_checkpoint
from bridge.mirror.checkpoint import Checkpoint, Committed, Identity
from bridge.mirror.commands import Change, amend, forget
from bridge.mirror.wording import naming
from bridge.operations.positions.stored import read_stored_positions
from bridge.operations.positions.wal import WalInspector, WalRanges
from bridge.operations.wording import listed
from bridge.service.wiring import Services, Wiring
from bridge.tdengine.own_topics import missing_topics

_AT_ONCE = 8


class CheckpointEditor:
    """`stored` has the checkpoints as they were when the editor was made, which is good for planning.

    A running bridge moves on from there, so each change starts from the checkpoint in its own lease.
    `announce` is told of each TMQ topic that the editor creates.
    """

    def __init__(self, services: Services, mapping: MappingSettings, announce: Callable[[str], None]) -> None:
        self.services = services
        self.mapping = mapping
        self.name = mapping.name
        self._announce = announce
        self.wiring = wiring = Wiring(services, mapping)
        self.catalog = wiring.catalog
        self.offsets = wiring.offsets
        self.deletions = wiring.topics.deletions
        self.topic = wiring.topic()
        self.identity = Identity(self.topic.cluster, self.topic.database, services.cluster.id())
        self.stored = read_stored_positions(services.checkpoints, self.offsets, self.name)
        self._wal: WalRanges | None = None
        self._lock = threading.Lock()

    @property
    def wal(self) -> WalRanges:
        """The WAL's ranges, read once. Only TMQ tells them, so a mapping with no topic gets its own now."""
        with self._lock:
            if self._wal is None:
                inspector = WalInspector(self.services.settings, self.mapping, self.catalog, self.topic)
                self._wal = inspector.read() or inspector.read_through(self._create_topics())
            return self._wal

    def _create_topics(self) -> str:
        """Gives the name of the one that has the rows."""
        missing = missing_topics(self.catalog, [self.topic])
        route = self.wiring.upstream.route(self.topic)
        for own in missing:
            if own.exists(self.catalog):
                self._announce(f"Created the TMQ topic {own.name}: {own.statement}")
        return route.rows

    def check_usable(self) -> None:
        """Raises what would stop a worker, before any vgroup is changed."""
        with naming(self.name):
            check_belongs(self.stored.latest, self.identity, self.topic)
            for vgroup in self.topic.vgroups:
                self.stored.check_agree(vgroup)

    def deleted_topics(self) -> list[str]:
        """The Kafka topics that have had the mapping's rows, and were deleted since."""
        return self.deletions.deleted(self.deletions.recorded())

    def is_ours(self, checkpoint: Checkpoint) -> bool:
        """Whether its offset is one of this database's."""
        return replace(checkpoint.identity, kafka_cluster=self.identity.kafka_cluster) == self.identity

    def current(self, vgroup: int, lease: Lease) -> Checkpoint:
        """The vgroup's checkpoint, or the one that its first start would write."""
        if lease.stored is not None:
            return lease.stored.checkpoint
        return first_checkpoint(self.wiring.policy, lease, vgroup, self.wal.ranges[vgroup])

    def edit(
        self, verb: str, vgroups: Iterable[int], edited: Callable[[int, Checkpoint], Checkpoint]
    ) -> dict[int, Committed]:
        """Commits what `edited` makes of each of these vgroups and its current checkpoint."""

        def change(vgroup: int, lease: Lease) -> Checkpoint:
            return edited(vgroup, self.current(vgroup, lease))

        return self.change(verb, {vgroup: partial(change, vgroup) for vgroup in vgroups})

    def change(self, verb: str, changes: dict[int, Change], force: bool = False) -> dict[int, Committed]:
        """Commits each vgroup's change in its own transaction. A failure says which of them were changed."""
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
                with naming(self.name):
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

    def forget(self, vgroup: int) -> None:
        forget(self.wiring.log, self.offsets, vgroup)

"""The simulated server as a test sees it: SQL, subscriptions, and the faults that it can be told to show."""

from collections import deque
from collections.abc import Callable
from typing import Any

from bridge.devstack.simulator.cluster import Cluster
from bridge.devstack.simulator.consumer import Consumer, Options
from bridge.devstack.simulator.dialects import Dialect
from bridge.devstack.simulator.groups import Group
from bridge.devstack.simulator.ports import ModelSource, ModelSql, translated
from bridge.devstack.simulator.sql import Connection
from bridge.mirror.ports import WalRange


def _cut_short(payload: bytes) -> bytes:
    """Keeps the WAL range, and ends inside the first block."""
    return payload[:60]


class Model(Cluster):
    """Safe to share between threads. The same seed, clock and calls give the same run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.statements: deque[str] = deque(maxlen=10_000)
        """The latest statements, refused ones included, each cut to 1,000 characters."""
        self.statement_count = 0
        self._connection = self.connection()

    def connection(self) -> Connection:
        return Connection(self, self._log)

    def execute(self, sql: str) -> None:
        """Like `Admin.execute`: it remembers `USE`, and raises `StatementError`."""
        self._connection.execute(sql)

    def transaction(self, database: str, *statements: str) -> None:
        """DDL between BEGIN and COMMIT, as from 3.4.2 on. TMQ gives each vgroup's share as one message."""
        with self.locked(wake=True):
            starts = {wal: wal.end for wal in self.database(database).wals.values()}
            connection = self.connection()
            for sql in (f"USE {database}", *statements):
                connection.execute(sql)
            for wal, start in starts.items():
                wal.hold_back(start)

    def connect(self) -> ModelSql:
        """For `Catalog(model.connect)`."""
        return ModelSql(self.connection())

    def subscribe(self, topic: str, group: str, **options: Any) -> ModelSource:
        """`options` are those of `Options`."""
        with translated():
            return ModelSource(Consumer(self, topic, group, Options(**options)))

    def wal(self, database: str) -> dict[int, WalRange]:
        with self.locked():
            return {v: WalRange(wal.begin, wal.end) for v, wal in self.database(database).wals.items()}

    def vgroup_of(self, database: str, table: str) -> int:
        """Where the table is, or would be."""
        with self.locked():
            return self.database(database).wal_of(table).vgroup

    def expire_wal(self, database: str, vgroup: int | None = None, before: int | None = None) -> None:
        """Removes the entries below `before`, or all of them, from one vgroup or from each."""
        with self.locked(wake=True):
            wals = self.database(database).wals
            for wal in wals.values() if vgroup is None else [wals[vgroup]]:
                wal.expire(wal.end if before is None else before)
                if wal.begin == wal.end:
                    wal.append()  # A real WAL always keeps its last entry.

    def commit(self, topic: str, group: str, vgroup: int, offset: int) -> None:
        """As an earlier consumer of the group might have."""
        with self.locked(wake=True):
            self.group(topic, group).commit(vgroup, offset)

    def evict(self, source: ModelSource | None = None) -> None:
        """Drops one consumer from its group, or every consumer."""
        with self.locked(wake=True):
            for group in self._groups():
                for member in list(group.members):
                    if source is None or member is source.consumer.member:
                        group.leave(member)

    def rebalance(self, *, shuffle: bool = False) -> None:
        """A rebalance of every group, as a join or a leave causes. `shuffle` deals all vgroups anew."""
        with self.locked(wake=True):
            for group in self._groups():
                group.rebalance(sticky=not shuffle)

    def move(self, database: str, vgroup: int) -> None:
        """To a new node, and the old one is gone at once."""
        with self.locked(wake=True):
            wal = self.database(database).wals[vgroup]
            wal.node += 1
            wal.append()  # Its election.

    def split(self, database: str, vgroup: int) -> int:
        """With no consumer present, and into one part only: its tables get a new vgroup, and no WAL."""
        self.evict()
        with self.locked(wake=True):
            found = self.database(database)
            self.expire_wal(database, vgroup)
            new = found.wals[vgroup].vgroup = next(self.vgroup_ids)
            found.wals = {wal.vgroup: wal for wal in found.wals.values()}
            return new

    def down(self) -> None:
        """The server dies and its adapter lives on: polls are empty, and SQL fails."""
        with self.locked():
            self.running = False

    def up(self) -> None:
        with self.locked(wake=True):
            if not self.running:
                for database in self.databases.values():
                    database.broadcast()  # Each vnode holds an election.
                for group in self._groups():
                    group.scanners.clear()
                    group.hidden.clear()
                    group.known = set(group.topic.database.tables)
                    group.made_at = {v: wal.end for v, wal in group.topic.database.wals.items()}
            self.running = True

    def upgrade(self, dialect: Dialect) -> None:
        """A restart as another version."""
        self.down()
        self.dialect = dialect
        self.up()

    def damage_next(self, damage: Callable[[bytes], bytes] = _cut_short) -> None:
        """Changes the next payload that any consumer gets. Reading that range again gives a sound one."""
        with self.locked():
            self.damages.append(damage)

    def _groups(self) -> list[Group]:
        return list(self.groups.values())

    def _log(self, sql: str) -> None:
        self.statements.append(sql[:1000])
        self.statement_count += 1

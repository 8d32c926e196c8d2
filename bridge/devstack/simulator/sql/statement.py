"""A statement being read, and its result. Each is read to its end before it changes anything."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bridge.devstack.simulator.blocks import Layout
from bridge.devstack.simulator.cluster import Cluster
from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.columns import Column
from bridge.devstack.simulator.storage import Database
from bridge.devstack.simulator.tokens import Tokens
from bridge.devstack.simulator.values import Row, reader, timestamp
from bridge.devstack.simulator.zones import Zone

# Far below the real server's, so that small tests meet results of several blocks.
_BLOCK_ROWS = 100


@dataclass(frozen=True, slots=True)
class Result:
    columns: Sequence[Column] = ()
    rows: Sequence[Row] = ()
    precision: int = 0
    affected: int = 0

    def blocks(self) -> Iterator[bytes]:
        layout = Layout(self.columns, tmq=False)
        for first in range(0, len(self.rows), _BLOCK_ROWS):
            yield layout.block(self.rows[first : first + _BLOCK_ROWS])


class Statement(Tokens):
    def __init__(self, sql: str, cluster: Cluster, database: str | None) -> None:
        super().__init__(sql)
        self.cluster = cluster
        self.now_ns = cluster.wall_ns()
        self.zone = Zone()
        self._database = database
        self._precision = 0

    def table_name(self) -> tuple[Database, str]:
        name = self.name()
        if self.take("."):
            database, name = self.cluster.database(name), self.name()
        elif self._database is None:
            raise Code.NO_DATABASE_CHOSEN()
        else:
            database = self.cluster.database(self._database)
        self._precision = database.precision
        return database, name

    def time(self) -> int:
        return timestamp(self.next(), self._precision, self.now_ns, self.zone.rules)

    def reader(self, database: Database, column: Column) -> Callable[[str], Any]:
        return reader(column, database.precision, self.now_ns)

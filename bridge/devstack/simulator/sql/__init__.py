"""The simulator's SQL: a fixed list of statements. It refuses every other."""

from collections.abc import Callable

from bridge.devstack.simulator.cluster import Cluster
from bridge.devstack.simulator.sql import alter, databases, deletes, rows, select, tables, topics
from bridge.devstack.simulator.sql.statement import Result, Statement
from bridge.devstack.simulator.zones import Zone

_STATEMENTS: dict[str, Callable[[Statement], Result | None]] = {
    "insert into": rows.insert,
    "delete from": deletes.delete,
    "select": select.select,
    "describe": select.describe,
    "show variables": databases.variables,
    "show local variables": databases.local_variables,
    "create database": databases.create,
    "alter database": databases.alter,
    "drop database": databases.drop,
    "flush database": databases.flush,
    "create stable": tables.create,
    "create table": tables.create,
    "create vtable": tables.create_virtual,
    "alter stable": alter.alter,
    "alter table": alter.alter,
    "drop stable": tables.drop,
    "drop table": tables.drop,
    "create topic": topics.create,
    "reload topic": topics.reload,
    "drop topic": topics.drop,
    "drop consumer group": topics.drop_group,
}


class Connection:
    def __init__(self, cluster: Cluster, log: Callable[[str], None]) -> None:
        self._cluster = cluster
        self._log = log
        self.database: str | None = None
        self.zone = Zone()

    def execute(self, sql: str) -> Result:
        statement = Statement(sql, self._cluster, self.database)
        with self._cluster.locked(wake=True):
            self._cluster.require_running()
            self._log(sql)
            if statement.take("use"):
                name = statement.name()
                statement.end()
                self.database = self._cluster.database(name).name
                return Result()
            for opening, run in _STATEMENTS.items():
                if statement.take(opening):
                    statement.zone = Zone(self._cluster.zone) if opening.endswith("topic") else self.zone
                    return run(statement) or Result()
            raise statement.refusal()

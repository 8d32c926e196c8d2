"""CREATE, ALTER, DROP and FLUSH DATABASE, and SHOW VARIABLES."""

from itertools import islice

from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.columns import Column, Type
from bridge.devstack.simulator.sql.statement import Result, Statement
from bridge.devstack.simulator.storage import PRECISIONS, Database, Wal
from bridge.devstack.simulator.tokens import unquote
from bridge.devstack.simulator.zones import Zone

# These tune storage, which the simulator does not have.
_IGNORED = {"buffer", "cachemodel", "duration", "pages", "replica", "wal_fsync_period", "wal_level"}


def create(statement: Statement) -> None:
    cluster = statement.cluster
    optional, name = statement.take("if not exists"), statement.name()
    numbers, precision = {"vgroups": 2, "wal_retention_period": 3600}, "ms"
    keep = "3650d"
    while statement.peek():
        if statement.take("keep"):
            keep = statement.next()
            keep += "d" * keep.isdigit()
        elif statement.take("precision"):
            precision = unquote(statement.next())
        elif statement.peek() in numbers:
            option = statement.name()
            numbers[option] = statement.integer()
        elif statement.peek() in _IGNORED:
            statement.next(), statement.next()
        else:
            raise statement.refusal()
    if precision not in PRECISIONS or not 1 <= numbers["vgroups"] <= 1024:
        raise Code.SYNTAX("invalid precision or vgroups")
    if name not in cluster.databases:
        wals = {vgroup: Wal(vgroup) for vgroup in islice(cluster.vgroup_ids, numbers["vgroups"])}
        cluster.databases[name] = Database(
            name, PRECISIONS.index(precision), numbers["wal_retention_period"], wals, keep
        )
    elif not optional:
        raise Code.DATABASE_EXISTS()


def alter(statement: Statement) -> None:
    database = statement.cluster.database(statement.name())
    statement.expect("wal_retention_period")
    seconds = statement.integer()
    statement.end()
    database.wal_retention_s = seconds
    database.broadcast()


def drop(statement: Statement) -> None:
    cluster = statement.cluster
    optional, name = statement.take("if exists"), statement.name()
    statement.end()
    if optional and name not in cluster.databases:
        return
    database = cluster.database(name)
    if any(topic.database is database for topic in cluster.topics.values()):
        raise Code.HAS_TOPIC()
    del cluster.databases[name]


def flush(statement: Statement) -> None:
    """It expires nothing: only `Model.expire_wal` does, so that no test loses rows by being slow."""
    database = statement.cluster.database(statement.name())
    statement.end()
    database.broadcast()


def variables(statement: Statement) -> Result:
    """Only the settings that the bridge asks for."""
    cluster = statement.cluster
    return _settings(statement, tmqMaxTopicNum=cluster.max_topics, timezone=Zone(cluster.zone))


def local_variables(statement: Statement) -> Result:
    """Those of the client library, which for WebSocket is taosAdapter's."""
    return _settings(statement, enableFollowerRead=int(statement.cluster.follower_reads))


def _settings(statement: Statement, **settings: object) -> Result:
    statement.end()
    columns = [Column(name, Type.VARCHAR, 64, id=at) for at, name in enumerate(("name", "value"))]
    return Result(columns, [(name.encode(), str(value).encode()) for name, value in settings.items()])

"""CREATE TOPIC, RELOAD TOPIC, DROP TOPIC and DROP CONSUMER GROUP."""

from dataclasses import fields

from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.expressions import Expressions
from bridge.devstack.simulator.groups import Group
from bridge.devstack.simulator.sql.statement import Statement
from bridge.devstack.simulator.topics import Topic


def create(statement: Statement) -> None:
    cluster = statement.cluster
    optional, name = statement.take("if not exists"), statement.name()
    only_meta = statement.take("only meta")
    with_meta = only_meta or statement.take("with meta")
    if statement.take("as database"):
        topic = Topic(name, "db", cluster.database(statement.name()), statement.sql, with_meta)
        topic.shows_dropped_children = cluster.dialect.shows_dropped_children
    elif statement.take("as stable"):
        topic = _stable_topic(statement, name, with_meta)
    elif not with_meta and statement.take("as select"):
        topic = _query_topic(statement, name)
    else:
        raise statement.refusal()
    statement.end()
    topic.only_meta = only_meta
    if name not in cluster.topics:
        if len(cluster.topics) >= cluster.max_topics:
            raise Code.TOO_MANY_TOPICS()
        cluster.topics[name] = topic
        if topic.table and not topic.table.stable:
            topic.database.broadcast()  # The vnodes note which columns must stay.
    elif not optional:
        raise Code.TOPIC_EXISTS()


def reload(statement: Statement) -> None:
    if not statement.cluster.dialect.reloads_topics:
        raise statement.refusal()
    topic = statement.cluster.topic(statement.name())
    statement.expect("as select")
    new = _query_topic(statement, topic.name)
    statement.end()
    # Its groups and consumers stay.
    for part in fields(Topic):
        setattr(topic, part.name, getattr(new, part.name))


def _stable_topic(statement: Statement, name: str, with_meta: bool) -> Topic:
    database, stable = statement.table_name()
    schema = database.stable(stable)
    parser = Expressions(statement, schema)
    where = parser.where() if statement.peek() else None
    if any(column.id in parser.used for column in schema.columns):
        raise Code.SYNTAX("a supertable topic can only test tags")
    return Topic(name, "stable", database, statement.sql, with_meta, schema, where=where, used=parser.used)


def _query_topic(statement: Statement, name: str) -> Topic:
    # The select list can only be read once the table is known.
    start = statement.at
    statement.skip_to("from")
    statement.next()
    database, source = statement.table_name()
    schema, after = database.schema(source), statement.at
    parser = Expressions(statement, schema)
    statement.at = start
    select = parser.select_list(star_has_tags=source in database.stables)
    statement.expect("from")
    statement.at = after
    table, where = database.tables.get(source), parser.where()
    return Topic(name, "column", database, statement.sql, False, schema, table, select, where, parser.used)


def drop(statement: Statement) -> None:
    cluster = statement.cluster
    optional, force, name = statement.take("if exists"), statement.take("force"), statement.name()
    statement.end()
    if optional and name not in cluster.topics:
        return
    topic = cluster.topic(name)
    groups = [group for group in cluster.groups.values() if group.topic is topic]
    if not force and any(group.members for group in groups):
        raise Code.TOPIC_IN_USE()
    for group in groups:
        _remove(statement, group)
    del cluster.topics[name]
    if force and cluster.dialect.forces_all_consumers_out:
        for group in cluster.groups.values():
            for member in list(group.members):
                group.leave(member)


def drop_group(statement: Statement) -> None:
    optional, force, name = statement.take("if exists"), statement.take("force"), statement.name()
    statement.expect("on")
    group = statement.cluster.groups.get((statement.name(), name))
    statement.end()
    if group is None:
        if not optional:
            raise Code.NO_GROUP()
    elif group.members and not force:
        raise Code.GROUP_IN_USE()
    else:
        _remove(statement, group)


def _remove(statement: Statement, group: Group) -> None:
    group.members, group.owners = [], {}
    group.topic.database.broadcast()
    del statement.cluster.groups[group.topic.name, group.name]

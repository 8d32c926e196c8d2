"""ALTER STABLE and ALTER TABLE."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from bridge.devstack.simulator import events
from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.columns import DECIMALS, SIZED, Column, parse_column
from bridge.devstack.simulator.expressions import Expressions
from bridge.devstack.simulator.sql.statement import Statement
from bridge.devstack.simulator.sql.tables import check_columns
from bridge.devstack.simulator.storage import Change, Database, Schema, Table, Wal
from bridge.devstack.simulator.topics import table_cells

_ALTER_TYPES = {
    "add tag": 1,
    "drop tag": 2,
    "rename tag": 3,
    "add column": 5,
    "drop column": 6,
    "modify column": 7,
    "modify tag": 8,
    "rename column": 10,
}


def alter(statement: Statement) -> None:
    dialect = statement.cluster.dialect
    if dialect.batches_tags and statement.take("using"):
        _set_tag_through_stable(statement)
        return
    database, name = statement.table_name()
    schema = database.schema(name)
    if statement.take("set tag"):
        _set_tag(statement, database, database.table(name))
        return
    action = next((action for action in _ALTER_TYPES if statement.take(action)), None)
    if action is None:
        raise statement.refusal()
    verb, part = action.split()
    if schema.is_super:
        is_allowed = action != "rename column" or dialect.renames_stable_columns
    else:
        is_allowed = part == "column" or dialect.tags_normal_tables
    if schema.name != name or not is_allowed:
        raise Code.INVALID_ALTER()
    members = list(schema.tags if part == "tag" else schema.columns)
    column, details = _change(statement, schema, verb, members)
    statement.end()
    columns, tags = (list(schema.columns), members) if part == "tag" else (members, list(schema.tags))
    check_columns(columns, tags)
    if schema.is_super and not tags:
        raise Code.INVALID_ALTER()
    topics = () if dialect.reloads_topics else statement.cluster.topics.values()
    if any(topic.schema is schema and column.id in topic.used for topic in topics):
        raise Code.COLUMN_IN_TOPIC()
    schema.columns, schema.tags = tuple(columns), tuple(tags)
    schema.next_id += verb == "add"
    schema.version += part == "column"
    change = Change(schema, events.altered(schema, _ALTER_TYPES[action], column, **details))
    if schema.is_super:
        database.broadcast(change)
    else:
        database.wal_of(name).append([change])


def _change(
    statement: Statement, schema: Schema, verb: str, members: list[Column]
) -> tuple[Column, events.Event]:
    """Edits `members`, and gives the column concerned with the details of its event."""
    if verb == "add":
        new = parse_column(statement)
        flags = 0x80 if schema.is_super or new.type in DECIMALS else 0
        members.append(replace(new, id=schema.next_id, flags=flags))
        return members[-1], events.typed(new)
    if verb == "modify":
        new = parse_column(statement)
        old = schema.find(new.name, tuple(members))
        if new.type != old.type or old.type not in SIZED or new.length <= old.length or old.key:
            raise Code.INVALID_ALTER()
        members[members.index(old)] = replace(old, length=new.length)
        return old, events.typed(new)
    old = schema.find(statement.name(), tuple(members))
    if verb == "rename":
        name = statement.name()
        members[members.index(old)] = replace(old, name=name)
        return old, {"colNewName": name}
    if old.key or old is schema.columns[0]:
        raise Code.INVALID_ALTER()
    members.remove(old)
    return old, {}


def _set_tag(statement: Statement, database: Database, table: Table) -> None:
    dialect = statement.cluster.dialect
    settings = [(table, *_assignment(statement, database, table.schema))]
    while dialect.batches_tags and statement.peek():
        database, name = statement.table_name()
        statement.expect("set tag")
        settings.append((database.table(name), *_assignment(statement, database, database.schema(name))))
    statement.end()
    entries: dict[Wal, list[Change]] = defaultdict(list)
    for table, tag, value in settings:
        table.tags[tag.id] = value
        describe = events.tag_set_in_batch if dialect.batches_tags else events.tag_set
        entries[table.wal].append(Change(table.schema, describe(table, tag), table))
        for group in () if dialect.follows_tables_by_reading else statement.cluster.groups.values():
            group.hide(table)
    for wal, changes in entries.items():
        wal.append(changes)


def _set_tag_through_stable(statement: Statement) -> None:
    database, name = statement.table_name()
    schema = database.stable(name)
    statement.expect("set tag")
    tag, value = _assignment(statement, database, schema)
    where = Expressions(statement, schema).where() if statement.peek() else None
    statement.end()
    for table in database.tables_under(name):
        if where is None or where(table_cells(table)):
            table.tags[tag.id] = value
    text = re.split(r"(?i)\swhere\s", statement.sql)[-1] if where else None
    database.broadcast(Change(schema, events.tag_set_through(schema, tag, value, text)))


def _assignment(statement: Statement, database: Database, schema: Schema) -> tuple[Column, Any]:
    tag = schema.find(statement.name(), schema.tags)
    statement.expect("=")
    return tag, statement.reader(database, tag)(statement.literal())

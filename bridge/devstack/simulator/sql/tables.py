"""CREATE and DROP of supertables, child tables and normal tables."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from bridge.devstack.simulator import events
from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.columns import DECIMALS, Column, Type, parse_column
from bridge.devstack.simulator.sql.statement import Statement
from bridge.devstack.simulator.storage import Change, Database, Schema, Table, Wal


def create(statement: Statement) -> None:
    optional = statement.take("if not exists")
    database, name = statement.table_name()
    if statement.peek() == "using":
        _create_children(statement, database, name, optional)
        return
    columns = statement.bracketed(lambda: parse_column(statement))
    declared = statement.bracketed(lambda: _parse_tag(statement, database)) if statement.take("tags") else []
    tags, values = [tag for tag, _ in declared], [value for _, given in declared for value in given]
    if values and (len(values) < len(tags) or not statement.cluster.dialect.tags_normal_tables):
        raise statement.refusal()
    is_super = bool(tags) and not values
    virtual = is_super and statement.take("virtual") and statement.integer() == 1
    statement.end()
    check_columns(columns, tags)
    if name in database.stables or name in database.tables:
        if optional:
            return
        raise Code.STABLE_EXISTS() if is_super else Code.TABLE_EXISTS()
    schema = Schema(
        name,
        next(statement.cluster.uids),
        tuple(replace(c, id=at, flags=_flags(c)) for at, c in enumerate(columns, 1)),
        tuple(replace(tag, id=at) for at, tag in enumerate(tags, len(columns) + 1)),
        next_id=len(columns) + len(tags) + 1,
        virtual=virtual,
        is_super=is_super,
    )
    change = Change(schema, events.schema_created(schema))
    if is_super:
        database.stables[name] = schema
        database.broadcast(change)
    else:
        own = {tag.id: value for tag, value in zip(schema.tags, values, strict=True)}
        database.tables[name] = Table(name, schema.uid, schema, database.wal_of(name), own)
        database.wal_of(name).append([change])


def create_virtual(statement: Statement) -> None:
    """Makes only the WAL entry: the table has no rows, and cannot be used."""
    database, name = statement.table_name()
    columns = tuple(statement.bracketed(lambda: parse_column(statement)))
    statement.end()
    schema = Schema(name, next(statement.cluster.uids), columns, (), next_id=len(columns) + 1, virtual=True)
    database.wal_of(name).append([Change(schema, events.VIRTUAL_TABLE)])


def _parse_tag(statement: Statement, database: Database) -> tuple[Column, list[Any]]:
    """With its value, if it is given one. Tags with values make a normal table."""
    tag = parse_column(statement)
    return tag, [statement.reader(database, tag)(statement.literal())] if statement.take("=") else []


def check_columns(columns: list[Column], tags: list[Column]) -> None:
    if len({column.name for column in columns + tags}) < len(columns + tags):
        raise Code.DUPLICATE_COLUMN()
    if len(columns) < 2 or columns[0].type != Type.TIMESTAMP:
        raise Code.SYNTAX("a table needs a timestamp and then another column")
    if any(column.key for column in columns[:1] + columns[2:] + tags):
        raise Code.SYNTAX("only the second column can be a key")
    if any(column.type == Type.JSON for column in columns + (tags if len(tags) > 1 else [])):
        raise Code.SYNTAX("JSON must be the only tag")
    if any(tag.type in DECIMALS or tag.type == Type.BLOB for tag in tags):
        raise Code.SYNTAX("a tag cannot be a DECIMAL or a BLOB")


def _flags(column: Column) -> int:
    return 0x01 | 0x04 * column.key | 0x80 * (column.type in DECIMALS)


def parse_child(statement: Statement, database: Database, name: str) -> Table:
    """Reads `USING ... TAGS (...)`. The table is not in the database yet."""
    statement.expect("using")
    home, stable = statement.table_name()
    schema = home.stable(stable)
    if home is not database:
        raise Code.SYNTAX("a child table belongs in its supertable's database")
    if name in database.stables or (name in database.tables and database.tables[name].schema is not schema):
        raise Code.TABLE_EXISTS(name)
    tags = list(schema.tags)
    if statement.peek() == "(":
        tags = [schema.find(tag, schema.tags) for tag in statement.bracketed(statement.name)]
    statement.expect("tags")
    literals = zip(tags, statement.literals(len(tags)), strict=True)
    values = {tag.id: statement.reader(database, tag)(literal) for tag, literal in literals}
    return Table(name, next(statement.cluster.uids), schema, database.wal_of(name), values)


def _create_children(statement: Statement, database: Database, name: str, optional: bool) -> None:
    children = []
    while True:
        children.append((database, parse_child(statement, database, name)))
        if name in database.tables and not optional:
            raise Code.TABLE_EXISTS(name)
        if not statement.peek():
            break
        optional = statement.take("if not exists")
        database, name = statement.table_name()
    entries: dict[Wal, list[Change]] = defaultdict(list)
    for database, table in children:
        database.tables.setdefault(table.name, table)
        entries[table.wal].append(Change(table.schema, events.child_created(table)))
    for wal, changes in entries.items():
        wal.append(changes)


def drop(statement: Statement) -> None:
    targets = statement.listed(lambda: (statement.take("if exists"), *statement.table_name()))
    statement.end()
    found = [(db, name) for optional, db, name in targets if not optional or name in db.tables | db.stables]
    for database, name in found:
        schema, cluster = database.schema(name), statement.cluster
        topics = () if cluster.dialect.follows_tables_by_reading else cluster.topics.values()
        if name in database.stables and any(topic.schema is schema for topic in topics):
            raise Code.HAS_TOPIC()
    entries: dict[Wal, list[Change]] = defaultdict(list)
    for database, name in found:
        for table in database.tables_under(name):
            table.dropped_at = table.wal.end
            del database.tables[table.name]
            if table.name == name:
                entries[table.wal].append(Change(table.schema, {"type": "drop", "tableNameList": [name]}))
        if name in database.stables:
            event = {"type": "drop", "tableType": "super", "tableName": name}
            database.broadcast(Change(database.stables.pop(name), event))
    for wal, changes in entries.items():
        wal.append(changes)

"""INSERT and DELETE."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

from bridge.devstack.simulator import events
from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.columns import Column
from bridge.devstack.simulator.expressions import Expressions
from bridge.devstack.simulator.sql.statement import Result, Statement
from bridge.devstack.simulator.sql.tables import parse_child
from bridge.devstack.simulator.storage import Change, Database, Schema, Table, Wal, Write
from bridge.devstack.simulator.values import Row

Columns = tuple[Column, ...]


class _Shape:
    """A column list of an insert. Its rows come out in the schema's order."""

    def __init__(
        self, statement: Statement, database: Database, schema: Schema, names: tuple[str, ...]
    ) -> None:
        given = [schema.find(name, schema.columns) for name in names] or list(schema.columns)
        self.columns = tuple(c for c in schema.columns if c in given) if names else schema.columns
        self.key_size = 1 + schema.columns[1].key
        if len(self.columns) < len(given) or self.columns[: self.key_size] != schema.columns[: self.key_size]:
            raise Code.INVALID_VALUE("a column is named twice, or the key is missing")
        self._readers: list[tuple[Callable[[str], Any], int]] = [
            (statement.reader(database, column), given.index(column)) for column in self.columns
        ]

    def row(self, statement: Statement) -> Row:
        literals = statement.literals(len(self._readers))
        row = tuple([read(literals[at]) for read, at in self._readers])
        if None in row[: self.key_size]:
            raise Code.INVALID_VALUE("the key cannot be NULL")
        return row


@dataclass(slots=True)
class _Target:
    """One table's share of an insert, by key."""

    database: Database
    table: Table
    rows: dict[Row, tuple[Columns, Row]] = field(default_factory=dict)

    def add(self, shape: _Shape, row: Row) -> None:
        key, columns = row[: shape.key_size], shape.columns
        if key in self.rows:
            # Within one insert, a later NULL does not replace an earlier value.
            earlier = dict(zip(*self.rows[key], strict=True))
            later = zip(columns, row, strict=True)
            cells = earlier | {column: earlier.get(column) if v is None else v for column, v in later}
            columns = tuple(column for column in self.table.schema.columns if column in cells)
            row = tuple(cells[column] for column in columns)
        self.rows[key] = columns, row

    def apply(self, now_ms: int) -> Iterator[Write]:
        table, creation = self.table, None
        if table.name not in self.database.tables:
            self.database.tables[table.name] = table
            creation = events.creation(table, now_ms)
        for key, (columns, row) in self.rows.items():
            table.store(key, columns, row)
        for columns, run in groupby((self.rows[key] for key in sorted(self.rows)), itemgetter(0)):
            yield Write(table, columns, [row for _, row in run], creation, table.schema.columns)
            creation = None


def insert(statement: Statement) -> Result:
    targets: dict[tuple[Database, str], _Target] = {}
    shapes: dict[tuple[Schema, tuple[str, ...]], _Shape] = {}
    while not targets or statement.peek():
        database, name = statement.table_name()
        names = _column_list(statement)
        child = parse_child(statement, database, name) if statement.peek() == "using" else None
        names = names or _column_list(statement)
        if (database, name) not in targets:
            table = database.tables.get(name) or child or database.table(name)
            targets[database, name] = _Target(database, table)
        target = targets[database, name]
        schema = target.table.schema
        if (schema, names) not in shapes:
            shapes[schema, names] = _Shape(statement, database, schema, names)
        shape = shapes[schema, names]
        statement.expect("values")
        target.add(shape, shape.row(statement))
        while statement.peek() in ("(", ","):
            statement.take(",")
            target.add(shape, shape.row(statement))
    entries: dict[Wal, list[Write]] = defaultdict(list)
    for target in targets.values():
        entries[target.table.wal] += target.apply(statement.now_ns // 10**6)
    for wal, writes in entries.items():
        wal.append(writes)
    return Result(affected=sum(len(target.rows) for target in targets.values()))


def _column_list(statement: Statement) -> tuple[str, ...]:
    return tuple(statement.bracketed(statement.name)) if statement.peek() == "(" else ()


def delete(statement: Statement) -> Result:
    database, name = statement.table_name()
    schema = database.schema(name)
    time = schema.columns[0]
    parser, start = Expressions(statement, schema), statement.at
    where = parser.where()
    statement.end()
    if parser.used - {time.id}:
        raise Code.SYNTAX("a delete can only test the timestamp")
    removed: dict[Wal, list[int]] = defaultdict(list)
    for table in database.tables_under(name):
        keys = [key for key in table.rows if where({time.id: key[0]})]
        for key in keys:
            del table.rows[key]
        removed[table.wal] += [key[0] for key in keys]
    asked = [edge for edge in _edges(statement, start) if where({time.id: edge})]
    for wal, found in removed.items():
        # The event has the range of the rows that were found, and else the range that was asked for.
        if times := found or asked:
            span = f"`{time.name}` >= {min(times)} and `{time.name}` <= {max(times)}"
            wal.append([Change(schema, {"type": "delete", "sql": f"delete from `{name}` where {span}"})])
        else:
            wal.append()
    return Result(affected=sum(map(len, removed.values())))


def _edges(statement: Statement, start: int) -> list[int]:
    """The timestamps at which the condition from token `start` on can begin or cease to hold."""
    statement.at = start
    tokens = [statement.next() for _ in iter(statement.peek, "")]
    numbers = [int(token) for token in tokens if token.lstrip("+-").isdigit()]
    return [-(2**63), 2**63 - 1, *(number + step for number in numbers for step in (-1, 0, 1))]

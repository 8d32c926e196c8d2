"""INSERT, of values or of a query's result."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from bridge.devstack.simulator import events
from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.columns import Column, Type
from bridge.devstack.simulator.sql.select import select
from bridge.devstack.simulator.sql.statement import Result, Statement
from bridge.devstack.simulator.sql.tables import parse_child
from bridge.devstack.simulator.storage import Creation, Database, Schema, Table, Wal, Write
from bridge.devstack.simulator.values import Row

Columns = tuple[Column, ...]

_SELECTED_PER_ENTRY = 4096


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
    schema: Columns
    """The table's columns as the client knew them."""
    creates: bool = False
    """The insert says how to make the table if there is none."""
    rows: dict[Row, tuple[Columns, Row]] = field(default_factory=dict)

    def add(self, shape: _Shape, row: Row) -> None:
        key, columns = row[: shape.key_size], shape.columns
        if key in self.rows:
            # Within one insert, a later NULL does not replace an earlier value.
            earlier = dict(zip(*self.rows[key], strict=True))
            later = zip(columns, row, strict=True)
            cells = earlier | {column: earlier.get(column) if v is None else v for column, v in later}
            columns = tuple(column for column in self.schema if column in cells)
            row = tuple(cells[column] for column in columns)
        self.rows[key] = columns, row

    @property
    def is_stale(self) -> bool:
        return self.table.dropped or self.table.schema.columns != self.schema

    def create(self, now_ms: int) -> Creation | None:
        if not self.creates:
            return None
        if self.table.name in self.database.tables:
            self.table = self.database.tables[self.table.name]
            return None
        if self.table.dropped:
            self.table = replace(self.table, rows={}, dropped_at=None)
        self.database.tables[self.table.name] = self.table
        return events.creation(self.table, now_ms)

    def store(self) -> None:
        for key, (columns, row) in self.rows.items():
            self.table.store(key, columns, row)

    def logged(self, creation: Creation | None) -> Iterator[Write]:
        loses = self.database.loses
        keys = [key for key in sorted(self.rows) if not (loses and loses(self.table.name, key[0]))]
        for columns, run in groupby((self.rows[key] for key in keys), itemgetter(0)):
            yield Write(self.table, columns, [row for _, row in run], creation, self.schema)
            creation = None
        if creation:
            yield Write(self.table, self.schema, [], creation, self.schema)


def insert(statement: Statement) -> Result:
    start = statement.at
    database, name = statement.table_name()
    names = _column_list(statement)
    if statement.take("select"):
        if name in database.stables and not statement.cluster.dialect.selects_into_stables:
            raise statement.refusal()
        return _insert_selected(statement, database, name, names)
    statement.at = start
    targets = parse_values(statement)
    submit(targets, statement.now_ns // 10**6)
    return Result(affected=sum(len(target.rows) for target in targets))


def submit(targets: list[_Target], now_ms: int) -> bool:
    """Whether every vgroup took its share. A vnode logs an insert first, and only then checks it."""
    shares: dict[Wal, list[tuple[_Target, Creation | None]]] = defaultdict(list)
    for target in targets:
        creation = target.create(now_ms)
        shares[target.table.wal].append((target, creation))
    accepted = True
    for wal, share in shares.items():
        writes = [write for target, creation in share for write in target.logged(creation)]
        if any(target.is_stale for target, _ in share):
            wal.reject(writes)
            accepted = False
            continue
        for target, _ in share:
            target.store()
        wal.append(writes)
    return accepted


def parse_values(statement: Statement) -> list[_Target]:
    """The client's part of an insert."""
    targets: dict[tuple[Database, str], _Target] = {}
    shapes: dict[tuple[Schema, tuple[str, ...]], _Shape] = {}
    while not targets or statement.peek():
        database, name = statement.table_name()
        names = _column_list(statement)
        child = parse_child(statement, database, name) if statement.peek() == "using" else None
        names = names or _column_list(statement)
        if (database, name) not in targets:
            table = database.tables.get(name) or child or database.table(name)
            targets[database, name] = _Target(
                database, table, table.schema.columns, creates=child is not None
            )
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
    return list(targets.values())


def _insert_selected(statement: Statement, database: Database, name: str, names: tuple[str, ...]) -> Result:
    """Into one table, or into a supertable with `tbname` as the first column.

    The latter copies a server bug. Each row asks for its table to be made, and while there is none, each
    is logged under a new table id. All are stored, but TMQ knows only the id of the first.
    """
    schema, found = database.schema(name), select(statement)
    by_name = name in database.stables
    if by_name and names[:1] != ("tbname",):
        raise Code.SYNTAX("an insert into a supertable must name tbname first")
    given = [schema.find(column) for column in names[by_name:]] or list(schema.columns)
    columns, key_size = tuple(c for c in schema.columns if c in given), 1 + schema.columns[1].key
    types = [Type.VARCHAR] * by_name + [column.type for column in given]
    if len(types) != len(found.columns) or columns[:key_size] != schema.columns[:key_size]:
        raise Code.INVALID_VALUE("the query's columns do not fit, or the key is missing")
    if any(
        a != b.type and not {a, b.type} <= {Type.INT, Type.BIGINT}
        for a, b in zip(types, found.columns, strict=True)
    ):
        raise Code.SYNTAX("the simulator does not cast what it inserts")
    for first in range(0, len(found.rows), _SELECTED_PER_ENTRY):
        entries: dict[Wal, list[Write]] = defaultdict(list)
        whole: dict[Table, _Target] = {}
        made: set[Table] = set()
        for values in found.rows[first : first + _SELECTED_PER_ENTRY]:
            cells = dict(zip(given, values[by_name:], strict=True))
            row = tuple(cells[column] for column in columns)
            if not by_name:
                table = database.table(name)
                whole.setdefault(table, _Target(database, table, schema.columns)).rows[row[:key_size]] = (
                    columns,
                    row,
                )
                continue
            child, tags = values[0].decode(), {tag.id: cells.get(tag) for tag in schema.tags}
            table = Table(child, next(statement.cluster.uids), schema, database.wal_of(child), tags)
            target = _Target(database, table, schema.columns, True, {row[:key_size]: (columns, row)})
            creation = target.create(statement.now_ns // 10**6)
            target.store()
            entries[table.wal] += () if target.table in made else target.logged(creation)
            made |= {table} if creation else set()
        for wal, writes in entries.items():
            wal.append(writes)
        submit(list(whole.values()), statement.now_ns // 10**6)
    return Result(affected=len(found.rows))


def _column_list(statement: Statement) -> tuple[str, ...]:
    return tuple(statement.bracketed(statement.name)) if statement.peek() == "(" else ()

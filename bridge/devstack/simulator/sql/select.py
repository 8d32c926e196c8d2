"""DESCRIBE, and SELECT of stored rows, of tags, and from `information_schema`."""

from collections.abc import Iterable, Iterator
from typing import Any

from bridge.devstack.admin import StatementError
from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.columns import SIZED, Column, Type
from bridge.devstack.simulator.expressions import TBNAME, Cells
from bridge.devstack.simulator.sql.aggregates import Aggregates
from bridge.devstack.simulator.sql.statement import Result, Statement
from bridge.devstack.simulator.sql.system import SYSTEM_TABLES, system_table
from bridge.devstack.simulator.storage import Table
from bridge.devstack.simulator.topics import table_cells
from bridge.devstack.simulator.values import Row, to_bytes

_DESCRIPTION = (
    Column("field", Type.VARCHAR, 64),
    Column("type", Type.VARCHAR, 20),
    Column("length", Type.INT),
    Column("note", Type.VARCHAR, 16),
    Column("compress", Type.VARCHAR, 12),
)


class _WithBytes(Aggregates):
    def _constant(self) -> tuple[Column, Any]:
        if not self._tokens.peek().startswith("'\\x"):
            return super()._constant()
        data = bytes.fromhex(self._tokens.next()[3:-1])
        return Column("", Type.VARBINARY, len(data)), data


def describe(statement: Statement) -> Result:
    database, name = statement.table_name()
    statement.end()
    schema = database.schema(name)
    notes = [(column, "COMPOSITE KEY" if column.key else "") for column in schema.columns]
    notes += [(tag, "TAG") for tag in schema.tags]
    rows = [(c.name, c.type_name, _length(c), note, "tsz" if c.lossy else "lz4") for c, note in notes]
    return Result(_DESCRIPTION, list(map(_stored, rows)))


def select(statement: Statement) -> Result:
    if statement.take("server_version ( )"):
        statement.end()
        return Result(
            [Column("server_version()", Type.VARCHAR, 32)], [_stored((statement.cluster.dialect.version,))]
        )
    if statement.take("timezone ( )"):
        statement.end()
        return Result([Column("timezone()", Type.VARCHAR, 64)], [_stored((str(statement.zone),))])
    of_tags = statement.take("tags")
    start = statement.at
    statement.skip_to("from")
    source: Iterable[tuple[Cells, Iterable[Cells]]]
    """For each table its name and tags, and its rows."""
    many_tables = True
    if not statement.take("from information_schema ."):
        statement.next()
        database, name = statement.table_name()
        schema, precision = database.schema(name), database.precision
        tables, many_tables = database.tables_under(name), name in database.stables
        source = ((table_cells(t), [table_cells(t)] if of_tags else _stored_rows(t)) for t in tables)
    else:
        name = statement.name()
        if name not in SYSTEM_TABLES:
            raise Code.SYNTAX(name)
        (schema, rows), precision = system_table(statement.cluster, name), 0
        source = [({}, (dict(enumerate(_stored(row))) for row in rows(statement.cluster)))]
    after, statement.at = statement.at, start
    parser = _WithBytes(statement, schema)
    items = parser.select_list(star_has_tags=many_tables)
    selected = set(parser.used)
    statement.expect("from")
    statement.at = after
    where = parser.where()
    parser.grouping(precision)
    order = statement.listed(lambda: _sort_key(statement, len(items))) if statement.take("order by") else []
    limit = statement.integer() if statement.take("limit") else None
    statement.end()
    if of_tags and any(column.id in parser.used for column in schema.columns):
        raise Code.SYNTAX("SELECT TAGS takes only tags")
    partitions: list[tuple[Cells, Iterable[Cells]]]
    partitions = [(shared, filter(where, cells)) for shared, cells in source if parser.admits(shared)]
    results: Iterable[Cells] = (cells for _, members in partitions for cells in members)
    if parser.calls:
        apart = parser.by_table or not many_tables
        ungrouped = {c.id for c in schema.columns} | (
            set() if apart else {TBNAME, *(t.id for t in schema.tags)}
        )
        if selected & ungrouped:
            raise StatementError(0x260C, "Not a single-group group function")
        results = [
            group for part in (partitions if apart else [({}, results)]) for group in parser.groups(*part)
        ]
    found = [tuple(item.value(cells) for item in items) for cells in results]
    for at, descending in reversed(order):
        found = _sorted(found, at, descending)
    return Result([item.column for item in items], found[:limit], precision)


def _sort_key(statement: Statement, items: int) -> tuple[int, bool]:
    """Only a position in the select list."""
    position = statement.integer()
    if not 1 <= position <= items:
        raise statement.refusal()
    return position - 1, statement.take("desc")


def _sorted(rows: list[Row], at: int, descending: bool) -> list[Row]:
    return sorted(rows, key=lambda row: (row[at] is not None, row[at]), reverse=descending)


def _stored_rows(table: Table) -> Iterator[Cells]:
    shared = dict(table_cells(table))
    yield from (cells | shared for cells in table.stored())


def _length(column: Column) -> int:
    return column.length if column.type in SIZED else 4095 if column.type == Type.JSON else column.width


def _stored(row: Row) -> Row:
    return tuple(to_bytes(value) if isinstance(value, str) else value for value in row)

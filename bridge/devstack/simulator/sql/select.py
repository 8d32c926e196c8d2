"""DESCRIBE, and SELECT of stored rows, of tags, and from `information_schema`."""

from collections.abc import Iterable, Iterator
from typing import Any

from bridge.devstack.simulator.cluster import VERSION
from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.columns import SIZED, Column, Type
from bridge.devstack.simulator.expressions import Cells, Expressions
from bridge.devstack.simulator.sql.statement import Result, Statement
from bridge.devstack.simulator.sql.system import SYSTEM_TABLES
from bridge.devstack.simulator.storage import Table
from bridge.devstack.simulator.topics import table_cells
from bridge.devstack.simulator.values import Row, to_bytes

_DESCRIPTION = (
    Column("field", Type.VARCHAR, 64),
    Column("type", Type.VARCHAR, 20),
    Column("length", Type.INT),
    Column("note", Type.VARCHAR, 16),
)


class _WithBytes(Expressions):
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
    return Result(_DESCRIPTION, [_stored((c.name, c.type_name, _length(c), note)) for c, note in notes])


def select(statement: Statement) -> Result:
    if statement.take("server_version ( )"):
        statement.end()
        return Result([Column("server_version()", Type.VARCHAR, 32)], [_stored((VERSION,))])
    of_tags = statement.take("tags")
    counts = statement.take("count ( * )")
    start = statement.at
    statement.skip_to("from")
    source: Iterable[Cells]
    star_has_tags = True
    if not statement.take("from information_schema ."):
        statement.next()
        database, name = statement.table_name()
        schema, precision = database.schema(name), database.precision
        tables, star_has_tags = database.tables_under(name), name in database.stables
        source = map(table_cells, tables) if of_tags else _stored_rows(tables)
    else:
        name = statement.name()
        if name not in SYSTEM_TABLES:
            raise Code.SYNTAX(name)
        (schema, rows), precision = SYSTEM_TABLES[name], 0
        source = (dict(enumerate(_stored(row))) for row in rows(statement.cluster))
    after, statement.at = statement.at, start
    parser = _WithBytes(statement, schema)
    items = [] if counts else parser.select_list(star_has_tags=star_has_tags)
    statement.expect("from")
    statement.at = after
    where = parser.where()
    order = statement.listed(lambda: _sort_key(statement, len(items))) if statement.take("order by") else []
    limit = statement.integer() if statement.take("limit") else None
    statement.end()
    if of_tags and any(column.id in parser.used for column in schema.columns):
        raise Code.SYNTAX("SELECT TAGS takes only tags")
    found = [tuple(item.value(cells) for item in items) for cells in source if where(cells)]
    if counts:
        return Result([Column("count(*)", Type.BIGINT)], [(len(found),)], precision)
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


def _stored_rows(tables: list[Table]) -> Iterator[Cells]:
    for table in tables:
        shared = dict(table_cells(table))
        yield from (cells | shared for cells in table.stored())


def _length(column: Column) -> int:
    return column.length if column.type in SIZED else 4095 if column.type == Type.JSON else column.width


def _stored(row: Row) -> Row:
    return tuple(to_bytes(value) if isinstance(value, str) else value for value in row)

"""DELETE, by time, by tags, and from 3.4.3 on by value."""

from dataclasses import replace

from bridge.devstack.simulator import events
from bridge.devstack.simulator.codes import Code
from bridge.devstack.simulator.encoding import signed
from bridge.devstack.simulator.expressions import TBNAME, Cells, Condition, Expressions
from bridge.devstack.simulator.sql.statement import Result, Statement
from bridge.devstack.simulator.storage import Table
from bridge.devstack.simulator.topics import table_cells
from bridge.devstack.simulator.values import Row

_ALL_TIME = [-(2**63), 2**63 - 1]


def delete(statement: Statement) -> Result:
    database, name = statement.table_name()
    schema = database.schema(name)
    time = schema.columns[0]
    parser, start = Expressions(statement, schema), statement.at
    where = parser.where()
    statement.end()
    by_value = any(column.id in parser.used for column in schema.columns[1:])
    logging = statement.cluster.dialect.deletes_by_value
    if (by_value and logging == "no") or TBNAME in parser.used:
        raise Code.SYNTAX("a delete can only test the timestamp and tags")
    edges, now_ms, affected = _edges(statement, start), statement.now_ns // 10**6, 0
    named = database.tables_under(name)
    for wal in dict.fromkeys(table.wal for table in named):
        tables = [table for table in named if table.wal is wal and parser.admits(table_cells(table))]
        removed = [(table, key[0]) for table in tables for key in _remove(table, where)]
        found = [ticks for _, ticks in removed]
        affected += len(found)
        if by_value and logging == "row by row":
            for table, ticks in removed:
                wal.append([events.deletion(schema, name, [table], [ticks], 1, now_ms)])
            continue
        # The entry has the range of the rows that were found, and else the range that was asked for.
        asked = [e for table in tables[:1] for e in edges if where({**table_cells(table), time.id: e})]
        times = found or (asked if tables else _ALL_TIME)
        if not times:
            wal.append()
            continue
        change = events.deletion(schema, name, tables, times, len(found), now_ms)
        # What follows stands for the list of rows that the vnode's replicas would need.
        wal.append([replace(change, raw=change.raw + b"\0" + signed(len(found))) if by_value else change])
    return Result(affected=affected)


def _remove(table: Table, where: Condition) -> list[Row]:
    """Gives the keys of the rows that it has removed."""
    shared: Cells = table_cells(table)
    rows = zip(sorted(table.rows), list(table.stored()), strict=True)
    keys = [key for key, cells in rows if where({**shared, **cells})]
    for key in keys:
        del table.rows[key]
    return keys


def _edges(statement: Statement, start: int) -> list[int]:
    """The timestamps at which the condition from token `start` on can begin or cease to hold."""
    statement.at = start
    tokens = [statement.next() for _ in iter(statement.peek, "")]
    numbers = [int(token) for token in tokens if token.lstrip("+-").isdigit()]
    return [*_ALL_TIME, *(number + step for number in numbers for step in (-1, 0, 1))]

"""Reads the rows that TDengine stores into the row store."""

from collections.abc import Callable

from bridge.config.mapping import MappingSettings
from bridge.errors import RetryError
from bridge.verify import values
from bridge.verify.connector import Connector
from bridge.verify.row_store import RowStore
from bridge.verify.scope import Family, Scope, Span

_REPORT_ROWS = 20_000


class StoredRows:
    def __init__(self, connector: Connector, mapping: MappingSettings, scope: Scope, span: Span) -> None:
        self._connector = connector
        self._mapping = mapping
        self._scope = scope
        self._span = span
        with_tables = set(scope.family_of.values())
        families = [f for f in scope.families if scope.kind != "database" or f in with_tables]
        self._counts = {family: self._count(family) for family in families}

    def estimate(self) -> int:
        """Tables that the mapping leaves out are included."""
        return sum(self._counts.values())

    def read(self, store: RowStore, advance: Callable[[int], None]) -> int:
        return sum(self._read(family, store, advance) for family in self._counts)

    def _count(self, family: Family) -> int:
        return sum(count for (count,) in self._connector.rows(self._select("COUNT(*)", family)))

    def _read(self, family: Family, store: RowStore, advance: Callable[[int], None]) -> int:
        columns = [family.time, *filter(None, [family.key]), *family.columns, *family.tags]
        convert = values.converter([None, *(values.from_sql(column, self._mapping) for column in columns)])
        first = 3 if family.key else 2
        first_tag = first + len(family.columns)
        ids: dict[str, int | None] = {}
        kept = seen = 0
        selected = ", ".join(["tbname", *(column.sql for column in columns)])
        for seen, found in enumerate(self._connector.rows(self._select(selected, family)), 1):
            if not seen % _REPORT_ROWS:
                advance(_REPORT_ROWS)
            table = found[0]
            if table not in ids:
                ids[table] = store.table_id(family, table) if self._is_mirrored(family, table) else None
            if (table_id := ids[table]) is not None:
                row = convert(list(found))
                key = row[2] if family.key else None
                store.add_stored(table_id, row[1], key, row[first:first_tag], row[first_tag:])
                kept += 1
        advance(seen % _REPORT_ROWS)
        # After a panic in its reading thread, taos-ws-py ends a result as if it were complete.
        if seen < self._counts[family] and seen < (count := self._count(family)):
            raise RetryError(
                f"TDengine's connector gave {seen:,} of the {count:,} rows of {family.name!r}. "
                "Verify again, or over the other transport."
            )
        return kept

    def _is_mirrored(self, family: Family, table: str) -> bool:
        if self._scope.kind == "database":
            return self._scope.family_of.get(table) is family
        return self._mapping.tables.allows(table)

    def _select(self, selected: str, family: Family) -> str:
        tests = [f"({family.condition})"] if family.condition else []
        if self._span.start > Span().start:
            tests.append(f"{family.time_sql} >= {self._span.start}")
        if self._span.end < Span().end:
            tests.append(f"{family.time_sql} < {self._span.end}")
        return f"SELECT {selected} FROM {family.source}" + " WHERE " * bool(tests) + " AND ".join(tests)

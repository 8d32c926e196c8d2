"""Reads the rows that TDengine stores into the row store."""

from collections.abc import Callable
from itertools import islice

from bridge.config.mapping import MappingSettings
from bridge.errors import RetryError
from bridge.verify import values
from bridge.verify.row_loader import Converter, add_stored
from bridge.verify.row_store import RowStore
from bridge.verify.scope import Family, Scope, Span
from bridge.verify.session import SqlSession

_REPORT_ROWS = 20_000


class _TableIds(dict[str, int | None]):
    def __init__(self, find: Callable[[str], int | None]) -> None:
        self._find = find

    def __missing__(self, table: str) -> int | None:
        return self.setdefault(table, self._find(table))


class StoredRowLoader:
    def __init__(self, session: SqlSession, mapping: MappingSettings, scope: Scope, span: Span) -> None:
        self._session = session
        self._mapping = mapping
        self._scope = scope
        self._span = span
        with_tables = set(scope.family_of.values())
        families = [f for f in scope.families if scope.kind != "database" or f in with_tables]
        self._counts = {family: self._count(family) for family in families}

    def estimate(self) -> int:
        """Counts the rows to read, those of tables that the mapping leaves out too."""
        return sum(self._counts.values())

    def read(self, store: RowStore, advance: Callable[[int], None]) -> int:
        for family in self._counts:
            self._read(family, store, advance)
        return store.ledger.stored

    def _count(self, family: Family) -> int:
        return sum(count for (count,) in self._session.rows(self._select("COUNT(*)", family)))

    def _read(self, family: Family, store: RowStore, advance: Callable[[int], None]) -> None:
        convert = Converter([values.from_sql(column, self._mapping) for column in family.row])
        ids = _TableIds(
            lambda table: store.table_id(family, table) if self._is_mirrored(family, table) else None
        )
        selected = ", ".join(["tbname", *(column.sql for column in family.row)])
        rows, seen = self._session.rows(self._select(selected, family)), 0
        while count := add_stored(store.ledger, islice(rows, _REPORT_ROWS), convert, ids):
            seen += count
            advance(count)
        # A result that ended early would make the records of its other rows look extra.
        if seen < self._counts[family] and seen < (count := self._count(family)):
            raise RetryError(
                f"TDengine gave {seen:,} of the {count:,} rows of {family.name!r}. "
                "Verify again, or over the other transport."
            )

    def _is_mirrored(self, family: Family, table: str) -> bool:
        if not self._mapping.tables.allows(table):
            self._scope.excluded_tables.add(table)
            return False
        return self._scope.kind != "database" or self._scope.family_of.get(table) is family

    def _select(self, selected: str, family: Family) -> str:
        tests = [f"({family.condition})"] if family.condition else []
        if self._span.start > Span().start:
            tests.append(f"{family.time_sql} >= {self._span.start}")
        if self._span.end < Span().end:
            tests.append(f"{family.time_sql} < {self._span.end}")
        where = f" WHERE {' AND '.join(tests)}" if tests else ""
        return f"SELECT {selected} FROM {family.source}{where}"

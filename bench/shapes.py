"""What is written to TDengine. A row's values follow from its table and its number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

FIRST_MS = 1_700_000_000_000
_STATEMENT_BYTES = 900_000

_KINDS: tuple[tuple[str, str, Callable[[int], Any]], ...] = (
    ("FLOAT", "float", lambda n: n % 4096 / 8),
    ("INT", "int", lambda n: n % 1000),
    ("DOUBLE", "double", lambda n: n % 100_003 / 64),
    ("BIGINT", "long", lambda n: n),
    ("BOOL", "boolean", lambda n: n % 3 == 0),
    ("VARCHAR(16)", "string", lambda n: f"state {n % 97}"),
    ("SMALLINT", "int", lambda n: n % 300),
    ("NCHAR(8)", "string", lambda n: f"Ω {n % 89}"),
)


@dataclass(frozen=True, slots=True)
class Shape:
    name: str
    rows: int
    tables: int
    columns: int
    """Apart from the timestamp."""
    rows_a_block: int
    """Of one table in one insert."""
    query: bool = False
    stables: int = 1
    """The tables are dealt out among them. The first is `m`, which the TMQ topic reads."""
    whole_database: bool = False
    """It is mirrored by a `database` mapping, and has no TMQ topic."""

    def scaled(self, **factors: float) -> Self:
        changes: dict[str, Any] = {key: max(round(getattr(self, key) * f), 1) for key, f in factors.items()}
        shape = replace(self, **changes)
        # Each table gets as many rows as the next.
        return replace(shape, rows=max(shape.rows // shape.tables, 1) * shape.tables)

    def avro_types(self) -> dict[str, str]:
        return {f"c{i}": _KINDS[i % len(_KINDS)][1] for i in range(self.columns)}

    def values(self, table: int, number: int) -> list[Any]:
        return [self.value(table, number, column) for column in range(self.columns)]

    def value(self, table: int, number: int, column: int) -> Any:
        return _KINDS[column % len(_KINDS)][2](table * 7919 + number * 31 + column * 131)

    def record(self, table: int, number: int) -> dict[str, Any]:
        columns = {f"c{i}": value for i, value in enumerate(self.values(table, number))}
        return {"tbname": f"d{table}", "ts": FIRST_MS + number, **columns, **_tags(table)}

    def definitions(self, database: str) -> Iterator[str]:
        columns = ", ".join(f"c{i} {_KINDS[i % len(_KINDS)][0]}" for i in range(self.columns))
        stables = [f"{database}.m{number or ''}" for number in range(self.stables)]
        for stable in stables:
            yield f"CREATE STABLE {stable} (ts TIMESTAMP, {columns}) TAGS (location VARCHAR(24), feeder INT)"
        clauses = (
            f"{database}.d{t} USING {stables[t % self.stables]} TAGS {tuple(_tags(t).values())}"
            for t in range(self.tables)
        )
        yield from statements("CREATE TABLE", clauses)
        if self.whole_database:
            return
        stable = stables[0]
        selected = ", ".join(["tbname", "ts", *self.avro_types(), "location", "feeder"])
        source = f"SELECT {selected} FROM {stable} WHERE c1 >= 0" if self.query else f"STABLE {stable}"
        yield f"CREATE TOPIC {database} AS {source}"

    def inserts(self, database: str) -> Iterator[str]:
        each = self.rows // self.tables
        for first in range(0, each, self.rows_a_block):
            numbers = range(first, min(first + self.rows_a_block, each))
            clauses = (self.clause(database, table, numbers) for table in range(self.tables))
            if self.rows_a_block >= 100:
                yield from (f"INSERT INTO {clause}" for clause in clauses)
            else:
                yield from statements("INSERT INTO", clauses)

    def clause(self, database: str, table: int, numbers: range) -> str:
        rows = " ".join(str((FIRST_MS + n, *self.values(table, n))) for n in numbers)
        return f"{database}.d{table} VALUES {rows}"


def _tags(table: int) -> dict[str, Any]:
    return {"location": f"hall {table % 40}", "feeder": table}


def statements(head: str, clauses: Iterator[str]) -> Iterator[str]:
    parts, size = [head], 0
    for clause in clauses:
        if size + len(clause) > _STATEMENT_BYTES:
            yield " ".join(parts)
            parts, size = [head], 0
        parts.append(clause)
        size += len(clause) + 1
    yield " ".join(parts)


BULK = Shape("bulk", 1_000_000, 100, 3, 1000)
FLEET = Shape("fleet", 1_000_000, 10_000, 3, 1)
WIDE = Shape("wide", 300_000, 100, 199, 100)
QUERY = replace(BULK, name="query", query=True)
SHAPES = {shape.name: shape for shape in (BULK, FLEET, WIDE, QUERY)}

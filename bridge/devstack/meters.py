"""A workload of meter readings that keeps its own log, and judges a Kafka topic by it."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from itertools import chain, filterfalse
from typing import Any

from bridge.devstack.reader import Record

_FIRST_MS = 1_700_000_000_000
_TABLES_A_STATEMENT = 500
_EXAMPLES = 5


@dataclass(slots=True)
class Verdict:
    written: int = 0
    mirrored: int = 0
    lost: int = 0
    repeated: int = 0
    altered: int = 0
    out_of_order: int = 0
    examples: list[str] = field(default_factory=list, compare=False)
    """Where to look: a trial's servers and data end with it."""

    def __str__(self) -> str:
        counts = (f"{getattr(self, f.name):,} {f.name.replace('_', ' ')}" for f in fields(self) if f.compare)
        return "\n  ".join([", ".join(counts), *self.examples])

    def blame(self, fault: str, table: int, number: int, record: Record | None = None) -> None:
        count = getattr(self, fault) + 1
        setattr(self, fault, count)
        if count <= _EXAMPLES:
            source = f", from {record.headers.get('tmq.source')}" if record else ""
            self.examples.append(f"{fault.replace('_', ' ')}: reading {number} of d{table}{source}")

    @property
    def exact(self) -> bool:
        return not (self.lost or self.repeated or self.altered or self.out_of_order)


class Meters:
    """A reading's values follow from its table and its number, so the log is only counts."""

    first_ms = _FIRST_MS

    def __init__(self, database: str, tables: int) -> None:
        self.database = database
        self._counts = [0] * tables
        self._doubtful: set[tuple[int, int]] = set()
        """Readings whose insert failed. The server may have stored them all the same, even late."""

    @property
    def written(self) -> int:
        return sum(self._counts) - len(self._doubtful)

    def create(self, execute: Callable[[str], None]) -> None:
        """In a database that exists."""
        stable = f"{self.database}.meters"
        execute(
            f"CREATE STABLE {stable} (ts TIMESTAMP, current FLOAT, voltage INT, phase DOUBLE) "
            "TAGS (location VARCHAR(32), feeder INT)"
        )
        for first in range(0, len(self._counts), _TABLES_A_STATEMENT):
            tables = range(first, min(first + _TABLES_A_STATEMENT, len(self._counts)))
            clauses = (f"{self.database}.d{t} USING {stable} TAGS ('hall {t % 7}', {t})" for t in tables)
            execute("CREATE TABLE " + " ".join(clauses))

    def write(self, execute: Callable[[str], None], rows: int, tables: Iterable[int] | None = None) -> None:
        """One statement, with this many readings for each of the tables, or for all."""
        numbers = {
            table: range(self._counts[table], self._counts[table] + rows)
            for table in (range(len(self._counts)) if tables is None else tables)
        }
        clauses = (
            f"{self.database}.d{table} VALUES " + " ".join(str(_reading(table, n)) for n in some)
            for table, some in numbers.items()
        )
        try:
            execute("INSERT INTO " + " ".join(clauses))
        except BaseException:
            self._doubtful.update((table, n) for table, some in numbers.items() for n in some)
            raise
        finally:
            for table in numbers:
                self._counts[table] += rows

    def judge(self, records: Iterable[Record], extra: Counter[tuple[int, int]] | None = None) -> Verdict:
        """`records` has each partition's in order. `extra` are owed too: TDengine's WAL has them."""
        verdict, owed = Verdict(self.written), Counter(extra)
        seen = [bytearray(count) for count in self._counts]
        last = [-1] * len(seen)
        for record in records:
            verdict.mirrored += 1
            table, number = int(record.value["tbname"][1:]), record.value["ts"] - _FIRST_MS
            if not (table < len(seen) and 0 <= number < len(seen[table])):
                verdict.blame("altered", table, number, record)
                continue
            # A query topic has no `_unset`.
            is_exact = {"_unset": None} | record.value == _record(table, number)
            if not is_exact or record.key != f"d{table}".encode():
                verdict.blame("altered", table, number, record)
            if seen[table][number] and owed[table, number]:
                owed[table, number] -= 1
            elif seen[table][number]:
                verdict.blame("repeated", table, number, record)
            elif (table, number) not in self._doubtful and "tmq.backfill" not in record.headers:
                if number < last[table]:
                    verdict.blame("out_of_order", table, number, record)
                last[table] = number
            seen[table][number] = 1
        unseen = ((t, n) for t, got in enumerate(seen) if 0 in got for n in range(len(got)) if not got[n])
        for table, number in chain(filterfalse(self._doubtful.__contains__, unseen), owed.elements()):
            verdict.blame("lost", table, number)
        return verdict


def _reading(table: int, number: int) -> tuple[int, float, int, float]:
    return _FIRST_MS + number, 10 + (table + number) % 64 / 8, 215 + (table * 7 + number) % 20, number / 1024


def _record(table: int, number: int) -> dict[str, Any]:
    columns = dict(zip(("ts", "current", "voltage", "phase"), _reading(table, number), strict=True))
    return {
        "tbname": f"d{table}",
        **columns,
        "location": f"hall {table % 7}",
        "feeder": table,
        "_unset": None,
    }

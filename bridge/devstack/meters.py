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
_SPARE = "spare_"
_ALTERATIONS = (
    "ADD COLUMN {column} INT",
    "ADD TAG {tag} INT",
    "DROP COLUMN {column}",
    "DROP TAG {tag}",
)
COLUMNS = "ts", "current", "voltage", "phase"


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
    tables: dict[str, Counter[str]] = field(default_factory=dict, compare=False)
    """For each table that is not exact, how often it has each fault."""

    def __str__(self) -> str:
        counts = (f"{getattr(self, f.name):,} {f.name.replace('_', ' ')}" for f in fields(self) if f.compare)
        return "\n  ".join([", ".join(counts), *self.examples])

    def __add__(self, other: "Verdict") -> "Verdict":
        """Of two sets of tables that share no name."""
        counts = {f.name: getattr(self, f.name) + getattr(other, f.name) for f in fields(self) if f.compare}
        return Verdict(**counts, examples=self.examples + other.examples, tables=self.tables | other.tables)

    def blame(self, fault: str, table: str, number: int, record: Record | None = None, why: str = "") -> None:
        count = getattr(self, fault) + 1
        setattr(self, fault, count)
        self.tables.setdefault(table, Counter())[fault] += 1
        if count <= _EXAMPLES:
            source = f", from {record.headers.get('tmq.source')}" if record else ""
            self.examples.append(f"{fault.replace('_', ' ')}: reading {number} of {table}{source}{why}")

    @property
    def exact(self) -> bool:
        return not (self.lost or self.repeated or self.altered or self.out_of_order)


class Meters:
    """A reading's values follow from its table and its number, so the log is only counts.

    Several threads may write at once, if no two write to one table and only one adds tables or sets tags.
    """

    first_ms = _FIRST_MS

    def __init__(self, database: str, tables: int, stable: str = "meters", prefix: str = "d") -> None:
        self.database = database
        self.stable = stable
        self._prefix = prefix
        self._counts = [0] * tables
        self._doubtful: set[tuple[int, int]] = set()
        """Readings whose insert failed. The server may have stored them all the same, even late."""
        self._moves: dict[int, int] = {}
        """How often each table's `location` was set."""
        self._alterations = 0

    def name(self, table: int) -> str:
        return f"{self._prefix}{table}"

    @property
    def retagged(self) -> set[str]:
        return set(map(self.name, self._moves))

    @property
    def written(self) -> int:
        return sum(self._counts) - len(self._doubtful)

    def create(self, execute: Callable[[str], None]) -> None:
        """In a database that exists."""
        stable = f"{self.database}.{self.stable}"
        execute(
            f"CREATE STABLE {stable} (ts TIMESTAMP, current FLOAT, voltage INT, phase DOUBLE) "
            "TAGS (location VARCHAR(32), feeder INT)"
        )
        for first in range(0, len(self._counts), _TABLES_A_STATEMENT):
            tables = range(first, min(first + _TABLES_A_STATEMENT, len(self._counts)))
            execute("CREATE TABLE " + " ".join(map(self._definition, tables)))

    def add_empty(self, execute: Callable[[str], None]) -> int:
        execute(f"CREATE TABLE {self._definition(len(self._counts))}")
        self._counts.append(0)
        return len(self._counts) - 1

    def add(self, execute: Callable[[str], None]) -> int:
        """A new table, which the insert of its first reading creates."""
        table = len(self._counts)
        self._counts.append(1)
        self._doubtful.add((table, 0))
        execute(f"INSERT INTO {self._definition(table)}{self._columns()} VALUES {reading(table, 0)}")
        self._doubtful.remove((table, 0))
        return table

    def set_tag(self, execute: Callable[[str], None], table: int) -> None:
        """To a value that the table has not had. Tags are looked up, so any of its rows may show it."""
        move = self._moves[table] = self._moves.get(table, 0) + 1
        execute(
            f"ALTER TABLE {self.database}.{self.name(table)} SET TAG location = '{_location(table, move)}'"
        )

    def alter(self, execute: Callable[[str], None]) -> None:
        """Adds or drops a spare column or tag, which no insert fills.

        Nothing may be writing: TDengine would log an insert that races this, reject it, and log it again.
        """
        cycle, step = divmod(self._alterations, len(_ALTERATIONS))
        self._alterations += 1
        change = _ALTERATIONS[step].format(column=f"{_SPARE}c{cycle}", tag=f"{_SPARE}t{cycle}")
        execute(f"ALTER STABLE {self.database}.{self.stable} {change}")

    def _columns(self) -> str:
        return f" ({', '.join(COLUMNS)})" if self._alterations else ""

    def _definition(self, table: int) -> str:
        names, tags = " (location, feeder)" if self._alterations else "", (_location(table, 0), table)
        return f"{self.database}.{self.name(table)} USING {self.database}.{self.stable}{names} TAGS {tags}"

    def write(self, execute: Callable[[str], None], rows: int, tables: Iterable[int] | None = None) -> None:
        """One statement, with this many readings for each of the tables, or for all."""
        numbers = {
            table: range(self._counts[table], self._counts[table] + rows)
            for table in (range(len(self._counts)) if tables is None else tables)
        }
        clauses = (
            f"{self.database}.{self.name(table)}{self._columns()} VALUES "
            + " ".join(str(reading(table, n)) for n in some)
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
            name, number = record.value["tbname"], record.value["ts"] - _FIRST_MS
            table = int(name.removeprefix(self._prefix))
            if not (table < len(seen) and 0 <= number < len(seen[table])):
                verdict.blame("altered", name, number, record)
                continue
            if not self._is_exact(record.value, table, number) or record.key != name.encode():
                verdict.blame("altered", name, number, record)
            if seen[table][number] and owed[table, number]:
                owed[table, number] -= 1
            elif seen[table][number]:
                verdict.blame("repeated", name, number, record)
            elif (table, number) not in self._doubtful and "tmq.backfill" not in record.headers:
                if number < last[table]:
                    verdict.blame("out_of_order", name, number, record)
                last[table] = number
            seen[table][number] = 1
        unseen = ((t, n) for t, got in enumerate(seen) if 0 in got for n in range(len(got)) if not got[n])
        for table, number in chain(filterfalse(self._doubtful.__contains__, unseen), owed.elements()):
            verdict.blame("lost", self.name(table), number)
        return verdict

    def _is_exact(self, value: dict[str, Any], table: int, number: int) -> bool:
        location = value.get("location")
        columns = dict(zip(COLUMNS, reading(table, number), strict=True))
        wanted = {"tbname": self.name(table), **columns, "location": location, "feeder": table}
        moves = range(self._moves.get(table, 0) + 1)
        return without_spares(value) == wanted and any(location == _location(table, move) for move in moves)


def reading(table: int, number: int) -> tuple[int, float, int, float]:
    return _FIRST_MS + number, 10 + (table + number) % 64 / 8, 215 + (table * 7 + number) % 20, number / 1024


def without_spares(value: dict[str, Any]) -> dict[str, Any]:
    """A record's value, less what `Meters.alter` explains: spare fields that are null or unset."""
    kept = {name: v for name, v in value.items() if v is not None or not name.startswith(_SPARE)}
    # A query topic has no `_unset`.
    unset = kept.pop("_unset", None)
    if unset is not None and not all(name.startswith(_SPARE) for name in unset.split(",")):
        kept["_unset"] = unset
    return kept


def _location(table: int, move: int) -> str:
    return f"hall {table % 7}" + (f", bay {move}" if move else "")

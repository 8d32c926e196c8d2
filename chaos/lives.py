"""Tables that are created, written, dropped and made again, with the log that judges their records."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from bridge.devstack.meters import COLUMNS, Meters, Verdict, reading, without_spares
from bridge.devstack.reader import Record

PREFIX = "c"
STABLES = "meters", "other"
"""They have the same columns, so nothing in a block tells which of them its table belongs to."""

# Each life has a span of timestamps of its own, so a record tells which life wrote it.
_MS_A_LIFE = 1_000_000

Execute = Callable[[str], None]


@dataclass(slots=True)
class Life:
    """A table from its creation to its drop. One thread writes it."""

    database: str
    table: str
    stable: str
    serial: int
    """Unique, and the value of its tag `feeder`."""
    rows: int = 0
    doubtful: set[int] = field(default_factory=set)
    """Rows whose insert failed, which the server may have stored all the same."""
    moves: int = 0
    dropped: bool = False

    def create(self, execute: Execute) -> None:
        execute(f"CREATE TABLE IF NOT EXISTS {self.database}.{self.table} {self._using()}")

    def write(self, execute: Execute, rows: int, creating: bool = False) -> None:
        numbers = range(self.rows, self.rows + rows)
        self.rows += rows
        self.doubtful.update(numbers)
        values = " ".join(str(self.values(number)) for number in numbers)
        using = self._using() if creating else ""
        execute(f"INSERT INTO {self.database}.{self.table} {using} ({', '.join(COLUMNS)}) VALUES {values}")
        self.doubtful.difference_update(numbers)

    def set_tag(self, execute: Execute) -> None:
        self.moves += 1
        execute(f"ALTER TABLE {self.database}.{self.table} SET TAG location = '{self.location(self.moves)}'")

    def drop(self, execute: Execute) -> None:
        self.dropped = True
        execute(f"DROP TABLE IF EXISTS {self.database}.{self.table}")

    def values(self, number: int) -> tuple[int, float, int, float]:
        time, *rest = reading(self.serial, number)
        return time + self.serial * _MS_A_LIFE, *rest  # type: ignore[return-value]

    def location(self, move: int) -> str:
        return f"life {self.serial}, bay {move}"

    def _using(self) -> str:
        return f"USING {self.database}.{self.stable} (location, feeder) TAGS {self.location(0), self.serial}"


@dataclass(slots=True)
class Findings:
    verdict: Verdict = field(default_factory=Verdict)
    cut_short: Counter[str] = field(default_factory=Counter)
    """By table, the rows that never came because they were unread at its drop."""
    untagged: int = 0
    """Rows with null tags, of a table that may have been dropped before its tags could be looked up."""


class Lives:
    """Any thread may begin a life. `judge` comes after all writing."""

    def __init__(self, database: str) -> None:
        self._database = database
        self._lives: dict[int, Life] = {}
        self._serials = count()

    def begin(self, table: str, stable: str) -> Life:
        serial = next(self._serials)
        life = self._lives[serial] = Life(self._database, table, stable, serial)
        return life

    def judge(self, records: Iterable[Record], stables: Collection[str], is_query: bool = False) -> Findings:
        """Of a mapping that mirrors these supertables, each to a Kafka topic that ends in its name.

        A query topic can show some of a dropped table's unread rows, so it may lack others than the last. So
        may a table that was dropped while a change of its tags hid it, since only some readings have it.
        """
        owed = {serial: life for serial, life in self._lives.items() if life.stable in stables}
        found = Findings(Verdict(sum(life.rows - len(life.doubtful) for life in owed.values())))
        verdict, seen = found.verdict, defaultdict[int, set[int]](set)
        for record in records:
            verdict.mirrored += 1
            table, value = record.value["tbname"], without_spares(record.value)
            serial, number = divmod(value["ts"] - Meters.first_ms, _MS_A_LIFE)
            if (life := owed.get(serial)) is None or number >= life.rows:
                verdict.blame("altered", table, number, record, self._explain(serial, record))
                continue
            tags = value.pop("location", None), value.pop("feeder", None)
            is_untagged = life.dropped and tags == (None, None)
            found.untagged += is_untagged
            if is_untagged and not set(COLUMNS) & set(value.get("_unset", "").split(",")):
                # The bridge lists the tags that it could not look up as unset.
                value.pop("_unset", None)
            if not (_is_row_of(life, number, record, value) and (is_untagged or _has_had(life, tags))):
                verdict.blame("altered", table, number, record, self._explain(serial, record))
            if number in seen[serial]:
                verdict.blame("repeated", table, number, record)
            elif number not in life.doubtful and number < max(seen[serial] - life.doubtful, default=0):
                verdict.blame("out_of_order", table, number, record)
            seen[serial].add(number)
        for serial, life in owed.items():
            last = max(seen[serial], default=-1)
            for number in sorted(set(range(life.rows)) - seen[serial] - life.doubtful):
                if life.dropped and (number > last or is_query or life.moves):
                    found.cut_short[life.table] += 1
                else:
                    verdict.blame("lost", life.table, number)
        return found

    def _explain(self, serial: int, record: Record) -> str:
        return f": {record.topic} has {record.value}, written by {self._lives.get(serial)}"


def _is_row_of(life: Life, number: int, record: Record, value: dict[str, Any]) -> bool:
    wanted = {"tbname": life.table, **dict(zip(COLUMNS, life.values(number), strict=True))}
    return value == wanted and record.key == life.table.encode() and record.topic.endswith(f".{life.stable}")


def _has_had(life: Life, tags: tuple[Any, Any]) -> bool:
    return any(tags == (life.location(move), life.serial) for move in range(life.moves + 1))

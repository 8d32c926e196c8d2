"""Writers that overwrite, delete, drop and alter, and log when each insert was acknowledged."""

import random
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from threading import Event

from bridge.devstack.admin import Admin, StatementError

WRITERS = 3
COMPOSITE_KEYS = {"pairs": "k"}
FAMILIES = ("meters", "pumps", "pairs", "valves", "notes")

_TABLES = {"pumps": 60, "pairs": 10, "valves": 10}
_PERIOD_S = 0.2
# How far back a row may lie: within the minutes of the audit's pass, beyond them, and days ago.
_AGES_S = 0, 0, 0, 100, 500, 3000, 300_000
_COLUMNS = "serial BIGINT, head DOUBLE, note NCHAR(16)"
_TAGS = "TAGS (zone INT, label VARCHAR(16))"
_WEIGHTS = {
    "insert": 600,
    "partial_insert": 200,
    "delete_by_table": 50,
    "delete_by_tag": 15,
    "set_tag": 15,
    "drop_table": 4,
    "flush": 0.5,
    "remake_supertable": 0.3,
    "change_columns": 0.3,
    "change_tags": 0.3,
}


class MutablePlant:
    """The writers share their tables, and whole seconds as timestamps make them meet often."""

    def __init__(self, url: str, database: str) -> None:
        self.acknowledged: dict[int, float] = {}
        """By a row's `serial`, which no other insert has. Infinite if TDengine refused it."""
        self.done = Counter[str]()
        self._url = url
        self._database = database
        self._serials = count(1)
        with Admin(url) as admin:
            admin.execute(f"USE {database}")
            for stable in _TABLES:
                admin.execute(_create(stable))
            admin.execute(f"CREATE TABLE notes (ts TIMESTAMP, {_COLUMNS}, before_rename INT)")

    def write(self, chance: random.Random, stop: Event) -> None:
        with Admin(self._url) as admin:
            admin.execute(f"USE {self._database}")
            while not stop.wait(_PERIOD_S):
                (kind,) = chance.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
                # Another writer may just have dropped or altered the table.
                with suppress(StatementError):
                    getattr(self, f"_{kind}")(admin, chance)
                    self.done[kind] += 1

    def _insert(self, admin: Admin, chance: random.Random, is_partial: bool = False) -> None:
        stable, table = _table(chance) if chance.random() < 0.95 else (None, "notes")
        cells = {"head": str(chance.randrange(4000) / 4), "note": f"'第{chance.randrange(99)}'"}
        # These come and go, so the insert may fail.
        if chance.random() < 0.1:
            cells["spare" if stable else chance.choice(["before_rename", "after_rename"])] = "7"
        if is_partial:
            del cells[chance.choice(["head", "note"])]
        if stable in COMPOSITE_KEYS:
            cells[COMPOSITE_KEYS[stable]] = f"'{chance.choice('ab')}'"
        first, serials = _time(chance), [next(self._serials) for _ in range(chance.randint(1, 8))]
        values = " ".join(
            f"({first + 1000 * n}, {s}, {', '.join(cells.values())})" for n, s in enumerate(serials)
        )
        using = f"USING {stable} (zone) TAGS ({chance.randrange(5)})" if stable else ""
        self.acknowledged |= dict.fromkeys(serials, float("inf"))
        admin.execute(f"INSERT INTO {table} {using} (ts, serial, {', '.join(cells)}) VALUES {values}")
        self.acknowledged |= dict.fromkeys(serials, time.time())

    def _partial_insert(self, admin: Admin, chance: random.Random) -> None:
        self._insert(admin, chance, is_partial=True)

    def _delete_by_table(self, admin: Admin, chance: random.Random) -> None:
        if chance.random() < 0.1:
            # The history's rows lie in November 2023.
            cut = 1_700_000_000_000 + chance.randrange(1000)
            admin.execute(f"DELETE FROM meters WHERE ts >= {cut} AND ts < {cut + 3}")
        else:
            first = _time(chance)
            admin.execute(f"DELETE FROM {_table(chance)[1]} WHERE ts >= {first} AND ts < {first + 20_000}")

    def _delete_by_tag(self, admin: Admin, chance: random.Random) -> None:
        first, where = _time(chance), f"zone = {chance.randrange(5)}"
        admin.execute(
            f"DELETE FROM {_table(chance)[0]} WHERE {where} AND ts >= {first} AND ts < {first + 5000}"
        )

    def _set_tag(self, admin: Admin, chance: random.Random) -> None:
        tag = chance.choice([f"zone = {chance.randrange(5)}", f"label = 'l{chance.randrange(99)}'"])
        admin.execute(f"ALTER TABLE {_table(chance)[1]} SET TAG {tag}")

    def _drop_table(self, admin: Admin, chance: random.Random) -> None:
        admin.execute(f"DROP TABLE {_table(chance)[1]}")

    def _flush(self, admin: Admin, chance: random.Random) -> None:
        admin.execute(f"FLUSH DATABASE {self._database}")

    def _remake_supertable(self, admin: Admin, chance: random.Random) -> None:
        admin.execute("DROP STABLE IF EXISTS valves")
        admin.execute(_create("valves"))

    def _change_columns(self, admin: Admin, chance: random.Random) -> None:
        stable = chance.choice(list(_TABLES))
        _either(admin, f"ALTER STABLE {stable}", "ADD COLUMN spare INT", "DROP COLUMN spare")
        names = "before_rename after_rename", "after_rename before_rename"
        _either(admin, "ALTER TABLE notes RENAME COLUMN", *names)

    def _change_tags(self, admin: Admin, chance: random.Random) -> None:
        stable = chance.choice(list(_TABLES))
        _either(admin, f"ALTER STABLE {stable}", "ADD TAG label VARCHAR(16)", "DROP TAG label")


def _create(stable: str) -> str:
    key = f"{COMPOSITE_KEYS[stable]} VARCHAR(8) PRIMARY KEY, " if stable in COMPOSITE_KEYS else ""
    return f"CREATE STABLE IF NOT EXISTS {stable} (ts TIMESTAMP, {key}{_COLUMNS}) {_TAGS}"


def _table(chance: random.Random) -> tuple[str, str]:
    (stable,) = chance.choices(list(_TABLES), list(_TABLES.values()))
    return stable, f"{stable}_{chance.randrange(_TABLES[stable])}"


def _time(chance: random.Random) -> int:
    return (int(time.time()) - chance.choice(_AGES_S) - chance.randrange(30)) * 1000


def _either(admin: Admin, opening: str, change: str, reverse: str) -> None:
    try:
        admin.execute(f"{opening} {change}")
    except StatementError:
        admin.execute(f"{opening} {reverse}")

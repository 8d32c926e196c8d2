"""Writers of rows with timestamps near the present, and the log that judges those rows."""

import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count

from bridge.devstack.admin import Admin
from bridge.devstack.meters import Verdict
from bridge.devstack.reader import Record
from chaos.rig import FAILURES, Rig, running

Key = tuple[str, int]
"""A table and a timestamp."""
Step = Callable[[Admin, int], None]
"""One statement, given the present beat in Unix milliseconds."""

APPENDED, REVISED = "appended", "revised"
_BEAT_MS = 500
_WRITERS = 2
_RACERS = 4
_TABLES_A_WRITER = 25
# Well within what the audit counts as recent.
_LATE_BEATS = 240


class Log:
    """Of one supertable. Each write has a value of its own. No two threads write one row."""

    def __init__(self, rig: Rig, stable: str) -> None:
        self.stable = stable
        self._database = rig.meters.database
        self._values = count()
        self._last: dict[Key, int | None] = {}
        """None stands for a deleted row."""
        self._doubtful: dict[Key, set[int | None]] = defaultdict(set)
        """From statements that failed. The server may have applied them all the same, even late."""
        rig.execute(f"CREATE STABLE {self._database}.{stable} (ts TIMESTAMP, v BIGINT) TAGS (g INT)")

    def insert(self, admin: Admin, rows: Mapping[str, Iterable[int]]) -> None:
        values = {table: {at: next(self._values) for at in times} for table, times in rows.items()}
        clauses = (
            f"{self._database}.{table} USING {self._database}.{self.stable} TAGS (0) VALUES "
            + " ".join(map(str, of_table.items()))
            for table, of_table in values.items()
        )
        effects = {(table, at): v for table, of_table in values.items() for at, v in of_table.items()}
        self._run(admin, "INSERT INTO " + " ".join(clauses), effects)

    def delete(self, admin: Admin, table: str, times: range) -> None:
        where = f"ts >= {times.start} AND ts < {times.stop}"
        effects = {(table, at): None for at in times if (table, at) in self._last}
        self._run(admin, f"DELETE FROM {self._database}.{table} WHERE {where}", effects)

    def set_tag(self, admin: Admin, table: str) -> None:
        admin.execute(f"ALTER TABLE {self._database}.{table} SET TAG g = {next(self._values)}")

    def _run(self, admin: Admin, sql: str, effects: Mapping[Key, int | None]) -> None:
        try:
            admin.execute(sql)
        except BaseException:
            for key, value in effects.items():
                self._last.setdefault(key, None)
                self._doubtful[key].add(value)
            raise
        self._last |= effects

    def judge(self, stored: Mapping[Key, int], records: Iterable[Record]) -> Verdict:
        """TDengine must store what was written, and a row's last record must have the stored value."""
        verdict, last, seen = Verdict(len(stored)), dict[Key, int](), set[int]()
        for record in records:
            key, value = (record.value["tbname"], record.value["ts"]), record.value["v"]
            verdict.mirrored += 1
            if value in seen:
                verdict.blame("repeated", *key, record)
            if self.stable == APPENDED and key not in stored:
                verdict.blame("altered", *key, record, ", is not stored")
            last[key] = value
            seen.add(value)
        for key in self._last.keys() | stored.keys():
            if stored.get(key) not in {self._last.get(key), *self._doubtful.get(key, ())}:
                verdict.blame("altered", *key, why=f": {stored.get(key)} is stored, which is not in the log")
            elif key in stored and last.get(key) != stored[key]:
                verdict.blame("lost", *key, why=f": {stored[key]} is stored, and Kafka has {last.get(key)}")
        return verdict


class Writers:
    """`appended` gets each row once, partly from clients that create one table by inserting at once.

    `revised` also gets late rows, overwrites, deletes and changes of tags.
    """

    def __init__(self, rig: Rig, seed: int) -> None:
        self.appended, self.revised = Log(rig, APPENDED), Log(rig, REVISED)
        self._url = rig.url
        self._appending: list[Step] = [partial(self._race, racer) for racer in range(_RACERS)]
        self._appending += [partial(self._append, writer) for writer in range(_WRITERS)]
        self._locks = [threading.Lock() for _ in self._appending]
        self._revising = [
            partial(self._revise, writer, random.Random(f"{seed}/revise/{writer}"))
            for writer in range(_WRITERS)
        ]

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            for step, lock in zip(self._appending, self._locks, strict=True):
                stack.enter_context(running(partial(self._on_each_beat, step, lock)))
            for step in self._revising:
                stack.enter_context(running(partial(self._on_each_beat, step, threading.Lock())))
            yield

    @contextmanager
    def between_appends(self) -> Iterator[None]:
        """TDengine's client sends an insert again if a node dies before replying, which is a second write."""
        with ExitStack() as stack:
            for lock in self._locks:
                stack.enter_context(lock)
            yield

    def _on_each_beat(self, step: Step, lock: threading.Lock, stop: threading.Event) -> None:
        beat = 0
        while not stop.is_set():
            with suppress(*FAILURES), Admin(self._url) as admin:
                while True:
                    beat = max(beat, int(time.time() * 1000) // _BEAT_MS * _BEAT_MS) + _BEAT_MS
                    if stop.wait(beat / 1000 - time.time()):
                        return
                    with lock:
                        step(admin, beat)
            stop.wait(0.5)

    def _race(self, racer: int, admin: Admin, beat: int) -> None:
        self.appended.insert(admin, {f"n{beat}": [beat + racer]})

    def _append(self, writer: int, admin: Admin, beat: int) -> None:
        self.appended.insert(admin, {f"a{writer}_{n}": [beat, beat + 1] for n in range(_TABLES_A_WRITER)})

    def _revise(self, writer: int, chance: random.Random, admin: Admin, beat: int) -> None:
        def earlier() -> int:
            return beat - _BEAT_MS * chance.randint(1, _LATE_BEATS)

        tables = [f"r{writer}_{n}" for n in range(_TABLES_A_WRITER)]
        # An earlier beat's row is overwritten or written again after its delete. One beside it is late.
        rows = {
            table: [beat] + [earlier() + chance.randrange(2)] * (chance.random() < 0.3) for table in tables
        }
        self.revised.insert(admin, rows)
        if (draw := chance.random()) < 0.2:
            self.revised.delete(admin, chance.choice(tables), range(first := earlier(), first + 3 * _BEAT_MS))
        elif draw < 0.25:
            self.revised.set_tag(admin, chance.choice(tables))

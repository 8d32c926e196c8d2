"""What lets the audit take hundreds of thousands of tables."""

import random
import time
from collections import Counter

from bridge.audit import floor_table
from bridge.audit.floor_table import Floor, Floors
from bridge.records.digest import EARLIEST, LATEST
from bridge.records.journal import TableChecksums
from bridge.repair import stored
from bridge.repair.stored import StoredRows
from tests.records.support import meters

YEAR_MS = 365 * 86_400_000


def test_floors_answer_as_a_dict_does_even_if_hashes_collide(monkeypatch):
    monkeypatch.setattr(floor_table, "hash", lambda name: len(name) - 3, raising=False)
    chance, floors = random.Random(1), Floors()
    wanted = {f"表{n}".encode(): Floor(chance.randint(EARLIEST, LATEST), n, 7) for n in range(300)}
    assert (floors.get(b"a"), floors.highest, bool(floors)) == (None, None, False)

    for table, floor in wanted.items():
        floors.add(table, floor)

    assert {table: floors.get(table) for table in wanted} == dict(floors.items()) == wanted
    assert (floors.get("表300".encode()), floors.highest) == (None, max(wanted.values()).time)
    floors.set_rows({"表5".encode(): 2})
    assert Counter(floor.rows for _, floor in floors.items()) == {0: 299, 2: 1}


def test_a_whole_supertable_gives_the_sums_of_its_named_tables_and_nothing_for_idle_ones(
    tdengine, monkeypatch
):
    now = int(time.time()) * 1000
    times = [now - years * YEAR_MS // 2 for years in range(8)]
    rows = " ".join(f"({at}, {n}, 'x')" for n, at in enumerate(times))
    mirror = meters(
        tdengine, f"INSERT INTO a USING m TAGS (1) VALUES {rows}", "CREATE TABLE idle USING m TAGS (2)"
    )
    asked = StoredRows(mirror.context, tdengine.catalog())

    def total(tables):
        sums = TableChecksums()
        sums.want(b"a", EARLIEST, LATEST)
        sums.add_stored(*(answer := asked.sums("m", times[-1], now, tables)))
        return set(answer[0].column(0)), sums.total(), sums.unsettled()

    assert total(None) == total([b"a"])
    assert total(None)[2] == {b"a": 8}
    monkeypatch.setattr(stored, "MAX_NAMES", 1)
    counts = list(asked.counts("m", times[-1], now, [b"a", b"idle"]))
    assert ({table for table, _ in counts}, sum(count for _, count in counts)) == ({b"a"}, 8)

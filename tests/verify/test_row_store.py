"""Rows that pair up are only counted, and all others come back whole, however late their records come."""

import random
import signal
from collections import Counter

import pytest

from bridge.errors import StopError
from bridge.verify.row_store import RowStore, SendReason, Side, _on_disk, origin_text, unpack
from bridge.verify.scope import Column, Family

COLUMN = Column("v", "v", "INT", "v")
FAMILY = Family(
    "m", "m", "m", "topic", lambda _: "topic", "r", "m", "", "ts", COLUMN, None, (COLUMN,), (), False
)
ROWS = 30_000


def test_each_settling_gives_exactly_the_rows_that_do_not_pair_up():
    chance = random.Random(1)
    stored = {(table, ticks): f"value {ticks}" for table in range(3) for ticks in range(ROWS // 3)}
    late, changed, repeated, faulty, lettered = (set(chance.sample(sorted(stored), 20)) for _ in range(5))
    records = {row: [] for row in stored}

    def send(rows, partition, value=None, faults=None):
        origin = origin_text(partition, False, SendReason.LIVE, (2, 0, 9), 0)
        for row in rows:
            cell = value or stored[row]
            records[row].append((cell, partition, bool(faults)))
            store.ledger.add(Side.RECORD, *row, [row[1], cell], 0, faults, 0, origin)

    def check(letters=frozenset()):
        plain = {
            row for row, found in records.items() if [(c, f) for c, _, f in found] == [(stored[row], False)]
        }
        plain -= letters
        assert store.settle(set(), None) == len(plain)
        entries = list(store.open_entries())
        assert sorted(e[:2] for e in entries if e.side == Side.STORED) == sorted(stored.keys() - plain)
        found = [
            (e[:2], *unpack(e.cells), e.partition_id, bool(e.fault)) for e in entries if e.side == Side.RECORD
        ]
        assert Counter(found) == Counter((row, *r) for row in stored.keys() - plain for r in records[row])

    with RowStore() as store:
        assert [store.table_id(FAMILY, f"d{table}") for table in range(3)] == [0, 1, 2]
        for (table, ticks), value in stored.items():
            store.ledger.add(Side.STORED, table, ticks, [ticks, value])
        send(sorted(stored.keys() - late - changed - faulty), 1)
        send(changed, 2, "other")
        send(faulty, 3, faults=[("(key)", "a", "b")])
        check()
        send(late, 4)
        check()
        send(repeated, 5)
        for row in lettered:
            store.add_dead_letter(*row, None)
        check(lettered)


def test_ctrl_c_ends_a_long_statement():
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with RowStore() as store, pytest.raises(KeyboardInterrupt), _on_disk():
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            store._number(endless)
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_a_full_disk_names_the_remedy():
    with RowStore() as store:
        store._database.execute("PRAGMA max_page_count = 10")
        store.table_id(FAMILY, "d")
        for ticks in range(ROWS):
            store.ledger.add(Side.STORED, 0, ticks, [ticks, "value"])
        with pytest.raises(StopError, match="TMPDIR"):
            store.settle(set(), None)

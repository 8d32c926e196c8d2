"""The journal's sums must equal TDengine's, or every pass would fetch every row."""

import random
from dataclasses import replace

import pytest

from bridge.devstack.simulator import expressions
from bridge.records import journal
from bridge.records.digest import EARLIEST, LATEST, Entry, Kind, stored_entries
from bridge.repair.matching import Matcher, Sorter
from bridge.repair.stored import StoredRows
from bridge.repair.verdicts import Changes, ListedEntry, RowFinding, RowKey, StoredRow, judge
from tests.records.fuzz import damaged
from tests.records.samples import PRECISIONS, TAG_TYPES, sample
from tests.records.support import T0, Mirror

TYPES = [*TAG_TYPES, "DECIMAL(10,2)", "DECIMAL(30,4)"]


def balance_of(tdengine, precision, rows, types=TYPES):
    """The stored rows less the journalled ones, and the journal."""
    tdengine.database(precision=PRECISIONS[precision])
    columns = ", ".join(f"c{at} {type_}" for at, type_ in enumerate(types))
    tdengine.execute(f"CREATE STABLE m (ts TIMESTAMP, {columns}) TAGS (g INT)")
    mirror = Mirror(tdengine, tdengine.topic("STABLE m"), on_bad_row="dead_letter", max_dead_letter_share=1)
    mirror.context = replace(mirror.context, keeps_journal=True)
    mirror.restart()
    for at, row in enumerate(rows):
        tdengine.execute(
            f"INSERT INTO t{at % 3} USING m TAGS (1) VALUES ({T0 * 1000**precision + at}, {row})"
        )
    chunks, messages, count = [], mirror.messages(), 0
    while count < len(rows):
        message = next(messages)
        output = mirror.converters[message.vgroup].convert(message)
        chunks += output.journal
        count += output.rows + output.dead_letters

    def balance():
        found = journal.TableChecksums()
        for table in range(3):
            found.want(b"t%d" % table, EARLIEST, LATEST)
        found.add_stored(*StoredRows(mirror.context, mirror.catalog).sums("m", EARLIEST, LATEST, None))
        for chunk in chunks:
            found.subtract_journal(chunk)
        return found.unsettled()

    def digests(entries):
        """Of the rows. The entry for a table's creation has no time."""
        return {
            e.time: e.digest
            for chunk in entries
            for e in map(Entry._make, journal.entries(chunk))
            if e.rows and e.time
        }

    selection = StoredRows(mirror.context, mirror.catalog).selection("m")
    stored = stored_entries(selection.of_tables(["t0", "t1", "t2"], EARLIEST, LATEST, 1000), selection.family)
    assert digests(stored) == digests(chunks)
    assert len(digests(stored)) == len(rows)
    return balance, chunks


@pytest.mark.parametrize("precision", range(3))
def test_every_type_sums_alike_in_sql_and_in_the_journal(tdengine, precision):
    chance = random.Random(precision)
    rows = [", ".join(sample(chance, type_, precision).sql for type_ in TYPES) for _ in range(60)]
    balance, _ = balance_of(tdengine, precision, rows)

    assert balance() == {}


@pytest.mark.parametrize(
    ("type_", "old", "new"),
    [
        ("INT", "0", "NULL"),
        ("DOUBLE", "1.5", "1.501"),
        ("NCHAR(4)", "'温'", "'湿'"),
        ("BOOL", "true", "false"),
    ],
)
def test_another_stored_value_unsettles_just_its_table(tdengine, type_, old, new):
    balance, _ = balance_of(tdengine, 0, [old] * 3, [type_])
    assert balance() == {}

    tdengine.execute(f"INSERT INTO t1 VALUES ({T0 + 1}, {new})")
    assert balance() == {b"t1": 1}


def test_a_column_that_tdengine_may_round_is_not_summed(tdengine):
    balance, _ = balance_of(tdengine, 0, ["1.234, 1"] * 3, ["DOUBLE COMPRESS 'tsz'", "INT"])

    tdengine.execute(
        f"INSERT INTO t1 VALUES ({T0 + 1}, 1.23, 1)", f"INSERT INTO t2 VALUES ({T0 + 2}, 1.234, 2)"
    )

    assert balance().keys() == {b"t2"}


def test_an_entry_of_format_1_is_not_compared_in_a_table_with_such_a_column():
    stored = StoredRow(0, checksum=1, digest=1)
    entry = ListedEntry(Kind.LIVE, checksum=2, digest=None, rows=1, layout=7, epoch=1)

    def finding(is_lossy):
        return judge(RowKey(b"t", T0, 0), stored, [entry], Changes(), b"m", 2, is_lossy).finding

    assert (finding(False), finding(True)) == (RowFinding.DIFFERENT, RowFinding.IN_PARTS)


def test_huge_floats_sum_alike_where_a_cast_saturates(tdengine, monkeypatch):
    """The simulator casts as arm64 does. A real server casts in its own way."""
    monkeypatch.setattr(expressions, "_truncated", lambda number: int(max(-(2**63), min(number, 2**63 - 1))))
    rows = [f"{value}, {value}" for value in (2**47, 2**46, 1e30, -1e30, 1.5, "NULL")]

    assert balance_of(tdengine, 0, rows, ["FLOAT", "DOUBLE"])[0]() == {}


def test_a_damaged_chunk_is_read_or_refused(simulator):
    chunk = b"".join(balance_of(simulator, 0, ["1"] * 40, ["INT"])[1])
    chance, refused = random.Random(0), 0
    for _ in range(2000):
        balance, data = journal.TableChecksums(), damaged(chance, chunk)
        balance.want(b"t0", EARLIEST, LATEST)
        try:
            assert len(journal.entries(data)) <= len(data) // 12
            journal.Writer().relabel(data, 0)
            sorter, matcher = Sorter(None, EARLIEST, LATEST, ()), Matcher([chunk, data], None)
            sorter.add(data)
            for table, *_, run in sorter.take():
                matcher.add(table, damaged(chance, run), 0) if table in matcher.spans else None
            matcher.unmatched(True)
            balance.subtract_journal(data)
            journal.totals_by_span(data, 60_000)
            journal.raise_to_latest(data, {}, LATEST)
        except ValueError:
            refused += 1

    assert 0 < refused < 2000

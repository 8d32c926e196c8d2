"""`on_partial: fill`."""

from decimal import Decimal

import pytest

from bridge.errors import StopError
from tests.records.support import T0, insert, meters, pick

FIELDS = "v", "note", "_unset"


def test_unwritten_columns_get_their_stored_values_and_written_ones_stay(tdengine):
    mirror = meters(
        tdengine,
        insert("d1", (0, "1, 'a'"), (1, "2, 'b'")),
        insert("d1", (0, "10"), (1, "NULL"), (2, "30"), columns="v"),
        insert("d2", (0, "'other'"), columns="note", tags="2"),
        insert("d1", (0, "100"), columns="v"),
        on_partial="fill",
    )

    assert pick(mirror.values(7), "tbname", "g", *FIELDS) == [
        ("d1", 1, 1, "a", None),
        ("d1", 1, 2, "b", None),
        ("d1", 1, 10, "a", None),
        ("d1", 1, None, "b", None),
        ("d1", 1, 30, None, None),
        ("d2", 2, None, "other", None),
        ("d1", 1, 100, "a", None),
    ]
    assert mirror.catalog.calls["stored"] <= 3
    assert len(mirror.kafka.schemas) == 1


def test_a_normal_table_with_a_composite_key_and_decimals(tdengine):
    mirror = meters(
        tdengine,
        insert("p", (0, "'a', '1.5', '温', '0.001'"), (0, "'b', '2.5', '度', '0.002'"), stable=None),
        insert("p", (0, "'b', '9.999'"), columns="k, fine", stable=None),
        table="CREATE TABLE p (ts TIMESTAMP, k VARCHAR(4) COMPOSITE KEY, rough DECIMAL(5, 1), n NCHAR(2),"
        " fine DECIMAL(30, 3))",
        definition="DATABASE {database}",
        on_partial="fill",
    )

    assert pick(mirror.values(3), "k", "rough", "n", "fine")[2] == (
        "b",
        Decimal("2.5"),
        "度",
        Decimal("9.999"),
    )


def test_whole_inserts_cost_no_look_up_and_many_partial_ones_few(tdengine):
    def fleet(columns, value):
        rows = (insert(f"d{n}", (n, value.format(n)), columns=columns) for n in range(400))
        return "INSERT INTO " + " ".join(row.removeprefix("INSERT INTO ") for row in rows)

    mirror = meters(tdengine, fleet("", "0, 'n{}'"), on_partial="fill")
    mirror.live(400)
    assert mirror.catalog.calls["stored"] == 0

    tdengine.execute(fleet("v", "{}"))

    assert sorted(pick(mirror.values(400), *FIELDS)) == [(n, f"n{n}", None) for n in range(400)]
    assert mirror.catalog.calls["stored"] == 3


def test_a_row_that_is_no_longer_stored_stays_partial(tdengine):
    mirror = meters(
        tdengine,
        insert("d1", (0, "1"), (1, "2"), columns="v"),
        f"DELETE FROM d1 WHERE ts = {T0}",
        on_partial="fill",
    )

    assert pick(mirror.values(2), *FIELDS) == [(1, None, "note"), (2, None, None)]


@pytest.mark.parametrize("change", [["DROP COLUMN note"], ["DROP COLUMN note", "ADD COLUMN note BIGINT"]])
def test_a_column_that_changed_unseen(tdengine, change):
    mirror = meters(tdengine, insert("d1", (0, "1"), columns="v"), on_partial="fill")
    mirror.live(1)
    tdengine.execute(*(f"ALTER STABLE m {step}" for step in change), insert("d1", (1, "2"), columns="v"))

    assert pick(mirror.values(1), *FIELDS) == [(2, None, None)]


def test_a_query_topic_is_refused(tdengine):
    with pytest.raises(StopError, match="Remove `on_partial: fill`"):
        meters(tdengine, definition="SELECT ts, v FROM m", on_partial="fill")

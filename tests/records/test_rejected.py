"""An insert that names a column which its supertable has dropped is logged, and never stored."""

import pytest

from bridge.devstack.admin import StatementError
from bridge.devstack.simulator.losses import stale_insert
from tests.records.support import T0, insert, meters, pick


@pytest.mark.parametrize("on_partial", ["keep", "fill"])
def test_it_is_left_out_and_the_rows_around_it_are_not(simulator, on_partial, caplog):
    mirror = meters(simulator, insert("d1", (1, "1, 'a'")), with_meta=True, on_partial=on_partial)
    send = stale_insert(simulator.sim, mirror.topic.database, f"INSERT INTO d1 VALUES ({T0 + 2}, 2, 'b')")
    simulator.execute("ALTER STABLE m DROP COLUMN note")
    with pytest.raises(StatementError):
        send()
    simulator.execute(
        insert("d1", (3, "3")), "ALTER STABLE m ADD COLUMN note VARCHAR(16)", insert("d1", (4, "4, 'c'"))
    )

    assert pick(mirror.values(3), "v") == [1, 3, 4]
    assert "1 rows of plant/" in caplog.text


def test_a_supertable_that_is_made_again_may_have_the_column(tdengine):
    again = "CREATE STABLE m (ts TIMESTAMP, v INT, note VARCHAR(16)) TAGS (g INT)"
    statements = "ALTER STABLE m DROP COLUMN note", "DROP STABLE m", again, insert("d1", (1, "1, 'a'"))
    mirror = meters(tdengine, *statements, definition="DATABASE {database}", with_meta=True)

    assert pick(mirror.values(1), "note") == ["a"]

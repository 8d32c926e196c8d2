"""From 3.4.1 on, a query topic's reply is one block of whole WAL entries."""

import random
from dataclasses import replace

import pytest

from bridge.blocks.cells import rows_of
from bridge.blocks.scan import scan_payload
from bridge.blocks.trimming import without_first_rows
from bridge.devstack.simulator.dialects import DIALECTS
from bridge.mirror.queue import CutNotFound
from bridge.tdengine.cuts import MESSAGE_ROWS
from tests.source.reading import QUERY, T0, meters, next_message, values, write
from tests.source.test_cuts import first_item, one_large_insert

NAMED = "SELECT ts, v, tbname FROM m"


@pytest.mark.dialect(merges_blocks=True)
def test_a_reply_is_one_block_and_ends_with_an_entry(server):
    source, rows = one_large_insert(server)

    message = next_message(source)

    assert values(message) == rows
    assert len(scan_payload(message.payload)) == 1


@pytest.mark.dialect(merges_blocks=True)
@pytest.mark.parametrize("definition", [QUERY, NAMED])
def test_a_new_owner_goes_on_after_a_large_merged_reply(tdengine, definition):
    _, topic = meters(tdengine, definition)
    for first in range(0, 6000, 1000):
        write(tdengine, range(first, first + 1000))

    first = first_item(tdengine, topic, 0)

    assert len(values(first)) >= MESSAGE_ROWS and first.blocks.cut is None
    assert values(first, first_item(tdengine, topic, first.end)) == list(range(6000))


@pytest.mark.dialect(merges_blocks=False)
@pytest.mark.parametrize("version", ["3.4.1.6", "4.0.0.0"])
def test_a_cut_from_before_the_servers_upgrade_is_found_in_a_merged_block(simulator, version):
    _, rows = one_large_insert(simulator)
    topic = simulator.topic(NAMED)
    first = first_item(simulator, topic, 0)

    simulator.sim.upgrade(replace(DIALECTS["3.4.1"], version=version))

    assert len(values(first)) < len(rows)
    assert values(first, first_item(simulator, topic, first.end, first.blocks.cut)) == rows


@pytest.mark.dialect(merges_blocks=False)
def test_such_a_cut_is_found_where_its_table_goes_on_in_the_next_entry(simulator):
    _, topic = meters(simulator, NAMED)
    write(simulator, range(MESSAGE_ROWS))
    first = first_item(simulator, topic, 0)
    write(simulator, [MESSAGE_ROWS])

    simulator.sim.upgrade(DIALECTS["3.4.1"])

    # The entry alone fills a reply, so nothing of that reply is left.
    assert values(first_item(simulator, topic, first.end, first.blocks.cut)) == []
    simulator.sim.max_rows *= 2
    assert values(first_item(simulator, topic, first.end, first.blocks.cut)) == [MESSAGE_ROWS]


@pytest.mark.dialect(merges_blocks=False)
def test_such_a_cut_stops_the_vgroup_if_the_topic_names_no_tables(simulator):
    one_large_insert(simulator)
    topic = simulator.topic(QUERY)
    first = first_item(simulator, topic, 0)

    simulator.sim.upgrade(DIALECTS["3.4.1"])

    assert first_item(simulator, topic, first.end, first.blocks.cut) == CutNotFound(first.end)


def test_a_block_loses_any_number_of_first_rows_and_keeps_the_others(server):
    server.database()
    columns = {
        "BOOL": "true",
        "SMALLINT": "7",
        "DOUBLE": "0.5",
        "DECIMAL(30, 2)": "1.25",
        "NCHAR(9)": "'温{}'",
    }
    declared = ", ".join(f"c{at} {type_}" for at, type_ in enumerate(columns))
    chance = random.Random(1)
    cells = [[chance.choice([v.format(n), "NULL"]) for v in columns.values()] for n in range(20)]
    server.execute(
        f"CREATE TABLE t (ts TIMESTAMP, {declared})",
        "INSERT INTO t VALUES " + " ".join(f"({T0 + n}, {', '.join(row)})" for n, row in enumerate(cells)),
    )
    payload = next_message(server.source(server.topic("SELECT * FROM t"))).payload
    rows = rows_of(scan_payload(payload))

    assert len(rows) == 20
    for count in range(20):
        assert rows_of(scan_payload(without_first_rows(payload, count))) == rows[count:]
    assert without_first_rows(payload, 20) == b""

"""A query topic's message can end in the middle of a WAL entry."""

import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest

from bridge.config.mapping import MappingSettings
from bridge.mirror.policy import Policy
from bridge.mirror.ports import Route
from bridge.mirror.queue import CutNotFound, Idle
from bridge.mirror.subscription import Subscription
from bridge.tdengine.cuts import MESSAGE_ROWS, QueryBlocks, QuerySource, misleading_names
from bridge.tdengine.topics import QueryTopic
from bridge.tdengine.upstream import TmqUpstream
from tests.source.reading import (
    QUERY,
    STABLE,
    T0,
    meters,
    next_message,
    only_vgroup,
    read_through,
    values,
    write,
)

ROWS = 1500
TABLES = 5

cutting = pytest.mark.dialect(merges_blocks=False)


def one_large_insert(server, definition=QUERY):
    """Gives a source, and the rows of the insert. The client orders its tables by a hash of their ids."""
    _, topic = meters(server, definition)
    blocks = [range(table * ROWS, (table + 1) * ROWS) for table in range(TABLES)]
    server.execute(*(f"CREATE TABLE d{table} USING m TAGS (1)" for table in range(TABLES)))
    clauses = (f"d{t} VALUES " + " ".join(f"({T0 + n}, {n})" for n in b) for t, b in enumerate(blocks))
    server.execute("INSERT INTO " + " ".join(clauses))
    order = [first // ROWS for first in values(next_message(server.source(server.topic(STABLE))))[::ROWS]]
    assert sorted(order) == list(range(TABLES))
    return server.source(topic), [n for table in order for n in blocks[table]]


@cutting
def test_a_cut_message_states_the_end_of_an_entry_whose_rest_comes_later(server):
    source, rows = one_large_insert(server)

    first, second = read_through(source, rows[-1])

    assert MESSAGE_ROWS <= len(values(first)) < len(rows)
    assert second.start == first.end
    assert values(first, second) == rows


@cutting
def test_the_rest_of_an_entry_is_put_in_front_of_whatever_is_asked_for_next(server):
    source, rows = one_large_insert(server)
    first = next_message(source)
    vgroup, wal = only_vgroup(source)

    assert source.seek(vgroup, wal.begin)

    rest = rows[len(values(first)) :]
    assert values(next_message(source))[: len(rest) + 1] == [*rest, rows[0]]


def test_a_supertable_topic_gives_whole_entries(server):
    source, rows = one_large_insert(server, STABLE)

    assert values(next_message(source)) == rows


@cutting
def test_a_mark_finds_the_blocks_that_follow_it(server):
    source, rows = one_large_insert(server)
    first, second = read_through(source, rows[-1])
    blocks = QueryBlocks(first.payload, MESSAGE_ROWS)
    second_block = next(mark for mark, found in blocks._marked.items() if found == [1])

    assert blocks.after(blocks.cut) == b""
    assert values(replace(first, payload=blocks.after(second_block))) == rows[2 * ROWS : 3 * ROWS]
    assert QueryBlocks(second.payload, MESSAGE_ROWS).after(blocks.cut) is None
    assert QueryBlocks(second.payload, MESSAGE_ROWS).cut is None


@pytest.mark.parametrize(("select", "same"), [("tbname, ts, v, g", True), ("ts, v, g", False)])
@cutting
def test_a_mark_outlasts_a_changed_tag_if_the_topic_names_its_tables(server, select, same):
    source, rows = one_large_insert(server, f"SELECT {select} FROM m")
    topic = server.topic(f"SELECT {select} FROM m")
    before = QueryBlocks(next_message(source).payload, MESSAGE_ROWS).cut
    server.execute(f"ALTER TABLE d{rows[MESSAGE_ROWS] // ROWS} SET TAG g = 2")

    after = QueryBlocks(next_message(server.source(topic)).payload, MESSAGE_ROWS).cut

    assert before is not None
    assert (after == before) is same


@cutting
def test_equal_blocks_without_a_table_name_give_no_place_to_go_on_from(server):
    meters(server)
    server.execute(
        "INSERT INTO " + " ".join(f"d{table} USING m TAGS (1) VALUES ({T0}, 7)" for table in range(3))
    )
    blocks = QueryBlocks(next_message(server.source(server.topic(QUERY))).payload, 1)

    assert blocks.has(blocks.cut)
    assert blocks.after(blocks.cut) is None


@cutting
def test_a_block_that_equals_one_in_an_earlier_message_of_its_insert_is_not_taken_for_it(server):
    meters(server)
    server.execute(*(f"CREATE TABLE d{table} USING m TAGS (1)" for table in range(2)))
    source = QuerySource(server.source(server.topic(QUERY)))
    rows = " ".join(f"({T0 + n}, {n})" for n in range(MESSAGE_ROWS))
    server.execute(f"INSERT INTO d0 VALUES {rows} d1 VALUES {rows}")

    first, second = next_message(source).blocks, next_message(source).blocks

    assert first.after(first.cut) == b""
    assert first.after(second.cut) is None


def misleading(select):
    sql = f"create topic t as select {select} from db.m"
    return misleading_names(
        QueryTopic("t", "query", "1", "db", "m", sql, False, 0, (2,), 60, time_column="ts")
    )


@pytest.mark.parametrize(
    ("select", "names"),
    [
        ("tbname, ts, v", []),
        ("*, tbname", []),
        ("m.tbname, m.ts", []),
        ("tbname as `tbname`, ts as ts, seen as seen", []),
        ("tbname, ts as at, _rowts as first, _c0 second", []),
        ("tbname, ts, 1000 + ts", []),
        ("ts, site as `tbname`", ["tbname"]),
        ("ts, site `tbname`, tbname", ["tbname"]),
        ("ts, substr(tbname, 1, 2) as `tbname`", ["tbname"]),
        ("ts, `tbname`", ["tbname"]),
        ("ts, m.`tbname`", ["tbname"]),
        ("*", ["tbname"]),
        ("tbname, seen as ts", ["ts"]),
        ("tbname, now() as at, ts", ["at"]),
    ],
)
def test_only_the_tables_name_and_its_timestamp_are_trusted_under_an_alias(select, names):
    assert sorted(misleading(select)) == names


@cutting
def test_a_tag_that_is_selected_as_tbname_does_not_tell_equal_blocks_apart(server):
    meters(server)
    server.execute(
        "INSERT INTO " + " ".join(f"d{table} USING m TAGS (1) VALUES ({T0}, 7)" for table in range(3))
    )
    select = "ts, v, g AS `tbname`"
    source = QuerySource(server.source(server.topic(f"SELECT {select} FROM m")), 1, misleading(select))

    blocks = next_message(source).blocks

    # Were the tag trusted, the first block would be taken for the last, and two rows be repeated.
    assert blocks.has(blocks.cut)
    assert blocks.after(blocks.cut) is None


def test_a_mark_outlasts_a_changed_tag_that_is_selected_like_a_timestamp(server):
    server.database(1)
    server.execute("CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (seen TIMESTAMP)")
    server.execute(f"INSERT INTO d0 USING m TAGS ({T0 - 1}) VALUES ({T0}, 7)")
    select = "tbname, seen AS t, ts"
    topic = server.topic(f"SELECT {select} FROM m")

    def read(group, names):
        return QueryBlocks(next_message(server.source(topic, group)).payload, 1, misleading=names)

    before, former_mark = read("before", misleading(select)), read("former", frozenset()).cut
    server.execute(f"ALTER TABLE d0 SET TAG seen = {T0 + 1}")

    assert read("after", misleading(select)).after(before.cut) == b""
    # An earlier release took the tag for the timestamp. What it has stored can still be found.
    assert former_mark != before.cut
    assert before.after(former_mark) == b""


@pytest.mark.parametrize(
    ("select", "is_found"), [("tbname, v, g, ts", True), ("ts, v", False), ("ts, v, g", False)]
)
@cutting
def test_a_mark_is_found_under_another_select_list_only_by_table_and_timestamp(server, select, is_found):
    source, _ = one_large_insert(server, "SELECT ts, v, tbname FROM m")
    mark = QueryBlocks(next_message(source).payload, MESSAGE_ROWS).cut

    message = next_message(server.source(server.topic(f"SELECT {select} FROM m")))

    assert QueryBlocks(message.payload, MESSAGE_ROWS).after(mark) == (b"" if is_found else None)


@pytest.mark.parametrize(("name", "is_named"), [("tbname", True), ("g AS `tbname`", False)])
def test_a_mappings_source_knows_its_topics_aliases(tdengine, name, is_named):
    _, topic_name = meters(tdengine, f"SELECT ts AS t, v, {name} FROM m")
    write(tdengine, [1])
    mapping = MappingSettings(tmq_topic=topic_name)
    upstream = TmqUpstream(tdengine.settings(), mapping, tdengine.catalog(), lambda: "g")
    topic = upstream.topic()

    source = upstream.open_private(topic, Route(topic_name, "unused"), entry_by_entry=False)

    with closing(source):
        assert next_message(source).blocks.is_named is is_named


def first_item(tdengine, topic_name, offset, cut=None):
    """What a new owner is given first from that position, apart from entries that have no rows."""
    mapping, queues = MappingSettings(tmq_topic=topic_name), []
    upstream = TmqUpstream(tdengine.settings(), mapping, tdengine.catalog(), lambda: "owners")
    topic, deadline = upstream.topic(), time.monotonic() + 60
    source = upstream.open_private(topic, Route(topic_name, "unused"), entry_by_entry=False)
    reading = Subscription(source, topic, Policy("m"), time, threading.Event(), queues.append, lambda _: None)
    with closing(reading):
        while time.monotonic() < deadline:
            reading.step()
            for queue in queues:
                if queue.request.offset is None:
                    queue.read_from(offset, cut)
                elif isinstance(queue.first(), Idle):
                    queue.pop()
                elif queue.first() is not None:
                    return queue.first()
    raise AssertionError("nothing came")


@cutting
def test_a_new_owner_goes_on_from_a_cut_unless_the_topic_is_no_longer_a_query(tdengine):
    _, rows = one_large_insert(tdengine)
    query = tdengine.topic("SELECT ts, v, tbname FROM m")
    first = first_item(tdengine, query, 0)
    position = first.end, first.blocks.cut

    assert len(values(first)) < len(rows)
    assert values(first, first_item(tdengine, query, *position)) == rows
    assert first_item(tdengine, tdengine.topic(STABLE), *position) == CutNotFound(first.end)

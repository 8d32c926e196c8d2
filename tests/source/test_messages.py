"""What a message covers, and how the position moves."""

import json

import pytest

from tests.source.reading import (
    POLL_S,
    QUERY,
    STABLE,
    T0,
    meters,
    next_message,
    only_vgroup,
    poll_until,
    position,
    read_through,
    values,
    write,
)

either_topic = pytest.mark.parametrize("definition", [STABLE, QUERY], ids=["stable", "query"])


@either_topic
def test_a_message_is_a_range_whose_end_is_the_position(server, definition):
    _, topic = meters(server, definition)
    for first in range(0, 10_000, 500):
        write(server, range(first, first + 500))
    source = server.source(topic)

    rows, ends = [], [0]
    while len(rows) < 10_000:
        message = next_message(source)
        assert ends[-1] <= message.start < message.end == position(source, message.vgroup)
        rows += values(message)
        ends.append(message.end)

    assert rows == list(range(10_000))
    assert 2 < len(ends) <= 20, "several messages, and some of several inserts"


@either_topic
def test_a_new_consumer_resumes_exactly_at_a_message_end(server, definition):
    _, topic = meters(server, definition)
    write(server, range(5000))
    write(server, [5000])
    first = next_message(server.source(topic, "before"))

    source = server.source(topic, "after")
    vgroup, _ = only_vgroup(source)
    assert source.seek(vgroup, first.end)

    assert values(first, *read_through(source, 5000)) == list(range(5001))


def test_boundaries_differ_between_reads(server):
    _, topic = meters(server)
    source = server.source(topic)
    live = []
    for number in range(12):
        write(server, [number])
        live += read_through(source, number)

    again = read_through(server.source(topic, "later"), 11)

    assert values(*again) == values(*live) == list(range(12))
    assert len(again) < len(live)


def test_the_position_moves_over_entries_that_yield_no_message(server):
    _, topic = meters(server)
    write(server, [1])
    source = server.source(topic)
    first = next_message(source)

    server.execute("CREATE TABLE other (ts TIMESTAMP, v INT)", f"INSERT INTO other VALUES ({T0}, 0)")
    assert poll_until([source], lambda _: position(source, first.vgroup) >= first.end + 2) == []
    write(server, [2])

    second = next_message(source)
    assert values(second) == [2]
    assert second.start >= first.end + 2


@pytest.mark.dialect(answers_at_once=False)
def test_a_query_topic_stays_parked_over_filtered_rows_until_a_seek_or_a_match(server):
    _, topic = meters(server, QUERY + " WHERE v >= 100")
    write(server, [100])
    source = server.source(topic)
    first = next_message(source)
    vgroup, before = only_vgroup(source)

    for number in range(3):
        write(server, [number])
        assert source.poll(POLL_S) is None
    assert (position(source, vgroup), source.assignment()) == (first.end, {vgroup: before})

    assert source.seek(vgroup, first.end)
    assert poll_until([source], lambda _: source.assignment()[vgroup].end >= before.end + 3) == []
    assert position(source, vgroup) == first.end

    write(server, [101])
    second = next_message(source)
    assert (second.start, values(second)) == (first.end, [101])


@either_topic
def test_dropping_a_table_removes_its_unread_rows(server, definition):
    _, topic = meters(server, definition)
    write(server, [1], "kept")
    write(server, [2], "dropped")
    write(server, [3], "kept")
    server.execute("DROP TABLE dropped")

    assert values(*read_through(server.source(topic), 3)) == [1, 3]


def test_meta_comes_as_json_in_the_order_of_the_wal(server):
    _, topic = meters(server, with_meta=True)
    write(server, [1, 2])
    server.execute("ALTER TABLE d1 SET TAG g = 2", f"DELETE FROM d1 WHERE ts <= {T0 + 1}")

    stable, insert, tag, delete = poll_until([server.source(topic)], lambda messages: len(messages) == 4)

    assert json.loads(stable.meta)["tableName"] == "m"
    assert (json.loads(insert.meta)["using"], values(insert)) == ("m", [1, 2])
    setting = json.loads(tag.meta)
    if server.dialect.batches_tags:
        ((setting,),) = (table["tags"] for table in setting["tables"])
    assert (setting["colValue"], tag.payload) == ("2", b"")
    assert json.loads(delete.meta)["sql"] == f"delete from `d1` where `ts` >= {T0 + 1} and `ts` <= {T0 + 1}"
    assert [m.end - m.start for m in (stable, tag, delete)] == [1, 1, 1]
    assert stable.end <= insert.start < insert.end <= tag.start < delete.start

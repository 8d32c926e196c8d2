"""Seeks, the stale message after one, and WAL that expires unread."""

import pytest

from tests.source.reading import (
    POLL_S,
    QUERY,
    STABLE,
    meters,
    next_message,
    only_vgroup,
    poll_until,
    position,
    read_through,
    values,
    write,
)
from tests.support.waiting import eventually


def test_a_stale_message_can_follow_a_seek_and_the_position_exposes_it(server):
    _, topic = meters(server, QUERY)
    write(server, [0])
    source = server.source(topic)
    vgroup, written = next_message(source).vgroup, [0]

    def stale_message():
        assert source.poll(POLL_S) is None  # This leaves a request in flight.
        written.append(len(written))
        write(server, written[-1:])
        assert source.seek(vgroup, 0)
        first = next_message(source)
        stale = first.end != position(source, vgroup)
        current = [] if stale else [first]
        if values(*current)[-1:] != written[-1:]:
            current += read_through(source, written[-1])
        assert values(*current) == written, "at most one message is stale"
        return stale and first

    assert values(eventually(stale_message)) == written[-1:]


def test_no_stale_message_follows_a_seek_straight_after_a_message(server):
    _, topic = meters(server)
    write(server, range(5000))
    write(server, [5000])
    source = server.source(topic)
    first = next_message(source)

    for _ in range(10):
        assert source.seek(first.vgroup, first.start)
        assert next_message(source) == first


def test_a_seek_needs_a_known_range_and_an_offset_inside_it(server):
    _, topic = meters(server)
    write(server, [1])
    source = server.source(topic)
    (vgroup,) = server.catalog().topic(topic).vgroups

    assert not source.seek(vgroup, 0)
    assert source.positions([vgroup]) == {}

    wal = source.assignment()[vgroup]
    assert position(source, vgroup) == wal.begin == 0
    assert not source.seek(vgroup, wal.end + 1)
    assert not source.seek(vgroup + 1000, 0)
    assert source.seek(vgroup, wal.end)
    assert source.positions([vgroup + 1000, vgroup]) == {vgroup: wal.end}


@pytest.mark.parametrize("definition", [STABLE, QUERY], ids=["stable", "query"])
def test_expired_wal_is_skipped_in_silence_and_only_the_range_shows_it(server, definition):
    database, topic = meters(server, definition)
    write(server, [1])
    # It does not poll while the WAL expires.
    source = server.source(topic, session_timeout_s=120)
    first = next_message(source)

    write(server, [2])
    server.expire_wal(database)
    write(server, [3])
    assert only_vgroup(source)[1].begin == 0

    (message,) = read_through(source, 3)
    begin = only_vgroup(source)[1].begin
    assert values(message) == [3]
    assert first.end < begin < message.end
    assert message.start == (first.end if definition == STABLE else begin)
    assert not source.seek(first.vgroup, first.end)


def test_a_new_consumer_starts_after_expired_wal(server):
    database, topic = meters(server)
    write(server, [1])
    server.expire_wal(database)
    write(server, [2])

    source = server.source(topic)
    vgroup, wal = only_vgroup(source)

    assert position(source, vgroup) == wal.begin > 0
    assert values(*poll_until([source], bool)) == [2]

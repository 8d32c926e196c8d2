"""Where consumers start, how vgroups move, and how a consumer learns that it has been dropped."""

import pytest

from bridge.errors import ResubscribeError, RetryError, StopError
from tests.source.reading import (
    POLL_S,
    STABLE,
    meters,
    next_message,
    only_vgroup,
    owned,
    poll_until,
    position,
    read_through,
    values,
    write,
    write_to_every_vgroup,
)


def test_a_source_starts_at_the_beginning_and_commits_nothing(server):
    _, topic = meters(server)
    write(server, [1])
    first = server.source(topic)
    write(server, [2])
    assert values(*read_through(first, 2)) == [1, 2]
    first.close()
    write(server, [3])

    second = server.source(topic)

    assert values(*read_through(second, 3)) == [1, 2, 3]
    assert second.committed(list(owned(second))) == {}


def test_a_group_that_has_committed_starts_there(server):
    _, topic = meters(server)
    write(server, [1])
    first = next_message(server.source(topic, "other"))
    write(server, [2])
    server.commit(topic, "g", {first.vgroup: first.end})

    source = server.source(topic, "g")

    assert source.committed([first.vgroup, first.vgroup + 1000]) == {first.vgroup: first.end}
    assert values(*read_through(source, 2)) == [2]


def test_a_vgroup_that_is_lost_and_regained_restarts_at_the_beginning(server):
    database, topic = meters(server, vgroups=2)
    rows = write_to_every_vgroup(server, database)
    first = server.source(topic)
    poll_until([first], lambda messages: len(values(*messages)) == 16)

    second = server.source(topic)
    (moved,) = owned(second)
    (kept,) = rows.keys() - {moved}
    assert poll_until([first], lambda _: owned(first) == {kept} and position(first, kept)) == []
    assert first.positions([moved, kept]).keys() == {kept}
    assert not first.seek(moved, 0)

    second.close()
    again = poll_until([first], lambda messages: len(values(*messages)) >= len(rows[moved]))
    assert (again[0].vgroup, again[0].start) == (moved, 0)
    assert sorted(values(*again)) == sorted(rows[moved])


def test_a_consumer_that_has_not_polled_since_a_vgroup_moved_gets_no_assignment_or_the_rest(server):
    _, topic = meters(server, vgroups=2)
    first = server.source(topic)
    (moved,) = owned(server.source(topic))
    kept = set(server.catalog().topic(topic).vgroups) - {moved}

    assert owned(first) in (set(), kept)

    poll_until([first], lambda _: position(first, moved) is None and owned(first) == kept)
    assert not first.seek(moved, 0)


def test_a_consumer_beyond_the_number_of_vgroups_gets_none(server):
    _, topic = meters(server)
    sources = [server.source(topic), server.source(topic)]
    write(server, [1])

    poll_until(sources, lambda m: m and all(source.assignment() is not None for source in sources))

    poll_until(sources, lambda _: sum(len(owned(source)) for source in sources) == 1)
    assert [source.assignment() for source in sources].count({}) == 1


def test_a_dropped_topic_fails_the_poll_while_the_assignment_stays(server):
    _, topic = meters(server)
    write(server, [1])
    source = server.source(topic)
    vgroup = next_message(source).vgroup

    server.execute(f"DROP TOPIC FORCE {topic}")

    with pytest.raises(ResubscribeError, match="0x03E6"):
        poll_until([source], bool)
    assert owned(source) == {vgroup}
    with pytest.raises(StopError, match="0x03E1"):
        server.source(topic)


def test_a_recreated_topic_forgets_the_offsets_and_keeps_the_wal(server):
    _, topic = meters(server)
    write(server, [1])
    reader = server.source(topic, "other")
    first = next_message(reader)
    reader.close()
    server.commit(topic, "g", {first.vgroup: first.end})
    write(server, [2])

    server.execute(f"DROP TOPIC FORCE {topic}", f"CREATE TOPIC {topic} AS {STABLE}")

    source = server.source(topic, "g")
    vgroup, _ = only_vgroup(source)
    assert (vgroup, source.committed([vgroup])) == (first.vgroup, {})
    assert source.seek(vgroup, first.end)
    assert values(*read_through(source, 2)) == [2]


def test_a_recreated_database_has_new_vgroups_that_start_at_zero(server):
    database, topic = meters(server)
    before = server.catalog().topic(topic)

    server.execute(
        f"DROP TOPIC {topic}",
        f"DROP DATABASE {database}",
        f"CREATE DATABASE {database} VGROUPS 1 BUFFER 16",
        f"CREATE STABLE {database}.m (ts TIMESTAMP, v INT) TAGS (g INT)",
        f"USE {database}",
        f"CREATE TOPIC {topic} AS {STABLE}",
    )
    write(server, [1])

    after, message = server.catalog().topic(topic), next_message(server.source(topic))
    assert after.cluster == before.cluster
    assert after.vgroups == (message.vgroup,) != before.vgroups
    assert message.start == 0


def test_an_evicted_consumer_fails_its_polls_and_a_new_one_works(simulated):
    _, topic = meters(simulated)
    write(simulated, [1])
    source = simulated.source(topic)
    next_message(source)

    simulated.sim.evict()

    for _ in range(2):
        with pytest.raises(ResubscribeError):
            source.poll(POLL_S)
    assert values(next_message(simulated.source(topic))) == [1]


def test_polls_stay_quiet_while_the_server_is_down_and_only_a_probe_fails(simulated):
    _, topic = meters(simulated)
    source, catalog = simulated.source(topic), simulated.catalog()
    catalog.probe()
    write(simulated, [1])

    simulated.sim.down()
    assert source.poll(POLL_S) is None
    with pytest.raises(RetryError, match="0x000B"):
        catalog.probe()
    with pytest.raises(RetryError, match="0x000B"):
        simulated.source(topic, "other")

    simulated.sim.up()
    catalog.probe()
    assert values(next_message(source)) == [1]

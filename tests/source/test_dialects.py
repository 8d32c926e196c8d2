"""What only some versions do, apart from logins and merged blocks."""

import logging
from contextlib import closing
from dataclasses import replace

import pytest

from bridge.config.mapping import MappingSettings
from bridge.devstack.simulator.codes import Code
from bridge.errors import ResubscribeError, StopError
from bridge.tdengine.dialect import Dialect
from bridge.tdengine.topics import outdated_star
from bridge.tdengine.upstream import TmqUpstream
from tests.source.reading import (
    POLL_S,
    QUERY,
    meters,
    next_message,
    only_vgroup,
    poll_until,
    position,
    read_through,
    values,
    write,
)


def test_the_bridge_expects_of_each_version_what_it_does(server):
    expected, actual = server.catalog().dialect(), server.dialect

    assert expected.merges_blocks == actual.merges_blocks
    assert expected.shows_dropped_children == actual.shows_dropped_children
    assert expected.may_rename_stable_columns == actual.renames_stable_columns
    assert expected.has_reload_topic == actual.reloads_topics
    assert expected.may_lock_accounts == expected.has_login_tokens == actual.guards_logins


@pytest.mark.parametrize("version", ["3.3.9.0", "3.5.0.0", "4.0.0.0", "nightly"])
def test_an_unknown_version_gets_the_safe_answers(version):
    dialect = Dialect.of(version)

    assert (dialect.evidence, dialect.merges_blocks) == ("unknown", False)
    assert dialect.may_rename_stable_columns and not dialect.shows_dropped_children
    assert dialect.may_lock_accounts


@pytest.mark.parametrize(
    ("version", "warnings"), [("3.3.6.13", 1), ("3.3.7.5", 0), ("3.4.1.6", 1), ("4.0.0.0", 1)]
)
def test_a_version_that_was_never_run_or_can_crash_is_logged_once(simulator, caplog, version, warnings):
    simulator.sim.dialect = replace(simulator.dialect, version=version)
    database, _ = meters(simulator)
    upstream = TmqUpstream(
        simulator.settings(), MappingSettings(database=database), simulator.catalog(), lambda: "g"
    )
    topic = upstream.topic()

    with caplog.at_level(logging.WARNING):
        for _ in range(2):
            upstream.join(topic, upstream.route(topic)).close()

    assert caplog.text.count(f"TDengine is {version}.") == warnings


def test_a_column_that_the_catalog_lacks_stops(server):
    with pytest.raises(StopError, match=r"cannot read ins_topics.*0x2602.*SYSINFO 1"):
        server.catalog().system("ins_topics", ["no_such_column"])


def test_a_filter_on_a_tag_that_is_gone_stops(server):
    database, _ = meters(server)
    write(server, [1])

    with pytest.raises(StopError, match="names a tag that 'm' no longer has"):
        server.catalog().children(database, "m", ["d1"], "gone = 1")


@pytest.mark.dialect(reloads_topics=False)
def test_a_topic_whose_name_garbles_its_statement_still_has_its_kind(server):
    database = server.database()
    server.execute(f"CREATE TOPIC `{database}``b` WITH META AS DATABASE `{database}`")

    topic = server.catalog().topic(f"{database}`b")

    assert (topic.kind, topic.with_meta) == ("database", True)


@pytest.mark.dialect(reloads_topics=True)
def test_each_reload_changes_the_topics_description_and_keeps_its_offsets(server):
    _, name = meters(server, "SELECT * FROM m")
    catalog = server.catalog()
    write(server, [1])
    first = next_message(server.source(name, "before"))
    topics = [catalog.topic(name)]
    for column in "ab":
        server.execute(f"ALTER STABLE m ADD COLUMN {column} INT")
        assert "run RELOAD TOPIC" in outdated_star(catalog, topics[-1])
        server.execute(f"RELOAD TOPIC {name} AS SELECT * FROM m")
        topics.append(catalog.topic(name))
    server.execute("INSERT INTO d1 (ts, v) VALUES (now, 2)")

    assert {(topic.kind, topic.table) for topic in topics} == {("query", "m")}
    assert topics[0] != replace(topics[1], leaders=topics[0].leaders)
    assert topics[1] != replace(topics[2], leaders=topics[1].leaders)
    assert outdated_star(catalog, topics[-1]) is None
    source = server.source(name, "after")
    assert source.seek(only_vgroup(source)[0], first.end)
    assert values(*read_through(source, 2)) == [2]


@pytest.mark.dialect(follows_tables_by_reading=True)
def test_a_query_topic_whose_table_was_dropped_gives_a_warning(server):
    _, name = meters(server, QUERY)
    server.execute("DROP STABLE m")
    catalog = server.catalog()

    assert "stays empty" in outdated_star(catalog, catalog.topic(name))


@pytest.mark.dialect(follows_tables_by_reading=True)
def test_a_supertable_topics_group_never_shows_a_table_whose_creation_it_skipped(server):
    _, topic = meters(server)
    write(server, [0], "old")
    with closing(server.source(topic)) as source:
        write(server, [1], "skipped")
        vgroup, wal = only_vgroup(source)
        for number, table in enumerate(["skipped", "old", "read"], 2):
            write(server, [number], table)

        assert source.seek(vgroup, wal.end)

        assert values(*read_through(source, 4)) == [3, 4]
    assert values(*read_through(server.source(topic, "new"), 4)) == [0, 1, 2, 3, 4]


@pytest.mark.dialect(answers_at_once=True)
def test_a_query_topics_position_moves_over_filtered_rows(server):
    _, topic = meters(server, QUERY + " WHERE v >= 100")
    write(server, [100])
    source = server.source(topic)
    first = next_message(source)

    write(server, [1])

    assert poll_until([source], lambda _: position(source, first.vgroup) > first.end) == []


@pytest.mark.dialect(answers_at_once=True)
def test_a_scan_that_runs_out_of_time_is_an_empty_poll(simulated):
    _, topic = meters(simulated, QUERY)
    write(simulated, [1])
    source = simulated.source(topic)
    simulated.sim.poll_errors.append(Code.FETCH_TIMEOUT)

    assert source.poll(POLL_S) is None
    assert values(next_message(source)) == [1]


@pytest.mark.dialect(forces_all_consumers_out=True)
def test_a_forced_drop_of_another_topic_evicts_a_consumer_whose_successor_gets_every_vgroup(server):
    _, topic = meters(server, vgroups=2)
    source = server.source(topic)

    server.execute(f"DROP TOPIC FORCE {server.topic(QUERY)}")

    with pytest.raises(ResubscribeError):
        poll_until([source], bool)
    assert len(server.source(topic).assignment()) == 2

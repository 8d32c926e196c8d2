"""What the safe reading relies on: which groups TMQ hides a retagged table from, and what it reports."""

import pytest

from bridge.config.mapping import MappingSettings
from bridge.errors import StopError
from bridge.mirror.ports import Route
from bridge.mirror.safe.changes import TableChanges, table_changes
from bridge.tdengine.own_topics import changes_topic, rows_topic
from bridge.tdengine.upstream import TmqUpstream
from tests.source.reading import meters, only_vgroup, poll_until, position, read_through, values, write


@pytest.fixture
def upstream_of(tdengine):
    def make(create_topics=True, **mapping):
        settings = tdengine.settings(create_topics=create_topics)
        return TmqUpstream(settings, MappingSettings(**mapping), tdengine.catalog(), lambda: "site.m.1a2b")

    return make


@pytest.fixture
def protected(tdengine, upstream_of):
    """Opens consumers on the two topics of a new database, as the bridge does, and closes them."""
    database, _ = meters(tdengine)
    upstream, opened = upstream_of(database=database), []
    topic = upstream.topic()
    route = upstream.route(topic)

    def open_(what):
        is_shared = what == "changes"
        opened.append(
            upstream.join(topic, route)
            if is_shared
            else upstream.open_private(topic, route, what == "entries")
        )
        return opened[-1]

    open_.route, open_.upstream = route, upstream
    yield open_
    for source in opened:
        source.close()


@pytest.mark.dialect(follows_tables_by_reading=False)
def test_set_tag_hides_a_table_from_the_groups_that_exist_and_from_no_later_one(tdengine, protected):
    write(tdengine, [1], "d1")
    old = protected("rows")
    tdengine.execute("ALTER TABLE d1 SET TAG g = 2")
    write(tdengine, [2], "d1")
    write(tdengine, [3], "d2")

    assert values(*read_through(old, 3)) == [3]
    assert values(*read_through(protected("rows"), 3)) == [1, 2, 3]


def test_the_changes_topic_reports_each_tag_change_among_inserts_and_creates(tdengine, protected):
    changes = protected("changes")
    for number in range(20):
        write(tdengine, [number], f"d{number}")
        tdengine.execute(f"ALTER TABLE d{number} SET TAG g = {'NULL' if number % 2 else 2}")
    write(tdengine, [99], "d0")
    vgroup, wal = only_vgroup(changes)

    messages = poll_until([changes], lambda _: position(changes, vgroup) == wal.end)

    assert not any(message.payload for message in messages)
    retagged = {table for message in messages for table in table_changes(message.meta).retagged}
    assert retagged == {f"d{number}" for number in range(20)}


def test_entry_by_entry_each_message_has_the_rows_of_its_last_entry(tdengine, protected):
    source = protected("entries")
    write(tdengine, [0])
    first = only_vgroup(source)[1].end
    for number in 1, 3, 5:
        write(tdengine, [number, number + 1])

    messages = [message for message in read_through(source, 6) if message.end > first]

    assert [(m.end - first, values(m)) for m in messages] == [(1, [1, 2]), (2, [3, 4]), (3, [5, 6])]


def test_a_new_virtual_table_counts_as_no_change(tdengine, protected):
    changes = protected("changes")
    tdengine.execute("CREATE VTABLE v (ts TIMESTAMP, v INT)")
    vgroup, wal = only_vgroup(changes)

    *_, created = poll_until([changes], lambda _: position(changes, vgroup) == wal.end)

    assert created.end == wal.end
    assert table_changes(created.meta) == TableChanges(frozenset(), ())


def test_abandoned_private_groups_are_dropped_on_request_and_no_others(tdengine, protected):
    upstream, rows, catalog = protected.upstream, protected.route.rows, tdengine.catalog()
    others = {"site.m.1a2b.dead", "someone.else"}
    for group in others:
        tdengine.source(rows, group).close()
    source = protected("rows")
    (own,) = catalog.groups(rows).keys() - others
    assert len(catalog.groups(rows)) == 3

    upstream.drop_abandoned(upstream.topic(), protected.route)
    assert catalog.groups(rows).keys() == {own, "someone.else"}
    source.drop_group()
    assert catalog.groups(rows).keys() == {"someone.else"}


def test_a_crowded_topic_loses_an_abandoned_group_for_each_new_one(tdengine, protected, monkeypatch):
    monkeypatch.setattr("bridge.tdengine.upstream._CROWDED_GROUPS", 1)
    rows = protected.route.rows
    for group in "site.m.1a2b.a", "site.m.1a2b.b":
        tdengine.source(rows, group).close()

    protected("rows")

    assert sorted(tdengine.catalog().groups(rows).values()) == [False, True]


@pytest.mark.parametrize(
    ("source", "settings", "wanted"),
    [
        ("stable", {}, {"o1", "p1", "gone"}),
        ("query", {}, {"o1", "p1", "gone"}),
        ("stable", {"tables": {"exclude": ["d2"]}}, {"d2", "o1", "p1", "gone"}),
        ("database", {}, set()),
        ("database", {"stables": {"exclude": ["o"]}}, {"o1"}),
        ("database", {"stables": {"include": ["o"]}}, {"d1", "d2", "p1", "gone"}),
        (
            "database",
            {"stables": {"exclude": ["o"]}, "tables": {"exclude": ["d2"]}, "meta_topic": "e"},
            set(),
        ),
    ],
)
def test_a_table_is_unmirrored_only_if_no_tag_can_bring_it_in(
    tdengine, upstream_of, source, settings, wanted
):
    database, stable = meters(tdengine, "STABLE m WHERE g = 7")
    for name in "o", "p":
        tdengine.execute(f"CREATE STABLE {name} (ts TIMESTAMP, v INT) TAGS (g INT)")
        tdengine.execute(f"CREATE TABLE {name}1 USING {name} TAGS (1)")
    tdengine.execute("CREATE TABLE d1 USING m TAGS (1) d2 USING m TAGS (7)")
    if source == "query":
        stable = tdengine.topic("SELECT ts, v FROM m WHERE g = 7")
    upstream = upstream_of(
        **{"database": database} if source == "database" else {"tmq_topic": stable}, **settings
    )

    assert upstream.unmirrored(upstream.topic(), ["d1", "d2", "o1", "p1", "gone"]) == wanted


def test_a_topic_on_one_table_mirrors_that_table(tdengine, upstream_of):
    meters(tdengine)
    write(tdengine, [1], "d1")
    upstream = upstream_of(tmq_topic=tdengine.topic("SELECT ts, v FROM d1"))

    assert "d1" not in upstream.unmirrored(upstream.topic(), ["d1", "d2"])


def test_all_mappings_of_a_database_share_two_topics(tdengine, upstream_of, caplog):
    database, stable = meters(tdengine)
    query = tdengine.topic("SELECT ts, v, tbname FROM m")
    rows, changes = rows_topic(database).name, changes_topic(database).name
    caplog.set_level("INFO")

    upstreams = upstream_of(tmq_topic=query), upstream_of(tmq_topic=stable), upstream_of(database=database)
    routes = [upstream.route(upstream.topic()) for upstream in upstreams]

    assert routes == [Route(query, changes), Route(rows, changes), Route(rows, changes)]
    assert len(tdengine.catalog().system("ins_topics", ["topic_name"], db_name=database)) == 4
    assert [line.split()[4] for line in caplog.messages if "Created" in line] == [f"{changes}:", f"{rows}:"]


@pytest.mark.parametrize("source", ["tmq_topic", "database"])
def test_without_leave_to_create_topics_it_stops_until_its_statements_have_run(tdengine, upstream_of, source):
    database, stable = meters(tdengine)
    upstream = upstream_of(create_topics=False, **{source: stable if source == "tmq_topic" else database})
    with pytest.raises(StopError, match="create_topics` is off") as stop:
        upstream.route(upstream.topic())

    tdengine.execute(*str(stop.value).split("Run in TDengine: ")[1].rstrip(";").split(";"))

    assert upstream.route(upstream.topic()).rows == rows_topic(database).name


def test_a_topic_that_only_has_the_name_of_the_bridges_own_is_refused(tdengine, upstream_of):
    database, _ = meters(tdengine)
    tdengine.execute(f"CREATE TOPIC {changes_topic(database).name} WITH META AS STABLE m")
    upstream = upstream_of(database=database)
    with pytest.raises(StopError, match="is not the one that the bridge needs"):
        upstream.route(upstream.topic())


def test_databases_whose_names_differ_get_topics_whose_names_differ():
    assert len({rows_topic(name).name.lower() for name in ("a_b", "a-b", "A_b", "a`b")}) == 4


def test_a_query_topics_group_falls_silent_at_the_unread_rows_of_a_dropped_table(tdengine):
    _, topic = meters(tdengine, "SELECT ts, v, tbname FROM m")
    old = tdengine.source(topic, "old")
    write(tdengine, [1], "d1")
    write(tdengine, [2], "d2")
    write(tdengine, [3], "d1")
    tdengine.execute("DROP TABLE d2")

    assert values(*read_through(tdengine.source(topic, "new"), 3)) == [1, 3]
    assert [old.poll(0.1) for _ in range(10)] == [None] * 10


@pytest.mark.real_tdengine
@pytest.mark.dialect(merges_blocks=False)
def test_a_query_topics_group_can_show_some_unread_rows_of_a_dropped_table_and_not_others(tdengine):
    """The vnode skips such a block only if it has to look up the block's schema version."""
    _, topic = meters(tdengine, "SELECT ts, v, tbname FROM m")
    old = tdengine.source(topic, "old")
    write(tdengine, [1], "d2")
    assert values(*read_through(old, 1)) == [1]
    tdengine.execute("ALTER STABLE m ADD COLUMN spare INT")
    for value, table in (2, "d2"), (3, "d1"), (4, "d2"), (5, "d1"):
        tdengine.execute(
            f"INSERT INTO {table} USING m TAGS (1) (ts, v) VALUES ({1_700_000_000_000 + value}, {value})"
        )
    tdengine.execute("DROP TABLE d2")

    assert values(*read_through(old, 5)) == [3, 4, 5]

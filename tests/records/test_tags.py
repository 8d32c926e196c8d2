"""Tags from the catalog: batched, cached, refreshed."""

from dataclasses import replace

from bridge.blocks.scan import scan_payload
from bridge.records.directory import Directory
from bridge.records.membership import Membership
from bridge.records.tables import Tables
from bridge.tdengine import catalog
from tests.records.support import T0, insert, meters, pick

DATABASE = "DATABASE {database}"
ROW = (0, "1, 'a'")


def fleet(numbers):
    return "INSERT INTO " + " ".join(
        insert(f"d{n}", ROW, tags=n // 2)[len("INSERT INTO ") :] for n in numbers
    )


def test_thousands_of_tables_take_a_few_statements_and_then_none(simulator):
    mirror = meters(simulator, fleet(range(4500)), definition=DATABASE)
    message, before = mirror.next_rows(), simulator.sim.statement_count

    records = mirror.convert(message)

    assert {(r.key, r.value["g"]) for r in records} == {(f"d{n}".encode(), n // 2) for n in range(4500)}
    assert simulator.sim.statement_count - before <= 8
    before = simulator.sim.statement_count
    assert [r.raw for r in mirror.convert(replace(message, meta=b""))] == [r.raw for r in records]
    assert simulator.sim.statement_count == before


def test_the_cache_has_a_bound(tdengine):
    mirror = meters(tdengine, tag_cache_tables=10)

    def look_ups(numbers):
        before = mirror.catalog.calls["tags"]
        tdengine.execute(fleet(numbers))
        assert sorted(pick(mirror.values(len(numbers)), "g")) == [n // 2 for n in numbers]
        return mirror.catalog.calls["tags"] - before

    assert [look_ups(range(8)), look_ups(range(8))] == [1, 0]
    assert [look_ups(range(8, 16)), look_ups(range(8))] == [1, 1]
    assert [look_ups(range(20, 40)), look_ups(range(20, 40))] == [1, 1]


def test_a_changed_tag_shows_after_the_refresh_time(tdengine):
    mirror, now = meters(tdengine, insert("d1", ROW), tag_refresh_s=60), [0]
    directory = Directory(mirror.context, mirror.topic.vgroups[0])
    tables = Tables(mirror.context, directory, Membership(mirror.context, directory), lambda: now[0])
    scan = scan_payload(mirror.next_rows().payload)
    seen = [tables.of(scan)[0].cells()]
    tdengine.execute("ALTER TABLE d1 SET TAG g = 2")

    for now[0] in (59, 60):
        seen.append(tables.of(scan)[0].cells())

    assert [cells[0][0] for cells in seen] == [1, 1, 2]


def test_with_meta_a_change_shows_at_once(tdengine):
    mirror = meters(tdengine, insert("d1", ROW), with_meta=True)
    seen = mirror.values(1)

    for change in (
        ["ALTER TABLE d1 SET TAG g = 2"],
        ["ALTER STABLE m ADD TAG loc NCHAR(4)"],
        ["ALTER TABLE d1 SET TAG loc = '北京'"],
        ["DROP TABLE d1", "CREATE TABLE d1 USING m TAGS (3, 'x')"],
    ):
        tdengine.execute(*change, insert("d1", ROW, stable=None))
        mirror.resubscribe()
        seen += mirror.values(1)

    assert pick(seen, "g", "loc") == [(1, None), (2, None), (2, None), (2, "北京"), (3, "x")]


def test_a_gap_forgets_the_tags(tdengine):
    mirror = meters(tdengine, insert("d1", ROW))
    mirror.live(1)
    tdengine.execute("ALTER TABLE d1 SET TAG g = 2", insert("d1", ROW))

    mirror.resubscribe()
    rows = next(message for message in mirror.messages() if message.payload)

    mirror.converters[mirror.topic.vgroups[0]].gap(1, 2)

    assert [record.value["g"] for record in mirror.convert(rows)] == [2]


def test_a_table_dropped_before_its_look_up_is_marked(tdengine):
    for definition in ("STABLE m", DATABASE):
        mirror = meters(tdengine, fleet([2, 4]), definition=definition)
        message = mirror.next_rows()
        tdengine.execute("DROP TABLE d2")

        records = sorted(mirror.convert(message), key=lambda record: record.key)

        assert pick([r.value for r in records], "v", "g", "_unset") == [(1, None, "g"), (1, 2, None)]
        assert records[0].topic == records[1].topic
        tdengine.execute(insert("d2", ROW, tags="9"))
        assert pick(mirror.values(1), "g", "_unset") == [(9, None)]


def test_a_dropped_table_keeps_its_supertable_when_another_changes_within_the_message(tdengine):
    mirror = meters(
        tdengine,
        "CREATE STABLE other (ts TIMESTAMP, w DOUBLE) TAGS (g INT)",
        "CREATE TABLE gone USING other TAGS (1)",
        insert("d1", (0, "1"), columns="v"),
        definition=DATABASE,
    )
    first = mirror.next_rows()
    tdengine.execute(f"INSERT INTO d1 VALUES ({T0 + 1}, 2, 'a') gone VALUES ({T0 + 1}, 0.5)")
    second = mirror.next_rows()
    tdengine.execute("DROP TABLE gone", "ALTER STABLE m DROP COLUMN note")
    mirror.restart()
    mirror.convert(first)
    # The second message has a column that `m` lacks, so `m` is described again, and found to have changed.
    tdengine.execute("ALTER STABLE m ADD COLUMN later INT")

    records = mirror.convert(second)

    assert {record.key: record.schema["name"] for record in records} == {b"d1": "m", b"gone": "other"}


def test_without_tags_there_is_no_look_up(tdengine):
    mirror = meters(tdengine, insert("d1", ROW), tags=False)

    assert list(mirror.values(1)[0]) == ["tbname", "ts", "v", "note", "_unset"]
    assert mirror.catalog.calls["tags"] == 0


def test_names_stay_text_in_a_look_up(tdengine):
    names = ["it's", "back\\slash\\", "') OR ('1'='1", "Upper", "upper", "50%_"]
    inserts = [insert(f"`{name}`", ROW, tags=n) for n, name in enumerate(names)]
    mirror = meters(tdengine, *inserts, definition=DATABASE)

    assert pick(mirror.values(len(names)), "tbname", "g") == [(name, n) for n, name in enumerate(names)]


def test_tables_that_a_listing_misses_are_asked_for_by_name(tdengine, monkeypatch):
    monkeypatch.setattr(catalog, "_MAX_LISTED", 150)
    mirror = meters(tdengine, fleet(range(800)), vgroups=2)

    found = pick(mirror.values(800), "tbname", "g", "_unset")

    assert sorted(found) == sorted((f"d{n}", n // 2, None) for n in range(800))


def test_tables_in_use_whose_tags_were_set_are_looked_up_together(tdengine):
    mirror = meters(tdengine, fleet(range(6)), definition=DATABASE, with_meta=True)
    mirror.live(6)
    tdengine.execute(*(f"ALTER TABLE d{n} SET TAG g = {10 + n}" for n in range(5)), "DROP TABLE d4")
    mirror.resubscribe()
    before, seen = mirror.catalog.calls["tags"], []

    for number in range(4):
        tdengine.execute(insert(f"d{number}", ROW, stable=None))
        seen += mirror.values(1)
    assert mirror.catalog.calls["tags"] - before == 1

    tdengine.execute(insert("d4", ROW, tags="7"))
    assert pick(seen + mirror.values(1), "g") == [10, 11, 12, 13, 7]

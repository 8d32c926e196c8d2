"""A mapping gets tables that it did not have: their stored rows are sent once, and no others."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from bridge.mirror.holes import Hole
from bridge.repair import sizes
from tests.audit.inline import Inline
from tests.audit.plant import OLD
from tests.e2e.site import arrives
from tests.support.waiting import eventually

GROUPS = {"a": 1, "b": 2, "c": 3}


def three_tables(model, definition=None, **settings):
    inline = Inline(model, definition=definition, **settings)
    for table, group in GROUPS.items():
        inline.insert(table, *range(OLD, OLD + 6), inline.now, g=group)
    return inline


def settle(inline):
    inline.read()
    inline.repair_holes()
    inline.sweep()


def stored_in(inline, tables):
    return Counter({row: count for row, count in inline.stored.items() if row[0] in tables})


def choose(inline, way, tables, **settings):
    if way == "include":
        inline.configure(tables={"include": list(tables)}, **settings)
    elif way == "exclude":
        inline.configure(tables={"exclude": [t for t in GROUPS if t not in tables]}, **settings)
    else:
        inline.redefine(f"STABLE m WHERE g IN ({', '.join(str(GROUPS[t]) for t in tables)})", **settings)
    inline.restart()


WAYS = pytest.mark.parametrize("way", ["include", "exclude", "tags"])


@WAYS
def test_just_the_new_tables_are_copied_once(model, way):
    inline = three_tables(model, tables={"include": "a"})
    choose(inline, way, "a")
    settle(inline)
    inline.insert("b", OLD + 10)

    choose(inline, way, "ab")
    inline.commit()
    assert inline.holes == [("filter", (), 0)]
    for _ in range(2):
        inline.insert("a", OLD + 20 + len(inline.records))
        settle(inline)
        assert (inline.mirrored, inline.holes) == (stored_in(inline, "ab"), [])
        inline.restart()
    assert {r.value["tbname"] for r in inline.records if "tmq.backfill" in r.headers} == {"b"}


@WAYS
@pytest.mark.parametrize("seed", range(4))
def test_filters_that_widen_during_copies_and_crashes_repeat_no_row(model, monkeypatch, way, seed):
    monkeypatch.setattr(sizes, "MAX_ROWS", 4)
    chance, times = random.Random(seed), iter(range(OLD + 100, OLD + 1000))
    inline = three_tables(model)
    choose(inline, way, "b")
    inline.skip()
    inline.restart(Hole("history"))

    def work():
        table = chance.choice("abc")
        inline.insert(table, next(times), g=GROUPS[table])
        inline.read()
        inline.repair_holes(chunks=1)
        chance.choice([inline.restart, inline.run_pass])()

    for tables in "bc", "abc":
        work()
        choose(inline, way, tables)
    while inline.checkpoint.holes or inline.worker.state.pending.holes:
        work()
    settle(inline)

    assert inline.mirrored == inline.stored


def test_further_supertables_and_normal_tables_are_copied(model):
    inline = three_tables(model, "STABLE m")
    inline.sql(
        "CREATE STABLE other (ts TIMESTAMP, v INT) TAGS (g INT)",
        "CREATE TABLE alone (ts TIMESTAMP, v INT)",
        f"INSERT INTO x USING other TAGS (1) VALUES ({OLD}, 0) alone VALUES ({OLD}, 0)",
    )
    expected = inline.stored
    for stables, table in (["m", "other"], "x"), (["*"], "alone"):
        settle(inline)
        inline.redefine(f"DATABASE {inline.database}", stables={"include": stables})
        settle(inline)
        expected[table, OLD, 0] = 1
        assert inline.mirrored == expected


def test_a_mapping_that_started_at_the_latest_row_gets_no_old_ones(model):
    inline = three_tables(model, tables={"include": "a"}, start="latest")
    settle(inline)
    choose(inline, "include", "ab", start="latest")
    settle(inline)

    assert (inline.mirrored, inline.checkpoint.table_filter.tables) == (stored_in(inline, "a"), ("a", "b"))


def test_a_checkpoint_with_no_filter_on_record_takes_the_present_one_without_waiting_for_a_row(model):
    inline = three_tables(model, tables={"include": "a"})
    settle(inline)
    inline.checkpoint = replace(inline.checkpoint, table_filter=None)
    choose(inline, "include", "ab")
    inline.worker.queue.close()
    inline.worker.step()
    assert (inline.checkpoint.table_filter.tables, inline.holes) == (("a", "b"), [])

    choose(inline, "include", "abc")
    settle(inline)
    assert inline.mirrored == stored_in(inline, "ac")


def test_a_filter_whose_tag_is_gone_leaves_the_new_tables_to_verify(model):
    inline = three_tables(model, "STABLE m WHERE g = 1")
    settle(inline)
    inline.sql(f"DROP TOPIC {inline.mirror.topic.name}", "ALTER STABLE m RENAME TAG g h")
    inline.redefine("STABLE m WHERE h < 3")
    inline.repair_holes()

    assert (inline.mirrored, inline.holes) == (stored_in(inline, "a"), [("unverified", (), 0)])


def test_a_running_bridge_copies_what_a_reload_adds_and_what_was_added_while_it_was_down(plant):
    def write(at):
        for group, table in enumerate("abcd"):
            plant.insert(table, OLD + at, plant.recent + at, g=group)

    def is_mirrored(tables):
        write(len(tables))
        stored = plant.stored(f"WHERE tbname IN {tuple(tables)}")
        arrives(lambda: plant.mirrored().keys() == stored.keys())
        plant.passes()
        assert plant.mirrored() == stored
        eventually(lambda: not any(vgroup["holes"] for vgroup in plant.bridge.vgroups()))

    write(0)
    plant.read_topic("STABLE m WHERE g < 3")
    plant.mapping["tables"] = {"exclude": "c"}
    plant.start()
    is_mirrored("ab")

    del plant.mapping["tables"]
    plant.site.reload(plant.bridge)
    is_mirrored("abc")

    assert plant.bridge.terminate() == 0
    topic = plant.mapping["tmq_topic"]
    plant.sql(f"DROP TOPIC {topic}", f"CREATE TOPIC {topic} AS STABLE m WHERE g < 4")
    plant.bridge.restart()
    is_mirrored("abcd")

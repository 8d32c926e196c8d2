"""The work for many tables and supertables, counted in questions to the servers."""

import threading
from itertools import combinations

from bridge.output.sharing import SharedAnswers
from bridge.records import emitter
from bridge.records.planner import Planner
from tests.records.support import METERS, Kafka, insert, meters

DATABASE = "DATABASE {database}"
ROW = (0, "1, 'a'")


def test_a_vgroup_is_listed_once_for_all_its_tables(tdengine):
    tables = " ".join(f"d{n} USING m TAGS ({n})" for n in range(10))
    mirror = meters(tdengine, f"CREATE TABLE {tables}", definition=DATABASE)
    # As after a restart, the tables' creation lies before the position.
    mirror.reads = mirror.topic.name

    for n in range(10):
        tdengine.execute(insert(f"d{n}", ROW, stable=None))
        assert mirror.values(1)[0]["g"] == n

    assert (mirror.catalog.calls["tables_in"], mirror.catalog.calls["stables_of"]) == (1, 0)


def test_tables_whose_creation_is_reported_need_no_listing(tdengine):
    rows = [insert("a", ROW), "CREATE TABLE b USING m TAGS (2)", insert("b", ROW, stable=None)]
    mirror = meters(tdengine, *rows, definition=DATABASE)

    assert [value["g"] for value in mirror.values(2)] == [1, 2]
    assert (mirror.catalog.calls["tables_in"], mirror.catalog.calls["stables_of"]) == (0, 0)


def test_a_vgroup_with_more_tables_than_the_directory_holds(tdengine):
    rows = [insert(f"d{n}", ROW, tags=n) for n in range(30)]
    mirror = meters(tdengine, *rows, definition=DATABASE, tag_cache_tables=1)

    assert [(r.schema["name"], r.value["g"]) for r in mirror.live(30)] == [("m", n) for n in range(30)]


def test_the_schemas_of_many_supertables_are_published_side_by_side(tdengine):
    meeting = threading.Barrier(2, timeout=20)

    class Waiting(Kafka):
        def publish(self, topic, record, schema):
            meeting.wait()
            return super().publish(topic, record, schema)

    stables = [METERS.replace(" m ", f" s{n} ") for n in range(20)]
    rows = " ".join(insert(f"d{n}", ROW, stable=f"s{n}").removeprefix("INSERT INTO") for n in range(20))
    mirror = meters(tdengine, *stables, f"INSERT INTO {rows}", definition=DATABASE, kafka=Waiting())

    assert {(r.key, r.schema["name"]) for r in mirror.live(20)} == {(b"d%d" % n, f"s{n}") for n in range(20)}


def test_an_answer_is_shared_only_with_those_who_were_there_before_the_question():
    answers = SharedAnswers(10)
    early = answers.now()

    assert answers.get("m", answers.now(), lambda: "first") == "first"
    assert answers.get("m", early, lambda: "unasked") == "first"
    assert answers.get("m", answers.now(), lambda: "second") == "second"


def test_inserts_that_each_name_other_columns_share_one_plan_and_one_description(tdengine, monkeypatch):
    names, plans, plan = [f"c{n}" for n in range(6)], [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda *arguments: plans.append(arguments) or plan(*arguments))
    table = f"CREATE STABLE m (ts TIMESTAMP, {', '.join(f'{n} INT' for n in names)}) TAGS (g INT)"
    mirror = meters(tdengine, "CREATE TABLE d USING m TAGS (1)", table=table)

    for at, (first, second) in enumerate(combinations(names, 2)):
        tdengine.execute(insert("d", (at, f"{at}, NULL"), columns=f"{second}, {first}", stable=None))
        (value,) = mirror.values(1)
        assert {name: value[name] for name in names} == dict.fromkeys(names) | {second: at}
        assert value["_unset"] == ",".join(name for name in names if name not in (first, second))

    assert (len(plans), mirror.catalog.calls["describe"]) == (1, 1)


def normal_tables(tdengine, count, **settings):
    creations = [f"CREATE TABLE n{n} (ts TIMESTAMP, v INT)" for n in range(count)]
    mirror = meters(tdengine, *creations, definition=DATABASE, **settings)

    def write(at, numbers):
        tdengine.execute(*(insert(f"n{n}", (at, n), stable=None) for n in numbers))
        return mirror.values(len(numbers))

    write(0, range(count))
    return mirror, write


def test_a_change_of_one_normal_table_has_no_other_described_again(tdengine):
    mirror, write = normal_tables(tdengine, 6)
    described = mirror.catalog.calls["describe"]

    tdengine.execute(
        "DROP TABLE n0", "CREATE TABLE n0 (ts TIMESTAMP, w INT)", "ALTER TABLE n1 RENAME COLUMN v u"
    )

    values = write(1, range(6))
    assert (values[0]["w"], values[1]["u"], values[5]["v"]) == (0, 1, 5)
    # One of them checks the new table's CREATE.
    assert mirror.catalog.calls["describe"] - described <= 3


def test_normal_tables_outlast_the_refresh_of_tags_and_the_room_for_plans(tdengine, monkeypatch):
    plans, plan = [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda *arguments: plans.append(arguments) or plan(*arguments))
    monkeypatch.setattr(emitter, "_MAX_PLANS", 2)
    mirror, write = normal_tables(tdengine, 6, tag_refresh_s=1e-9)
    described = mirror.catalog.calls["describe"]

    assert [value["v"] for value in write(1, range(6))] == list(range(6))
    assert (len(plans), mirror.catalog.calls["describe"]) == (6, described)

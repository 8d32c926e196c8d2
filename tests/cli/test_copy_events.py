"""Events tell when a copy begins and ends, and which tables it covers."""

import json
from collections import Counter

from tests.support.waiting import eventually


def with_events(site, **settings):
    site.map_database()
    site.configure({"meta_topic": "{name}-events", "kafka_topic": "{name}.{stable}"} | settings)
    return lambda: [record.value for record in site.reader.read(f"{site.name}-events", settled=False)]


def await_ends(events, count):
    eventually(lambda: sum(event["kind"] == "copy_end" for event in events()) == count)
    return events()


def test_a_first_copy_describes_every_table_between_its_beginning_and_its_end(site):
    database = site.database
    events = with_events(site, columns={"exclude": ["owner", "pin"]})
    site.tdengine.execute(
        f"CREATE STABLE {database}.unused (ts TIMESTAMP, v INT) TAGS (n INT)",
        f"CREATE STABLE {database}.pumps (ts TIMESTAMP, k INT COMPOSITE KEY, note NCHAR(20), pin INT) "
        "TAGS (hall NCHAR(8), owner VARCHAR(9), serial BIGINT, spare BOOL, unknown INT)",
        f"CREATE TABLE {database}.p1 USING {database}.pumps TAGS ('北', 'secret', {2**53 + 1}, true, NULL)",
        f"CREATE TABLE {database}.logbook (ts TIMESTAMP, entry VARCHAR(30))",
    )
    site.write(10)
    site.run()

    found = await_ends(events, 2)

    for vgroup in site.vgroups:
        first, *middle, last = (event for event in found if event["vgroup"] == vgroup)
        assert (first["kind"], {e["kind"] for e in middle}, last["kind"]) == (
            "copy_begin",
            {"describe"},
            "copy_end",
        )
        assert [event["table"] for event in middle[:3]] == ["meters", "pumps", "unused"]
        copy = {"mapping": "m", "vgroups": 2, "cause": "history", "tables": [], "to_topic": None}
        rows = 10 * list(site.vgroup_of.values()).count(vgroup)
        assert (json.loads(first["json"]), json.loads(last["json"])) == (copy, copy | {"rows": rows})
    tables = [event["table"] for event in found if event["table_type"] in ("child", "normal")]
    assert sorted(tables) == sorted([*site.vgroup_of, "p1", "logbook"])
    by_name = {event["table"]: event for event in found}
    assert json.loads(by_name["pumps"]["json"]) == {
        "columns": {"ts": "TIMESTAMP", "k": "INT", "note": "NCHAR(20)"},
        "tags": {"hall": "NCHAR(8)", "serial": "BIGINT", "spare": "BOOL", "unknown": "INT"},
        "primary_key": ["ts", "k"],
    }
    assert by_name["logbook"]["columns"][1] == {
        "name": "entry",
        "type": "VARCHAR",
        "length": 30,
        "value": None,
    }
    assert by_name["p1"]["stable"] == "pumps"
    tags = {tag["name"]: tag["value"] for tag in by_name["p1"]["tags"]}
    assert tags == {"hall": "北", "serial": str(2**53 + 1), "spare": "true"}
    assert "secret" not in str(found)
    assert site.meters.judge(site.reader.read(f"{site.name}.meters")).exact


def test_each_table_is_described_once_through_a_kill(site):
    events, database = with_events(site, format="json"), site.database
    for first in range(0, 20_000, 1000):
        tables = (
            f"{database}.e{n} USING {database}.meters TAGS ('x', {n})" for n in range(first, first + 1000)
        )
        site.tdengine.execute(f"CREATE TABLE {' '.join(tables)}")
    bridge = site.run()
    eventually(lambda: site.reader.count_offsets(f"{site.name}-events") > 100)
    bridge.kill()
    site.run()

    found = await_ends(events, 2)

    counts = Counter(event["table"] or event["kind"] for event in found)
    assert (counts.pop("copy_begin"), counts.pop("copy_end"), counts.pop("meters")) == (2, 2, 2)
    assert (len(counts), set(counts.values())) == (20_008, {1})


def test_a_backfill_describes_just_its_tables_and_a_tag_filter_holds(site):
    topic = site.tdengine.topic(f"STABLE {site.database}.meters WHERE feeder < 3", with_meta=True)
    site.configure({"tmq_topic": topic, "meta_topic": "{name}-events", "start": "latest"})
    site.write(2)
    site.run()

    site("backfill", "--table", "d[1-7]", "--from", "2023-01-01")

    found = [record.value for record in site.reader.read(f"{site.name}-events")]
    assert sorted(event["table"] for event in found if event["table_type"] == "child") == ["d1", "d2"]
    begins = [(e["from_time"], json.loads(e["json"])["tables"]) for e in found if e["kind"] == "copy_begin"]
    assert begins == [(1_672_531_200_000, ["d[1-7]"])] * 2


def test_headers_and_the_site_reach_every_kind_of_record(site):
    headers = {"owner": "équipe-réseau", "classification": "internal"}
    topics = {
        key: f"{{name}}.{key}.{{topic}}" for key in ("meta_topic", "heartbeat_topic", "dead_letter_topic")
    }
    with_events(
        site, headers=headers, meta_key="{name}/{table}", charset="ascii", heartbeat_interval_s=1, **topics
    )
    site.write(1)
    site.run()
    site.write(1)
    table = f"{site.database}.`{{x}}` USING {site.database}.meters TAGS ('é', 1)"
    site.tdengine.execute(f"INSERT INTO {table} VALUES (NOW, 1, 1, 1)")
    names = [f"{site.name}.meters", *(f"{site.name}.{key}.{site.database}" for key in topics)]

    eventually(lambda: all(site.reader.read(name, settled=False) for name in names))

    records = site.reader.read(*names)
    assert [record for record in records if not headers.items() <= record.headers.items()] == []
    assert f"{site.name}/{{x}}".encode() in {record.key for record in site.reader.read(names[1])}
    assert headers.items() <= site("preview", "--json").json["records"][0]["headers"].items()

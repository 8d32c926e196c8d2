"""Every command on a `database` mapping, before its first run and after it."""

import pytest

from tests.cli.site import await_state, found, nowhere
from tests.support.waiting import eventually


@pytest.fixture
def site(site):
    site.map_database()
    return site


def test_reports_create_nothing_and_say_what_the_first_run_will(site):
    site.write(1)
    creates = f"creates tmq_bridge_rows_{site.database} and tmq_bridge_changes_{site.database}"

    assert creates in found(site("check", "--json"), "ok")["mapping m", "protection"]
    assert creates in site("status", code=1).out
    assert creates in site("offsets", "show").err
    assert [(v["offset"], v["wal_end"]) for v in site.shown().values()] == [(None, None)] * 2
    shown = site("preview", "m", "--json", "--rows", 20).json
    assert sorted(record["key"] for record in shown["records"]) == sorted(site.vgroup_of)
    assert "stored rows" in shown["notes"][0]
    assert creates in shown["notes"][1]

    assert site.own_topics() == []
    assert site.traces() == []


def test_a_command_that_needs_the_wal_creates_the_topics_and_says_so(site):
    site.write(1)
    assert site("pause", "m").err.count("Created the TMQ topic") == len(site.own_topics()) == 2
    moved = site("offsets", "set", "m", "latest", "--yes")
    assert moved.err == ""
    assert "backfill m --cancel" in moved.out
    site("backfill", "m", "--cancel")
    assert all(0 < v["offset"] <= v["wal_end"] for v in site.shown().values())
    assert "It is protected" in found(site("check", "--json"), "ok")["mapping m", "protection"]
    assert [site.groups(topic) for topic in site.own_topics()] == [[], []]

    site("resume", "m")
    site.write(1)
    bridge = site.run()
    assert site.mirrored(8).mirrored == 8
    assert site.verify(code=1).json["missing"] == 8
    await_state(bridge, "running")
    site("backfill", "m", "--to", "2023-11-14T22:13:20.001Z")
    assert site.verify().json["verified"] == 16
    assert eventually(lambda: site("status", "--json", code=None).json["ok"])


def test_offsets_are_imported_from_a_group_on_any_topic_of_the_database(site):
    site.write(3)
    offsets = dict.fromkeys(site.vgroups, 3)
    site.tdengine.commit(site.topic, "old", offsets)

    arguments = "offsets", "import", "--from-group", "old", "--from-topic", site.topic, "--yes"
    eventually(lambda: site(*arguments, code=None).code == 0)
    assert {vgroup: shown["offset"] for vgroup, shown in site.shown().items()} == offsets


def test_where_it_may_not_create_topics_the_printed_statements_are_enough(site):
    site.configure(tdengine=site.config["tdengine"] | {"create_topics": False})
    statements = site("check", "--requirements", "--json").json["tdengine_statements"]
    failure = found(site("check", "--json", code=1), "failed")["mapping m", "protection"]
    refusal = site("pause", "m", code=1).err
    assert len(statements) == 2
    assert all(sql in failure and sql in refusal for sql in statements)
    assert site.own_topics() == []

    site.tdengine.execute(*statements)
    site("check")
    site.write(1)
    site.run()
    assert site.mirrored().exact


def test_requirements_need_no_server(site):
    site.configure({"kafka_topic": "{database}.{stable}"}, tdengine={"url": nowhere(), "user": "bridge"})
    rows, changes = (f"`tmq_bridge_{kind}_{site.database}`" for kind in ("rows", "changes"))

    needs = site("check", "--requirements", "--offline", "--json").json

    assert needs["tdengine_statements"] == [
        f"CREATE TOPIC IF NOT EXISTS {rows} WITH META AS DATABASE `{site.database}`",
        f"CREATE TOPIC IF NOT EXISTS {changes} ONLY META AS DATABASE `{site.database}`",
    ]
    assert needs["tdengine_grants"] == [
        "ALTER USER `bridge` SYSINFO 1",
        f"GRANT READ ON `{site.database}`.* TO `bridge`",
        f"GRANT SUBSCRIBE ON {rows} TO `bridge`",
        f"GRANT SUBSCRIBE ON {changes} TO `bridge`",
    ]
    assert (f"{site.database}.", "prefixed") in {(acl["name"], acl["pattern"]) for acl in needs["acls"]}
    text = site("check", "--requirements", "--offline").out
    assert all(f"{sql};\n" in text for sql in needs["tdengine_statements"] + needs["tdengine_grants"])


def test_a_virtual_supertable_is_named_as_left_out(site):
    site.tdengine.execute("CREATE STABLE mirage (ts TIMESTAMP, v INT) TAGS (g INT) VIRTUAL 1")
    site.configure({"start": "earliest"})

    assert "'mirage'" in found(site("check", "--json"), "warning")["mapping m", "virtual tables"]
    assert "'mirage'" in site("backfill", "m", "--no-wait").out
    assert [outline["record"] for outline in site("preview", "m", "--json").json["schemas"]] == [
        "tdengine.meters"
    ]
    site.configure({"stables": {"exclude": "mirage"}})
    assert "mirage" not in site("check").out


def test_a_database_that_does_not_exist_is_named(site):
    site.configure({"database": "Nothing"})
    for command in ("check", "status"):
        assert "'Nothing' does not exist" in site(command, code=1).out
    for command in ("preview", "pause"):
        assert "'Nothing'" in site(command, "m", code=1).err
    assert "'Nothing'" in site.verify(code=1).err

"""What the commands and `run` make of a pattern that misses, and of a rename that nobody watched."""

import pytest

from tests.cli.site import found, nowhere
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"columns": {"exclude": "meter.location"}}, "Did you mean 'location' of 'meters'?"),
        ({"columns": {"exclude": "d1.location"}}, "Did you mean 'location' of 'meters'?"),
        ({"columns": {"rename": {"votlage": "v"}}}, "Did you mean 'voltage' of 'meters'?"),
        ({"stables": {"exclude": "Meters"}}, "Did you mean 'meters'?"),
        ({"tables": {"exclude": "meters.D1"}}, "Did you mean 'd1'?"),
        ({"tables": {"exclude": "meters"}}, "Move it to `stables.exclude`."),
    ],
)
def test_check_refuses_a_near_miss(site, settings, text):
    site.configure(settings)

    assert text in found(site("check", "--json", code=1), "failed")["mapping m", "patterns"]


@pytest.mark.parametrize(
    ("select", "text"),
    [
        ("tbname, ts, location AS place", "selects within 'place'"),
        ("voltage, location", "leaves out 'location', by which the rows of this query topic are told apart"),
    ],
)
def test_a_query_topic_cannot_carry_an_excluded_value_in_another_form(site, select, text):
    topic = site.tdengine.topic(f"SELECT {select} FROM meters")
    site.configure({"tmq_topic": topic, "columns": {"exclude": "location"}})

    assert text in found(site("check", "--json", code=1), "failed")["mapping m", "patterns"]


def test_run_sends_nothing_until_a_near_miss_is_put_right(site):
    site.configure({"columns": {"exclude": "locaton"}, "fields": {"site": "${SITE}"}})
    site.write(1)
    bridge = site.run()

    eventually(lambda: "Did you mean 'location'" in (bridge.mappings().get("m", {}).get("reason") or ""))
    assert site.reader.read(site.name) == []
    assert "`mappings[0].fields.site` has ${...}" in bridge.log.read_text()

    site.configure({"columns": {"exclude": "Meters.Location"}})
    eventually(lambda: len(site.reader.read(site.name, settled=False)) == site.meters.written)
    assert not any("location" in record.value for record in site.reader.read(site.name))


def test_a_pattern_may_wait_for_its_supertable_and_is_judged_when_that_comes(site):
    site.map_database()
    site.configure({"columns": {"exclude": "pumps.opertor"}})
    assert (
        "matches no column or tag so far"
        in found(site("check", "--json"), "warning")["mapping m", "patterns"]
    )
    site.write(1)
    bridge = site.run()
    site.mirrored()

    site.tdengine.execute(
        "CREATE STABLE pumps (ts TIMESTAMP, operator VARCHAR(8)) TAGS (g INT)",
        "INSERT INTO p1 USING pumps TAGS (1) VALUES (NOW, 'SECRET')",
    )

    eventually(lambda: "Did you mean 'operator' of 'pumps'" in (bridge.mappings()["m"]["reason"] or ""))
    assert len(site.reader.read(site.name)) == site.meters.written


def test_commands_know_a_tag_that_was_renamed_while_the_bridge_was_down(site):
    site.map_database()
    site.configure({"columns": {"exclude": "location"}})
    site.write(1)
    bridge = site.run()
    site.mirrored()
    bridge.terminate()

    site.tdengine.execute("ALTER STABLE meters RENAME TAG location place")

    assert (
        "'place' of 'meters' is left out"
        in found(site("check", "--json"), "warning")["mapping m", "patterns"]
    )
    records = site("preview", "--json").json["records"]
    assert records and not any("place" in record["value"] for record in records)
    site.verify()
    assert "would store its value" in site("backfill", "m", "--tag", "place=x", code=1).err
    site.configure(kafka={"bootstrap_servers": nowhere()})
    assert site("preview", "--json").json["records"] == []

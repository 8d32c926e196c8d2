"""What `check`, `status` and `preview` say about the safe reading of a mapping on a user's topic."""

import re

from bridge.errors import RefusedError
from bridge.operations.positions import wal
from tests.cli.site import found


def statements_in(text):
    return re.findall(r"\s*([^;]+);", text.partition("in TDengine:")[2])


def test_with_creation_off_it_is_stopped_until_the_statements_are_run(site):
    site("pause", "m")
    site.configure(tdengine=site.config["tdengine"] | {"create_topics": False})
    warning = found(site("check", "--json", code=1), "failed")["mapping m", "protection"]
    assert "`tdengine.create_topics` is off" in warning
    (mapping,) = site("status", "--json", code=1).json["mappings"]
    assert (mapping["state"], mapping["unprotected"]) == ("stopped", warning)
    assert site("status", code=1).out.count(warning) == 1
    assert site.own_topics() == []

    site.tdengine.execute(*statements_in(warning))
    assert "It is protected" in found(site("check", "--json"), "ok")["mapping m", "protection"]
    (mapping,) = site("status", "--json").json["mappings"]
    assert (mapping["state"], mapping["unprotected"]) == ("paused", None)


def test_the_topic_limit_counts_the_topics_of_all_mappings_once(simulated_site):
    site = simulated_site
    last = {"name": "last", "database": site.tdengine.database()}
    site.configure(mappings=[*site.config["mappings"], {"name": "whole", "database": site.database}, last])
    site.tdengine.sim.max_topics = 5
    site("check")

    site.tdengine.sim.max_topics = 4
    failed = found(site("check", "--json", code=1), "failed")
    assert list(failed) == [("mapping last", "protection")]
    assert "allows 4 topics. 3 exist or go to earlier mappings" in failed["mapping last", "protection"]


def test_a_refused_subscription_is_told_with_its_grant(site, monkeypatch):
    """Only TDengine's enterprise edition enforces grants, so the refusal is made up here."""
    site.create_own_topics()
    rows, open_source = f"tmq_bridge_rows_{site.database}", wal.open_source

    def refusing(settings, topic, *arguments, **options):
        if topic == rows:
            raise RefusedError("No rights.")
        return open_source(settings, topic, *arguments, **options)

    monkeypatch.setattr(wal, "open_source", refusing)
    warning = found(site("check", "--json", code=1), "failed")["mapping m", "protection"]
    (grant,) = statements_in(warning)
    assert grant.startswith("GRANT SUBSCRIBE") and grant.endswith(f"`{rows}` TO `root`")
    assert all(vgroup["wal_end"] for vgroup in site.shown().values())
    site.map_database()
    assert "GRANT SUBSCRIBE" in found(site("check", "--json", code=1), "failed")["mapping m", "protection"]


def test_commands_leave_no_group(site):
    for command in (["check"], ["preview", "m"], ["offsets", "show"], ["pause", "m"]):
        site(*command)
    assert site.groups(site.topic) == []


def test_preview_shows_the_topic_s_own_rows_through_the_bridge_s_topic(site, monkeypatch):
    site.tdengine.execute(
        "CREATE STABLE m (ts TIMESTAMP, v INT) TAGS (g INT)",
        "INSERT INTO a USING m TAGS (1) VALUES (now, 1) b USING m TAGS (2) VALUES (now, 2)",
    )
    site.write(1)
    site.configure({"tmq_topic": (topic := site.tdengine.topic("STABLE m WHERE g = 1"))})
    site.create_own_topics()
    site("preview", "m")
    # A consumer group that outlived the last preview would now hide this table.
    site.tdengine.execute("ALTER TABLE a SET TAG g = 1")
    subscribed, open_source = [], wal.open_source
    monkeypatch.setattr(wal, "open_source", lambda *a, **k: subscribed.append(a[1]) or open_source(*a, **k))

    (record,) = site("preview", "m", "--json").json["records"]

    assert (record["key"], record["value"]["v"], list(record["headers"])) == ("a", 1, ["tmq.source"])
    assert record["headers"]["tmq.source"].startswith(f"{site.name}/{topic}/")
    assert subscribed == [f"tmq_bridge_rows_{site.database}"]

"""Whole processes against the oldest and the newest TDengine. The other tests here use one in between."""

import json
from decimal import Decimal

import pytest

T0 = 1_700_000_000_000
OLDEST = pytest.param("3.3.6", marks=pytest.mark.dialect(lists_column_ids=False))
NEWEST = pytest.param("3.4.3", marks=pytest.mark.dialect(renames_stable_columns=True))


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_decimals_are_mirrored_through_each_kind_of_topic_and_verified(site, version):
    tdengine = site.tdengine
    assert tdengine.dialect.version.startswith(version)
    database = tdengine.database()
    tdengine.execute("CREATE STABLE m (ts TIMESTAMP, d DECIMAL(9, 2)) TAGS (g INT)")
    kinds = {"stable": "STABLE m", "query": "SELECT tbname, ts, d, g FROM m", "whole": f"DATABASE {database}"}
    topics = [site.map(name, tdengine.topic(kind))["kafka_topic"] for name, kind in kinds.items()]
    tdengine.execute(f"INSERT INTO a USING m TAGS (1) VALUES ({T0}, '1.25')")
    site.start()
    site.records(3, *topics)

    tdengine.execute(f"INSERT INTO b USING m TAGS (2) VALUES ({T0}, '-0.50')")

    rows = sorted((r.value["tbname"], r.value["d"], r.value["g"]) for r in site.records(6, *topics))
    assert rows == [("a", Decimal("1.25"), 1)] * 3 + [("b", Decimal("-0.5"), 2)] * 3
    report = json.loads(site.command("verify", "stable", "--json"))
    assert (report["result"], report["verified"]) == ("match", 2)


@pytest.mark.dialect(guards_logins=True)
def test_a_process_with_two_mappings_sends_a_wrong_password_once(simulated_site):
    site = simulated_site
    for name in "mn":
        site.feed(name)
    site.config["tdengine"]["password"] = "wrong"

    bridge = site.start()

    for name in "mn":
        bridge.reaches("stopped", name, saying="will not send this password again")
    assert site.tdengine.server.account.failed_logins == 1

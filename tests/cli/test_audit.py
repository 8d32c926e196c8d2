"""What `status` and `check` say of the audit."""

import re
import time
from dataclasses import asdict

import pytest

from bridge.cli.opening import open_mappings
from bridge.devstack.simulator.losses import losing
from bridge.errors import StopError
from bridge.mirror.audit import AuditStatus
from bridge.mirror.status import MappingStatus, VgroupStatus
from bridge.offsets.replicas import ReplicaStatuses
from bridge.service.wiring import Wiring
from tests.cli.site import found
from tests.support.waiting import eventually


def audits(site):
    (mapping,) = site("status", "--json", code=None).json["mappings"]
    return {vgroup["vgroup"]: vgroup["audit"] for vgroup in mapping["vgroups"]}


def cells(site, vgroup):
    """Those of its row in the table, by header. They are cut where the headers end, as numbers are."""
    lines = site("status", code=None).out.splitlines()
    (row,) = (line for line in lines if re.match(rf"m +{vgroup} ", line))
    ends = [header.end() for header in re.finditer(r"WAL left|\S+", lines[2])]
    return {lines[2][a:b].strip(): row[a:b].strip() for a, b in zip([0, *ends], ends, strict=False)}


def post(site, *audits, state="running"):
    """As a replica does. For an audit of None it leaves the field out, as a release without the audit did."""
    vgroups = [
        VgroupStatus(vgroup, state, None, 7, 0, 0, None, audit=audit)
        for vgroup, audit in zip(site.vgroups, audits, strict=True)
    ]
    mapping = asdict(MappingStatus("m", state, None, tuple(vgroups)))
    for vgroup in mapping["vgroups"]:
        if vgroup["audit"] is None:
            del vgroup["audit"]
    report = {"owner": "h/1", "version": "0", "state": state, "config_error": None, "time": time.time()}
    services, _ = open_mappings(site.path, None)
    ReplicaStatuses(services.redis, site.name).post("h/1", report | {"mappings": [mapping]})
    # However slow the machine is, the report must outlast the commands that read it.
    for key in (f"tmq-bridge:members:{site.name}", f"tmq-bridge:status:{site.name}:h/1"):
        site.redis.persist(key)


def test_status_follows_lost_rows_from_their_report_to_their_repair(simulated_site):
    site, vgroup = simulated_site, simulated_site.vgroup_of["d1"]
    site.configure({"audit": {"mode": "report", "interval_s": 1}})
    site.run()
    eventually(lambda: all(audit and audit["audited_until"] for audit in audits(site).values()))
    assert "Repaired" not in cells(site, vgroup)

    with losing(site.tdengine.sim, site.database, lambda table, _: table == "d1"):
        site.write(3)
    eventually(lambda: cells(site, vgroup).get("Unrepaired") == "3")
    assert "`tmq-bridge verify m --repair`" in site("status", code=1).out

    site.configure({"audit": {"interval_s": 1}})
    eventually(lambda: cells(site, vgroup).get("Repaired") == "3" and site("status", code=None).code == 0)
    assert {v: audit["missing_rows"] for v, audit in audits(site).items() if audit["missing_rows"]} == {
        vgroup: 3
    }
    assert site.mirrored().exact


def test_status_shows_each_state_that_a_replica_reports(site):
    first, second = site.vgroups
    counts = {"missing_rows": 1000, "different_rows": 200, "surplus_rows": 5}
    late = AuditStatus("running", audited_until=time.time() - 3 * 3600, overdue_s=7300, **counts)
    failing = AuditStatus("failing", "TDengine is [busy]")

    post(site, late, failing)
    assert audits(site) == {first: asdict(late), second: asdict(failing)}
    assert (
        cells(site, first).items() >= {"Audited": "to 3 h ago", "Repaired": "1,200", "Surplus": "5"}.items()
    )
    said = site("status").out
    assert f"vgroup {first}: The audit is 2 h behind" in said
    assert f"vgroup {second}: The audit has failed, and will try again: TDengine is [busy]" in said

    post(site, late, failing, state="paused")
    assert "The audit" not in site("status").out

    post(site, AuditStatus("starting"), AuditStatus("unavailable", "It has no rights."))
    assert [cells(site, vgroup)["Audited"] for vgroup in site.vgroups] == ["not yet", "unavailable"]


def test_both_say_why_a_mapping_cannot_be_audited_before_it_runs(site):
    assert "are repaired" in found(site("check", "--json"), "ok")["mapping m", "audit"]
    assert set(audits(site).values()) == {None}

    query = site.tdengine.topic(f"SELECT ts, voltage FROM {site.database}.meters")
    site.configure({"tmq_topic": query})
    assert "does not select tbname" in found(site("check", "--json"), "warning")["mapping m", "audit"]
    assert re.search("cannot be audited.*does not select tbname", site("status", code=1).out)

    site.configure({"audit": "off"})
    assert "It is off" in found(site("check", "--json"), "ok")["mapping m", "audit"]
    assert cells(site, site.vgroups[0])["Audited"] == "off"
    assert ".audit." not in site("check", "--requirements").out


@pytest.mark.parametrize(
    ("config", "reason"),
    [({"cleanup.policy": "compact"}, "is compacted"), ({"max.message.bytes": "100000"}, "too small records")],
)
def test_check_warns_of_a_journal_that_run_would_refuse(site, config, reason):
    site.kafka.create_topic(f"tmq-bridge.{site.name}.audit.m", config=config)

    outcome = site("check", "--json")

    assert reason in found(outcome, "warning")["mapping m", "topic for audit journal"]
    assert ("mapping m", "audit") not in found(outcome, "ok")


def test_rows_are_refused_where_a_tables_name_leads_them_into_a_journal(site):
    site.map_database()
    site.configure({"name": "meters", "kafka_topic": "tmq-bridge.{name}.audit.{stable}"})

    failures = found(site("check", "--json", code=1), "failed")

    assert "`audit.journal_topic`" in failures["mapping meters", "topic for rows"]
    services, (mapping,) = open_mappings(site.path, None)
    with pytest.raises(StopError, match="can take no rows"):
        Wiring(services, mapping).topics.for_rows(f"tmq-bridge.{site.name}.audit.meters")
    assert site.traces() == []

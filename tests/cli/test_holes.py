"""Holes that wait for a person: every report shows them, and only a repair or a choice closes them."""

from dataclasses import replace

from bridge.cli.opening import open_editor
from bridge.mirror.holes import Hole
from tests.cli.site import await_state, found
from tests.support.waiting import eventually

REMEDY = "tmq-bridge verify m --repair"


def open_hole(site):
    """For the table d1. Returns its vgroup."""
    editor, vgroup = open_editor(site.path, "m"), site.vgroup_of["d1"]
    holes = (Hole("unverified", ("d1",), lacking=2),)
    editor.change("mark", {vgroup: lambda lease: replace(editor.current(vgroup, lease), holes=holes)})
    return vgroup


def holes(site, code=1):
    shown = site("holes", "--json", code=code).json["holes"]
    return [(hole["vgroup"], hole["cause"], hole["tables"]) for hole in shown]


def test_they_outlast_every_other_command_and_show_with_no_bridge(site):
    vgroup = open_hole(site)
    for command in (
        ["pause", "m"],
        ["resume", "m"],
        ["offsets", "set", "m", "latest", "--yes"],
        ["offsets", "set", "m", "earliest", "--force", "--yes"],
        ["backfill", "m", "--no-wait"],
        ["backfill", "m", "--cancel"],
        ["holes", "m", "--accept", "bad_row"],
        ["pause", "m"],
    ):
        site(*command)

    assert holes(site) == [(vgroup, "unverified", ["d1"])]
    (mapping,) = site("status", "--json", code=1).json["mappings"]
    assert mapping["state"] == "degraded"
    assert {v["vgroup"]: v["incomplete"] for v in mapping["vgroups"] if v["incomplete"]} == {vgroup: ["d1"]}
    assert site("status", code=1).out.count(REMEDY) == 1
    assert REMEDY in found(site("check", "--json"), "warning")["mapping m", "holes"]

    site("holes", "m", "--accept", "unverified")
    assert holes(site, code=0) == []


def test_they_outlast_the_split_of_their_vgroup(simulated_site):
    site = simulated_site
    new = site.tdengine.sim.split(site.database, open_hole(site))
    site("offsets", "set", "m", "earliest", "--force", "--yes")
    assert holes(site) == [(new, "unverified", ["d1"])]


def running_with_a_hole(site):
    site.configure({"start": "latest"})
    site.write(2)
    open_hole(site)
    bridge = site.run()
    eventually(lambda: sorted(v["state"] for v in bridge.vgroups()) == ["degraded", "running"])
    assert bridge.metric("tmq_bridge_audit_unrepaired_rows") == 2
    return bridge


def test_a_backfill_closes_those_that_it_covers(site):
    bridge = running_with_a_hole(site)
    assert "leaves a hole open" in site("backfill", "m", "--table", "d1", "--to", "2001-01-01").out
    assert holes(site)

    assert "leaves a hole open" not in site("backfill", "m", "--table", "d1").out

    await_state(bridge, "running")
    assert holes(site, code=0) == []
    assert [record.value["tbname"] for record in site.reader.read(site.name)] == ["d1"] * 2


def test_verify_closes_them_once_it_has_repaired_and_compared_all_timestamps(site):
    bridge = running_with_a_hole(site)
    site("verify", "m", "--repair", "--to", "2001-01-01")
    assert holes(site)
    site.write(1)
    site.mirrored(8)
    # With `start: latest`, it cannot tell the first rows from those that were left out.
    assert "A hole stays open" in site("verify", "m", "--repair", code=None).out
    assert holes(site)
    site.configure({"start": "earliest"})

    assert "holes that were open at the start are closed" in site("verify", "m", "--repair").out

    await_state(bridge, "running")
    assert len(site.reader.read(site.name)) == site.meters.written

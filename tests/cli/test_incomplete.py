"""Tables that a checkpoint names as incomplete: every report shows them, and only a backfill clears them."""

from dataclasses import replace

import pytest

from bridge.cli.opening import open_editor
from tests.cli.site import await_state, found
from tests.support.waiting import eventually

SINCE = "--from", "2023-01-01"


def mark(site, *tables):
    """In the vgroup of d1, which is returned."""
    editor, vgroup = open_editor(site.path, "m"), site.vgroup_of["d1"]
    editor.change("mark", {vgroup: lambda lease: replace(editor.current(vgroup, lease), incomplete=tables)})
    return vgroup


def checkpoint(site, vgroup):
    return open_editor(site.path, "m").stored.checkpoint(vgroup)


def test_they_outlast_every_other_command_and_show_with_no_bridge(site):
    vgroup = mark(site, "d1")
    for command in (
        ["pause", "m"],
        ["resume", "m"],
        ["offsets", "set", "m", "latest", "--yes"],
        ["offsets", "set", "m", "earliest", "--force", "--yes"],
        ["backfill", "m", "--no-wait"],
        ["backfill", "m", "--cancel"],
        ["pause", "m"],
    ):
        site(*command)

    (mapping,) = site("status", "--json", code=1).json["mappings"]
    assert mapping["state"] == "degraded"
    assert {v["vgroup"]: v["incomplete"] for v in mapping["vgroups"] if v["incomplete"]} == {vgroup: ["d1"]}
    remedy = "tmq-bridge backfill m --table d1"
    assert site("status", code=1).out.count(remedy) == 1
    assert remedy in found(site("check", "--json"), "warning")["mapping m", "incomplete tables"]


def test_they_outlast_the_split_of_their_vgroup(simulated_site):
    site = simulated_site
    new = site.tdengine.sim.split(site.database, mark(site, "d1"))
    site("offsets", "set", "m", "earliest", "--force", "--yes")
    assert checkpoint(site, new).incomplete == ("d1",)


@pytest.mark.parametrize("source", ["topic", "database"])
def test_a_backfill_repairs_those_that_it_covers(site, source):
    if source == "database":
        site.map_database()
    vgroup = mark(site, "*", "d1", "x")
    cases = {
        (): ("*", "d1", "x"),
        SINCE: (),
        ("--table", "d1", *SINCE): ("d1",),
        ("--table", "?"): ("x",),
        ("--table", "*"): ("*", "d1", "x"),
        ("--table", "meters"): ("*", "d1", "x") if source == "topic" else ("d1",),
    }
    for options, repairs in cases.items():
        said = site("backfill", "m", "--no-wait", *options).out
        assert checkpoint(site, vgroup).backfill.repairs == repairs, options
        assert ("leaves tables incomplete" in said) == (len(repairs) < 3)
        site("backfill", "m", "--cancel")


def test_the_mapping_is_degraded_until_the_copy_has_ended(site):
    site.configure({"start": "latest"})
    site.write(2)
    vgroup = mark(site, "d1")
    bridge = site.run()
    eventually(lambda: sorted(v["state"] for v in bridge.vgroups()) == ["degraded", "running"])
    assert site("status", code=1).out.count("tmq-bridge backfill m --table d1") == 1

    site("backfill", "m", "--table", "d1")

    await_state(bridge, "running")
    assert checkpoint(site, vgroup).incomplete == ()
    assert [record.value["tbname"] for record in site.reader.read(site.name)] == ["d1"] * 2

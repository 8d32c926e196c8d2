from tests.cli.site import await_state, found
from tests.support.waiting import eventually


def mirrored_and_stopped(site):
    site.write(2)
    bridge = site.run()
    site.mirrored()
    await_state(bridge, "running")
    assert "still runs m" in site("remove", "m", "--yes", code=1).err
    assert bridge.terminate() == 0
    eventually(lambda: not any(any(site.tdengine.catalog().groups(t).values()) for t in site.own_topics()))
    return bridge


def test_a_removed_mapping_leaves_only_its_records_and_can_start_anew(site):
    bridge = mirrored_and_stopped(site)
    (mapping,) = site.config["mappings"]
    site.configure(mappings=[])
    before = sorted(map(str, site.traces()))

    shown = site("remove", "m", answer="n\n", code=1)
    assert all(
        word in shown.out for word in ("consumer group", "tmq-bridge:offset:", "journal", "checkpoint")
    )
    assert sorted(map(str, site.traces())) == before

    assert "m is removed" in site("remove", "m", answer="y\n").out
    own = [f"tmq-bridge.{site.name}.{what}" for what in ("checkpoints", "schemas")]
    eventually(lambda: sorted(site.traces()) == sorted([site.name, *own]))
    assert (site.own_topics(), site.groups(site.topic), site.verdict().exact) == ([], [], True)
    assert "no state" in site("remove", "m").out

    site.config["mappings"] = [mapping]
    site.configure({"start": "history"})
    bridge.restart()
    site.mirrored(2 * site.meters.written)
    assert (
        sum("tmq.backfill" in record.headers for record in site.reader.read(site.name)) == site.meters.written
    )


def test_what_others_use_stays(site):
    mirrored_and_stopped(site)
    changes, rows = site.own_topics()
    site.tdengine.source(changes, "another-site.m.0a1b2c3d").close()
    site.configure({"audit": {"mode": "off", "journal_topic": site.name}})

    site("remove", "m", "--yes")

    assert (site.own_topics(), site.groups(changes)) == ([changes, rows], ["another-site.m.0a1b2c3d"])
    assert (site.positions(), site.verdict().exact) == ({}, True)
    assert "There are none yet" in found(site("check", "--json"), "ok")["mapping m", "checkpoints"]

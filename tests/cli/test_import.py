import json

from tests.cli.site import await_state


def ends(site):
    return {vgroup: shown["wal_end"] for vgroup, shown in site.shown().items()}


def numbers(site):
    return sorted(record.value["ts"] % 1000 for record in site.reader.read(site.name))


def test_it_goes_on_where_a_tmq_group_committed(site):
    site.configure({"start": "none"})
    theirs = site.tdengine.topic(f"SELECT * FROM {site.database}.meters")
    site.write(1)
    site.tdengine.commit(theirs, "connect", committed := ends(site))
    site.write(1)

    assert "--from-topic" in site("offsets", "import", "--from-group", "connect", code=1).err
    site("offsets", "import", "m", "--from-group", "connect", "--from-topic", theirs, "--yes")
    # Their topic is a query, whose last message may have ended inside an insert.
    assert site.positions() == {vgroup: offset - 1 for vgroup, offset in committed.items()}
    site.run()
    site.mirrored(8)
    assert numbers(site) == [1] * 8


def test_a_group_is_refused_while_it_runs_or_lacks_a_vgroup(site):
    first, second = site.vgroups
    site.tdengine.commit(site.topic, "half", {first: 1})
    refused = site("offsets", "import", "--from-group", "half", "--yes", code=1).err
    assert f"no offset for vgroup {second}, only 1 for vgroup {first}" in refused

    site.tdengine.source(site.topic, "busy")
    assert "still has a consumer" in site("offsets", "import", "--from-group", "busy", "--yes", code=1).err
    assert site.traces() == []


def test_a_hash_is_read_from_its_offsets_on(site):
    key = f"mine:{site.name}"
    site.write(1)
    site.redis.hset(key, mapping=ends(site) | {"updated": "today"})
    site.write(1)

    site("offsets", "import", "--from-hash", key, "--yes")
    site.run()
    site.mirrored(8)
    assert numbers(site) == [1] * 8


def test_a_doubtful_hash_is_refused(site):
    first, second = site.vgroups
    for fields, cause in (
        ({}, "does not exist"),
        ({first: 1}, f"no offset for vgroup {second}"),
        ({first: 1, second: "-1"}, "no plain offset"),
        ({first: 1, second: 1, 99999: 1}, "offsets for vgroup 99999"),
        ({first: 1, second: 10**9}, "whose WAL ends at"),
    ):
        site.redis.delete("doubtful")
        if fields:
            site.redis.hset("doubtful", mapping=fields)
        assert cause in site("offsets", "import", "--from-hash", "doubtful", "--yes", code=1).err
    assert "not both" in site("offsets", "import", "--from-hash", "a", "--from-group", "b", code=2).err
    assert site.traces() == []


def test_an_expired_offset_is_imported_as_a_gap_and_not_skipped(simulated_site):
    site = simulated_site
    site.write(1)
    site.tdengine.expire_wal(site.database)
    site.redis.hset(site.name, mapping=dict.fromkeys(site.vgroups, 1))

    assert "has expired" in site("offsets", "import", "--from-hash", site.name, "--yes").out
    assert site.positions() == dict.fromkeys(site.vgroups, 1)
    assert "on_gap: backfill" in site("check", code=1).out
    status = site("status", code=1).out
    assert sum(line.rstrip().endswith(" expired") for line in status.splitlines()) == 2
    assert "Unread WAL may have expired" in status


def test_redis_restores_a_lost_checkpoint_topic(site):
    site.write(2)
    bridge = site.run()
    site.mirrored()
    assert "no position that Kafka lacks" in site("offsets", "import").out
    assert bridge.terminate() == 0
    site.drop_checkpoints()
    site.write(2)
    bridge.restart()
    await_state(bridge, "stopped")

    assert "offsets import" in site("check", code=1).out
    assert "may come twice" in site("offsets", "import", "--yes").out
    assert site.mirrored().exact


def test_positions_are_carried_over_to_another_kafka_cluster(site):
    site.write(1)
    site("offsets", "set", "m", "latest", "--yes")
    site.drop_checkpoints()
    key = f"tmq-bridge:checkpoint:{site.topic}:{site.name}.m"
    for vgroup in site.vgroups:
        checkpoint = json.loads(site.redis.hget(key, vgroup))
        checkpoint["identity"]["kafka_cluster"] = "the old one"
        site.redis.hset(key, vgroup, json.dumps(checkpoint))
    site.write(1)

    assert "carry the positions over" in site("resume", "m", code=1).err
    site("offsets", "import", "m", "--yes")
    site.run()
    site.mirrored(8)
    assert numbers(site) == [1] * 8

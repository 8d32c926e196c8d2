"""Sentinel, Cluster, and a server that shards behind one address. All have TLS and the least privileges."""

import re
from pathlib import Path

import pytest

from bridge.config.services import RedisSettings
from bridge.devstack.process import free_port
from bridge.errors import RetryError
from bridge.mirror.checkpoint import Committed
from bridge.mirror.ports import RedisState
from bridge.offsets.connection import Connection
from bridge.offsets.replicas import ReplicaStatuses
from bridge.offsets.store import RedisOffsets
from testbed.redis_groups import ClusterRedis, SentinelRedis
from tests.e2e.site import arrives
from tests.e2e.test_secured import documented_redis_rights
from tests.kafka.test_log import FIRST
from tests.support.waiting import eventually

SECURITY = (Path(__file__).parents[2] / "docs" / "security.md").read_text()


@pytest.fixture
def tls(certificates):
    client = certificates.client
    return {"ca_file": certificates.ca, "cert_file": client.certificate, "key_file": client.key}


def complaint(**settings):
    with pytest.raises(RetryError) as caught:
        RedisOffsets(Connection(RedisSettings(**settings)), "power", "site.m").load()
    assert "hush" not in str(caught.value)
    return str(caught.value)


def mirrors_through_a_failover(site, group, settings, rights=(), also_kill=()):
    group.add_user("bridge", "hush", *documented_redis_rights(site.name), *rights)
    site.config["redis"] = settings | {"url": group.urls, "user": "bridge", "password": "hush"}
    feed = site.feed(vgroups=2)

    def catches_up():
        def offsets():
            held = group.client(group.master_of(feed.redis_key)).hgetall(feed.redis_key)
            return {int(vgroup): int(offset) for vgroup, offset in held.items()}

        arrives(lambda: offsets() == feed.kafka_offsets() != {})

    bridge = site.start()
    feed.flows()
    site.command("check")
    catches_up()

    old = group.master_of(feed.redis_key)
    for port in (old, *also_kill):
        group.servers[port].kill()
    feed.flows()
    eventually(lambda: group.master_of(feed.redis_key) != old)
    feed.flows()
    bridge.reaches("running")
    catches_up()
    assert "running" in site.command("status")
    assert bridge.terminate() == 0
    alive = (port for port in group.data_ports if group.servers[port].running)
    refusals = [entry for port in alive for entry in group.client(port).acl_log()]
    assert {entry["object"] for entry in refusals if entry["username"] == "bridge"} <= {"client|setinfo"}


def test_sentinel(site, certificates, tls):
    with SentinelRedis(certificates) as group:
        right = re.search(r"`(\+sentinel[^`]*)`", SECURITY)[1]
        for port in group.sentinel_ports:
            sentinel = group.client(port, password=group.sentinel_password)
            sentinel.execute_command("ACL SETUSER", "asker", "on", ">hush2", right)
        login = {"master_name": group.master_name, "user": "asker", "password": "hush2"}
        good = {"url": group.urls, "tls": tls, "mode": "sentinel", "sentinel": login}
        master, replica = (f"rediss://127.0.0.1:{port}" for port in group.data_ports)

        assert "`redis.sentinel.master_name`" in complaint(
            **good | {"sentinel": login | {"master_name": "x"}}
        )
        assert "`redis.sentinel.user`" in complaint(**good | {"sentinel": login | {"password": "hush3"}})
        assert "`redis.user`" in complaint(**good, user="nobody", password="hush")
        assert "`redis.tls`" in complaint(**good | {"tls": True})
        assert "is not a Sentinel" in complaint(**good | {"url": master, "sentinel": {"master_name": "x"}})
        assert complaint(**good | {"url": f"rediss://127.0.0.1:{free_port()}"}).endswith("is unreachable")
        direct = {"url": group.urls[0], "tls": tls, "password": group.sentinel_password}
        assert "`redis.mode: sentinel`" in complaint(**direct)
        assert "Correct `redis.mode`" in complaint(url=master, tls=tls, mode="cluster")
        with pytest.raises(RetryError, match="is a replica"):
            ReplicaStatuses(Connection(RedisSettings(url=replica, tls=tls)), "site").post("one", {})

        # The first Sentinel dies with the master, as on one machine.
        mirrors_through_a_failover(site, group, good, also_kill=group.sentinel_ports[:1])


def test_cluster(site, certificates, tls):
    with ClusterRedis(certificates) as group:
        good = {"url": group.urls, "tls": tls, "mode": "cluster"}
        assert "`redis.user`" in complaint(**good, user="nobody", password="hush")
        assert "`redis.tls`" in complaint(**good | {"tls": True})
        for url in group.urls:
            assert "`redis.mode" in complaint(url=url, tls=tls)

        rights = re.search(r"`(\+asking[^`]*)`", SECURITY)[1].split()
        mirrors_through_a_failover(site, group, good, rights)


def test_one_address_that_shards_keeps_the_offsets_key_whatever_the_names(certificates, tls):
    """A cluster of one node redirects nobody, and still refuses keys of two slots in one command."""
    stored = Committed(FIRST, 5)
    with ClusterRedis(certificates, shards=1) as group:
        assert "to `proxy`" in complaint(url=group.urls, tls=tls)
        connection = Connection(RedisSettings(url=group.urls, tls=tls, mode="proxy"))
        server = group.client(*group.data_ports)
        for source in ("power", "a{b}c", "}{", "{}", "电表"):
            offsets = RedisOffsets(connection, source, "site.m")
            offsets.save(2, stored)
            assert offsets.load() == RedisState({2: stored}, {2: FIRST.offset})
            assert server.hgetall(f"tmq-bridge:offset:{source}:site.m") == {"2": str(FIRST.offset)}
            if source == "power":
                # Stored state: a later release must find it under this name.
                assert server.keys("tmq-bridge:checkpoint:*") == ["tmq-bridge:checkpoint:{1152}:power:site.m"]
            offsets.forget(2)
            assert server.keys() == []

        statuses = ReplicaStatuses(connection, "site")
        statuses.post("one", {"owner": "one"})
        assert statuses.read() == [{"owner": "one"}]
        statuses.withdraw("one")
        assert server.keys() == []

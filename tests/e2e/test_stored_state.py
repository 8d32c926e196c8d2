"""Redis and the checkpoint topic: lost, old, or another installation's."""

from bridge.devstack.redis import Redis
from tests.support.kafka_admin import alter_topic, delete_topic


def test_redis_flushed_stale_and_down(site):
    with Redis() as redis:
        site.redis, site.config["redis"]["url"] = redis, redis.url
        feed = site.feed(vgroups=2, tables=8)
        bridge = site.start()
        feed.flows()
        feed.redis_catches_up()
        old_offsets = feed.redis_offsets()
        redis.client().save()

        # Flushed under an idle bridge, and then while none runs.
        redis.client().flushall(asynchronous=False)
        feed.redis_catches_up()
        feed.flows()
        bridge.kill()
        redis.client().flushall(asynchronous=False)
        bridge.restart()
        feed.flows()

        redis.kill()
        assert f"Redis at {redis.url} is unreachable" in bridge.reaches("degraded")["reason"]
        assert bridge.get("/healthz")[0] == 200
        assert bridge.get("/readyz") == (200, "degraded\n")
        feed.flows()
        bridge.restart()
        feed.flows()

        # It comes back from the snapshot.
        bridge.kill()
        redis.start()
        assert feed.redis_offsets() == old_offsets != feed.kafka_offsets()
        bridge.restart()
        feed.flows()
        feed.redis_catches_up()
        bridge.reaches("running")


def test_a_lost_checkpoint_topic_stops_until_an_import(site, kafka):
    feed = site.feed()
    bridge = site.start()
    feed.flows()
    assert bridge.terminate() == 0
    offsets = feed.redis_offsets()
    delete_topic(kafka, site.checkpoint_topic)
    feed.write()

    bridge.restart()

    bridge.reaches("stopped", saying="`tmq-bridge offsets import m`")
    verdict = feed.verdict()
    assert (verdict.lost, verdict.repeated) == (20, 0)
    assert feed.redis_offsets() == offsets and feed.kafka_offsets() == {}
    site.command("offsets", "import", "m", "--yes")
    feed.flows()


def test_a_checkpoint_topic_that_is_deleted_under_a_running_bridge(site, kafka):
    site.config["kafka"]["transaction_timeout_s"] = 3
    feed = site.feed()
    bridge = site.start()
    feed.flows()

    delete_topic(kafka, site.checkpoint_topic)
    feed.write()

    bridge.reaches("stopped", saying="`tmq-bridge offsets import m`")
    verdict = feed.verdict()
    assert (verdict.lost, verdict.repeated) == (20, 0)


def test_a_checkpoint_topic_that_would_lose_checkpoints_is_refused(site, kafka):
    kafka.create_topic(site.checkpoint_topic, config={"cleanup.policy": "compact,delete"})
    feed = site.feed()
    feed.write()
    bridge = site.start()

    bridge.reaches("stopped", saying="Set cleanup.policy=compact.")

    assert site.read(site.checkpoint_topic, feed.topic) == []
    alter_topic(kafka, site.checkpoint_topic, "cleanup.policy", "compact")
    bridge.restart()
    feed.flows()


def test_another_kafka_cluster_is_refused_and_the_first_one_goes_on(site, kafka, other_kafka):
    feed = site.feed()
    bridge = site.start()
    feed.flows()

    site.use_kafka(other_kafka)
    site.reload(bridge)
    bridge.reaches("stopped", saying="Correct `kafka.bootstrap_servers`")
    feed.write()
    assert site.read(feed.topic, site.checkpoint_topic) == []

    site.use_kafka(kafka)
    site.reload(bridge)
    feed.flows()


def test_a_copied_name_stops_the_copy_and_does_not_fence_the_original(site):
    feed = site.feed()
    original = site.start()
    feed.flows()

    site.config["mappings"] = []
    site.path = site.path.with_name("copy.yaml")
    site.feed().write()
    site.start().reaches("stopped", saying="Give each site its own `name`")

    feed.flows()
    assert original.metric("tmq_bridge_aborts_total") == 0

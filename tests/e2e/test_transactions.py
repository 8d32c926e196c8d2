"""A crash or a fault at each step of a commit."""

import signal
from contextlib import closing

from confluent_kafka import Consumer, TopicPartition

from testbed.kafka import ends_transaction
from tests.support.kafka_admin import alter_topic, open_transaction
from tests.support.waiting import eventually

ABORTS = "tmq_bridge_aborts_total"


def produces_to(topic):
    return lambda request: request[4:6] == b"\0\0" and topic.encode() in request


def written(kafka, topic):
    """Offsets taken in partition 0, by aborted and open transactions too."""
    settings = kafka.admin_properties | {"group.id": "watcher", "isolation.level": "read_uncommitted"}
    with closing(Consumer(settings)) as consumer:
        return consumer.get_watermark_offsets(TopicPartition(topic, 0), timeout=30)[1]


def audit_has_begun(bridge):
    """Its first transaction has no rows, and would spring a trap that is meant for those."""
    eventually(lambda: [vgroup["audit"]["state"] for vgroup in bridge.vgroups()] == ["running"])


def test_a_crash_at_each_step_of_a_commit(site, kafka, kafka_proxy, proxy):
    site.config["kafka"]["bootstrap_servers"] = kafka.proxied_bootstrap_servers
    site.config["redis"]["url"] = f"redis://127.0.0.1:{proxy.forward(site.redis.port)}/0"
    feed = site.feed()
    bridge = site.start()
    feed.flows()
    audit_has_begun(bridge)

    def crash_and_recover():
        bridge.kill()
        kafka_proxy.heal()
        proxy.heal()
        bridge.restart()
        feed.flows()
        audit_has_begun(bridge)
        feed.redis_catches_up()

    # Rows and checkpoint are at the broker, and the commit is never asked for.
    before, mirrored = written(kafka, feed.topic), feed.verdict().mirrored
    kafka_proxy.swallow_replies(after=produces_to(feed.topic))
    feed.write()
    eventually(lambda: written(kafka, feed.topic) >= before + 20)
    assert feed.verdict().mirrored == mirrored
    crash_and_recover()

    # Kafka has committed, and the bridge does not know.
    kafka_proxy.swallow_replies(after=ends_transaction)
    feed.flows()
    assert feed.redis_offsets() != feed.kafka_offsets()
    crash_and_recover()

    # The bridge knows, and Redis does not.
    commits = bridge.metric("tmq_bridge_commits_total")
    proxy.go_silent()
    feed.flows()
    eventually(lambda: bridge.metric("tmq_bridge_commits_total") > commits)
    assert feed.redis_offsets() != feed.kafka_offsets()
    crash_and_recover()


def test_a_time_out_and_an_unknown_outcome_are_settled_with_no_restart(site, kafka, kafka_proxy):
    site.config["kafka"] = {"bootstrap_servers": kafka.proxied_bootstrap_servers, "transaction_timeout_s": 3}
    feed = site.feed()
    bridge = site.start()
    feed.flows()

    for trigger, is_committed in ((produces_to(feed.topic), False), (ends_transaction, True)):
        bridge.reaches("running")
        audit_has_begun(bridge)
        aborts = bridge.metric(ABORTS)
        kafka_proxy.swallow_replies(after=trigger)
        feed.write()
        eventually(lambda aborts=aborts: bridge.metric(ABORTS) > aborts)
        assert feed.verdict().lost == (0 if is_committed else 20)
        kafka_proxy.heal()
        feed.flows()
    assert "A transaction timed out" in bridge.output


def test_a_transaction_that_the_broker_ends_under_a_frozen_bridge(site, kafka, kafka_proxy):
    site.config["kafka"] = {"bootstrap_servers": kafka.proxied_bootstrap_servers, "transaction_timeout_s": 3}
    feed = site.feed()
    bridge = site.start()
    feed.flows()
    audit_has_begun(bridge)

    before = written(kafka, feed.topic)
    kafka_proxy.swallow_replies(after=produces_to(feed.topic))
    feed.write()
    assert kafka_proxy.swallowed.wait(60)
    bridge.signal(signal.SIGSTOP)
    # The swallowed reply may be another connection's, and healing would cut off rows still on their way.
    eventually(lambda: written(kafka, feed.topic) > before)
    kafka_proxy.heal()
    assert feed.meters.judge(site.reader.read(feed.topic, settled=True)).lost == 20
    bridge.signal(signal.SIGCONT)

    feed.flows()
    assert bridge.metric(ABORTS) >= 1


def test_rows_are_not_committed_without_their_checkpoint(site, kafka):
    feed = site.feed()
    bridge = site.start()
    feed.flows()
    audit_has_begun(bridge)
    offsets = feed.kafka_offsets()

    alter_topic(kafka, site.checkpoint_topic, "max.message.bytes", "100")
    feed.write()
    reason = bridge.reaches("stopped", saying="too large")["reason"]

    assert site.checkpoint_topic in reason
    assert feed.verdict().lost == 20
    assert feed.kafka_offsets() == feed.redis_offsets() == offsets
    alter_topic(kafka, site.checkpoint_topic, "max.message.bytes", "100000")
    bridge.restart()
    feed.flows()


def test_a_neighbours_open_transaction_does_not_hide_the_checkpoint(site, kafka):
    feed = site.feed()
    bridge = site.start()
    feed.flows()
    neighbour = open_transaction(kafka, site.checkpoint_topic, b"neighbour/1")
    hidden_from = feed.kafka_offsets()
    feed.flows()
    bridge.kill()
    assert feed.kafka_offsets() == hidden_from
    with site.redis.client() as client:
        client.flushall()

    bridge.restart()
    bridge.logs("held up by an open transaction")
    assert "resumes" not in bridge.output
    neighbour.abort_transaction(60)

    feed.flows()


def test_a_transactional_id_that_expired_while_idle(site, other_kafka):
    site.use_kafka(other_kafka)
    feed = site.feed()
    site.start()
    feed.flows()

    def has_expired():
        states = site.reader.messages("__transaction_state", settled=False)
        return [state.value() for state in states if site.name.encode() in state.key()][-1] is None

    eventually(has_expired)
    feed.flows()

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from redis import ConnectionError, Redis, TimeoutError
from redis.backoff import NoBackoff
from redis.retry import Retry

from bridge.devstack import redis as local
from testbed.kafka import ends_transaction
from testbed.redis import DurableRedis
from tests.support.waiting import eventually


def test_a_commit_whose_reply_is_swallowed_still_happens(kafka, kafka_proxy, reader, name):
    kafka.create_topic(name)
    producer = Producer({"bootstrap.servers": kafka.proxied_bootstrap_servers, "transactional.id": name})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(name, b'{"n": 1}')
    assert producer.flush(30) == 0
    kafka_proxy.swallow_replies(after=ends_transaction)

    with pytest.raises(KafkaException) as raised:
        producer.commit_transaction(2)

    assert raised.value.args[0].code() == KafkaError._TIMED_OUT
    assert kafka_proxy.swallowed.wait(60)
    assert [record.value for record in reader.read(name)] == [{"n": 1}]


def test_only_a_healthy_proxy_passes_requests(redis, proxy, name):
    port = proxy.forward(redis.port)

    def increment(timeout_s):
        with Redis("127.0.0.1", port, socket_timeout=timeout_s, retry=Retry(NoBackoff(), 0)) as client:
            return client.incr(name)

    proxy.go_silent()
    with pytest.raises(TimeoutError):
        increment(0.2)
    proxy.refuse()
    with pytest.raises(ConnectionError):
        increment(60)
    proxy.heal()
    proxy.delay_s = 0.01
    assert increment(60) == 1


def test_kafka_keeps_its_records_through_a_kill(kafka, reader, name):
    kafka.create_topic(name)
    producer = Producer(kafka.admin_properties)
    producer.produce(name, b'{"n": 1}')
    assert producer.flush(30) == 0
    before = kafka.pids

    kafka.kill(0)
    kafka.start(0)

    assert kafka.pids != before
    assert [record.value for record in eventually(lambda: reader.read(name))] == [{"n": 1}]


@pytest.mark.parametrize(("kind", "kept"), [(local.Redis, None), (DurableRedis, "1")])
def test_redis_keeps_its_keys_through_a_kill_only_if_durable(kind, kept):
    with kind() as redis:
        redis.client().set("n", 1)
        redis.kill()
        redis.start()
        assert redis.client().get("n") == kept

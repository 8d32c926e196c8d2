"""What Kafka's owners may do to a topic."""

from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from tests.support.waiting import eventually


def topic_config(kafka, topic):
    admin, resource = kafka.admin(), ConfigResource("topic", topic)
    return {key: entry.value for key, entry in admin.describe_configs([resource])[resource].result().items()}


def alter_topic(kafka, topic, key, value):
    admin = kafka.admin()
    entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result()
    eventually(lambda: topic_config(kafka, topic)[key] == value)


def delete_topic(kafka, topic):
    admin = kafka.admin()
    admin.delete_topics([topic])[topic].result()
    eventually(lambda: topic not in admin.list_topics(timeout=30).topics)


def add_partitions(kafka, topic, total):
    admin = kafka.admin()
    admin.create_partitions([NewPartitions(topic, total)])[topic].result()
    eventually(lambda: len(admin.list_topics(topic, timeout=30).topics[topic].partitions) == total)


def open_transaction(kafka, topic, key):
    """A producer that has written to partition 0, and has neither committed nor aborted."""
    settings = {"transactional.id": f"neighbour.{topic}", "transaction.timeout.ms": 300_000}
    producer = Producer(kafka.admin_properties | settings)
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, b"{}", key, 0)
    assert producer.flush(60) == 0
    return producer

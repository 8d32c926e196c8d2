"""The fake Kafka and a real one, behind what the contract suite needs beyond `CheckpointStore`."""

import random

from confluent_kafka import Producer

from bridge.config.settings import Settings
from bridge.service.wiring import Services, Wiring
from testbed.kafka import ends_transaction
from tests.mirror.sim.kafka import Broker, FakeLog
from tests.mirror.sim.scheduler import Process, Scheduler
from tests.support.waiting import eventually

TIMEOUT_S = 2


class FakeKafka:
    topic = "rows"

    def __init__(self):
        self._scheduler = Scheduler(random.Random(0))
        self._committed = []
        self._broker = Broker(self._scheduler, TIMEOUT_S, self._committed.append)

    def log(self):
        """As a new process has it."""
        return FakeLog(self._broker, Process(self._scheduler, "test"))

    def values(self):
        """What a `read_committed` consumer gets."""
        return [record[2] for t in self._committed for records, _ in t.batches for record in records]

    def leave_open(self, vgroup, value, checkpoint):
        """A transaction whose producer dies before it commits."""
        self._broker.fence(vgroup)
        transaction = self._broker.begin(vgroup, "test")
        transaction.batches.append(([(self.topic, b"key", value, 0)], {}))
        self._broker.append(transaction, checkpoint)

    def outlast_transaction(self):
        self._scheduler.run(TIMEOUT_S + 1)

    def lose_reply_to_commit(self):
        self._broker.unanswered.append(0)

    def heal(self):
        self._broker.unanswered.clear()


class RealKafka:
    def __init__(self, kafka, proxy, reader, name):
        self.topic = name
        self._kafka = kafka
        self._proxy = proxy
        self._reader = reader
        self._settings = Settings(
            name=name,
            kafka={"bootstrap_servers": kafka.proxied_bootstrap_servers, "transaction_timeout_s": TIMEOUT_S},
            mappings=[{"tmq_topic": "readings"}],
        )
        self._abandoned = []
        kafka.create_topic(self.topic)
        self.log().cluster()

    def log(self):
        return Wiring(Services(self._settings), self._settings.mappings[0]).log

    def values(self):
        return [message.value() for message in self._reader.messages(self.topic)]

    def leave_open(self, vgroup, value, checkpoint):
        own = {
            "transactional.id": f"{self._settings.transactional_id_prefix}.readings.{vgroup}",
            "transaction.timeout.ms": 2 * TIMEOUT_S * 1000,
        }
        producer = Producer(self._kafka.admin_properties | own)
        self._abandoned.append(producer)
        producer.init_transactions(30)
        producer.begin_transaction()
        producer.produce(self.topic, value, b"key")
        producer.produce(self._settings.checkpoint_topic, checkpoint.dumps(), f"readings/{vgroup}")
        assert producer.flush(30) == 0

    def outlast_transaction(self):
        """Returns once the broker has ended the transaction that is writing to the topic."""
        cluster = Services(self._settings).cluster
        eventually(lambda: cluster.end(self.topic, stable=True) > 0)

    def lose_reply_to_commit(self):
        self._proxy.swallow_replies(after=ends_transaction)

    def heal(self):
        self._proxy.heal()

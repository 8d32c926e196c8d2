"""A distant Kafka gets batches that fit a topic only once they are compressed."""

import random
from contextlib import closing

import pytest

from bridge.errors import ReacquireError
from bridge.kafka.distance import LargeBatches
from bridge.mirror.checkpoint import Checkpoint, Identity
from bridge.mirror.ports import Batch
from bridge.service.wiring import Wiring
from tests.kafka.support import encoded, rows

FIRST = Checkpoint(Identity("1", "db", "k"), offset=10, founders=(2,), sequence=1)
ROWS, HEADER_BYTES = 240, 10_000


@pytest.fixture
def distant(services, settings):
    """Nothing but the measured round trip says that this broker is far away."""
    wiring = Wiring(services, settings.mappings[0])
    wiring.log.cluster()
    return wiring


def commit(wiring, batches):
    wiring.services.cluster.round_trip_s = 0.2
    wiring.topics.for_rows(batches[0].records.topics[0])
    with closing(wiring.log.open_sink(2)) as sink:
        sink.commit(batches, FIRST)


def test_rows_that_do_not_shrink_are_sent_again_in_ordinary_batches(distant, simulator, name, reader):
    records, chance = encoded(simulator, rows(1, tables=1), kafka_topic=name), random.Random(0)
    noise = [Batch(records, [("h", chance.randbytes(HEADER_BYTES))]) for _ in range(ROWS)]

    with pytest.raises(ReacquireError, match="too large"):
        commit(distant, noise)
    commit(distant, noise)

    assert [message.headers() for message in reader.messages(name)] == [batch.headers for batch in noise]


def test_rows_that_shrink_pass_a_topics_usual_limit(distant, simulator, name, reader):
    records = encoded(simulator, rows(1, tables=1), kafka_topic=name)

    commit(distant, [Batch(records, [("h", bytes(HEADER_BYTES))])] * ROWS)

    assert len(list(reader.messages(name))) == ROWS
    assert distant.topics.large_batches.factor(1_000_000) == 4


@pytest.mark.parametrize(
    ("round_trip_s", "batch_bytes", "properties"),
    [(0.002, 1_000_000, {}), (0.2, 65_536, {}), (0.2, 1_000_000, {"compression.type": "none"})],
    ids=["nearby", "a topic with a low limit", "the user's own choice"],
)
def test_other_producers_keep_their_limits(services, settings, round_trip_s, batch_bytes, properties):
    kafka = type(settings.kafka)(bootstrap_servers=settings.kafka.bootstrap_servers, properties=properties)
    services.cluster.round_trip_s = round_trip_s

    assert LargeBatches(services.cluster, kafka).factor(batch_bytes) == 1

"""A topic of rows is deleted under a mapping's producers, on a real broker."""

from contextlib import closing

import pytest

from bridge.errors import StopError
from bridge.kafka import deletions
from bridge.mirror.checkpoint import Checkpoint, Identity
from bridge.mirror.holes import Hole
from bridge.mirror.ports import Batch
from bridge.service.wiring import Wiring
from tests.kafka.support import encoded, rows
from tests.support.kafka_admin import delete_topic

FIRST = Checkpoint(Identity("1", "db", "k"), offset=10, founders=(2,), sequence=1)


@pytest.fixture
def wiring(services, settings, monkeypatch, name):
    monkeypatch.setattr(deletions, "_LOOK_S", 0)
    wiring = Wiring(services, settings.mappings[0])
    wiring.log.cluster()
    wiring.topics.for_rows(name)
    wiring.log.read(2, None)
    return wiring


def command(wiring, name, **changes):
    with closing(wiring.log.open_sink(2)) as sink:
        sink.commit([], FIRST.next(command=name, **changes))
    wiring.log.read(2, None)


def test_a_topic_that_is_made_again_between_two_commits_gets_no_rows(wiring, simulator, kafka, reader, name):
    batches = [Batch(encoded(simulator, rows(2), kafka_topic=name), [])]
    with closing(wiring.log.open_sink(2)) as sink:
        sink.commit(batches, FIRST)
        delete_topic(kafka, name)
        kafka.create_topic(name)

        with pytest.raises(StopError, match=f"topic {name} was deleted"):
            sink.commit(batches, FIRST.next())

    assert list(reader.messages(name)) == []


def test_only_a_command_that_follows_the_stop_ends_it(wiring, kafka, name):
    delete_topic(kafka, name)
    kafka.create_topic(name)
    command(wiring, "before the stop")
    for _ in range(2):
        with pytest.raises(StopError, match=f"topic {name} was deleted"):
            wiring.topics.for_rows(name)
        wiring.log.read(2, None)

    command(wiring, "after the stop")

    assert wiring.topics.for_rows(name).max_bytes > 0


def test_a_replica_that_has_not_noticed_follows_a_backfill(wiring, services, kafka, name):
    delete_topic(kafka, name)
    command(wiring, "backfill", holes=(Hole("backfill"),))
    wiring.topics.for_rows(name)

    assert services.cluster.topic(name) is not None

"""A topic of rows is deleted under a mapping's producers, on a real broker."""

from contextlib import closing

import pytest

from bridge.errors import StopError
from bridge.kafka import deletions
from bridge.mirror.checkpoint import Checkpoint, Identity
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
    return wiring


def commit(wiring):
    with closing(wiring.log.open_sink(2)) as sink:
        sink.commit([], FIRST)


def test_a_topic_that_is_made_again_between_two_commits_gets_no_rows(wiring, simulator, kafka, reader, name):
    batches = [Batch(encoded(simulator, rows(2), kafka_topic=name), [])]
    with closing(wiring.log.open_sink(2)) as sink:
        sink.commit(batches, FIRST)
        delete_topic(kafka, name)
        kafka.create_topic(name)

        with pytest.raises(StopError, match=f"topic {name} was deleted"):
            sink.commit(batches, FIRST.next())

    assert list(reader.messages(name)) == []


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_deletion_is_noticed_by_a_process_that_never_saw_the_topic(
    wiring, services, kafka, name, is_made_again
):
    commit(wiring)
    delete_topic(kafka, name)
    if is_made_again:
        kafka.create_topic(name)

    with pytest.raises(StopError, match=f"topic {name} was deleted"):
        Wiring(services, wiring.mapping).topics.for_rows(name)

    assert (services.cluster.topic(name) is not None) == is_made_again


def test_a_replica_learns_of_a_topic_that_another_has_recorded_since(
    wiring, services, kafka, name, monkeypatch
):
    monkeypatch.setattr(deletions, "_FRESH_S", 0)
    other = Wiring(services, wiring.mapping)
    other.topics.for_rows(f"{name}.other")
    commit(wiring)
    delete_topic(kafka, name)
    kafka.create_topic(name)

    with pytest.raises(StopError, match=f"topic {name} was deleted"):
        other.topics.for_rows(name)


def test_only_a_command_that_forgets_the_topic_ends_the_stop(wiring, services, kafka, name):
    commit(wiring)
    delete_topic(kafka, name)
    kafka.create_topic(name)
    command = Wiring(services, wiring.mapping)
    record = command.topics.deletions
    commit(command)
    commit(wiring)
    with pytest.raises(StopError, match=f"topic {name} was deleted"):
        wiring.topics.for_rows(name)

    record.forget(record.deleted(record.recorded()))
    commit(command)
    wiring.log.open_sink(2).close()
    wiring.topics.for_rows(name)
    commit(wiring)

    assert record.recorded() == {name: services.cluster.topic(name).id}


def test_each_id_is_written_once_and_many_topics_share_one_reading(wiring, services, name, monkeypatch):
    readings, values = [], services.checkpoints.values
    monkeypatch.setattr(deletions, "_FRESH_S", 600)
    record = deletions.Deletions(services.cluster, "m", lambda: readings.append(1) or values())
    wiring.topics.deletions = record
    info = services.cluster.topic(name)
    for number in range(1000):
        record.admit(f"t{number}", lambda: info)
    assert len(readings) == 1
    monkeypatch.setattr(record, "suspects", lambda _: set())
    commit(wiring)
    commit(wiring)

    keys = [key for _, key, _ in services.checkpoints.scan(0, services.checkpoints.settled_end())]
    assert (len(keys), len(record.recorded()), list(wiring.log.peek())) == (1002, 1000, [2])

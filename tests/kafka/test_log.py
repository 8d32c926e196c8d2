"""The checkpoint log and its producers, on a real broker."""

import gc
import time
from contextlib import closing, suppress

import pytest
from confluent_kafka import KafkaException, Producer

from bridge.errors import FencedError, ReacquireError, StopError
from bridge.kafka.sink import KafkaSink
from bridge.mirror.checkpoint import Checkpoint, Committed, Identity
from bridge.mirror.ports import Batch
from bridge.service.wiring import Wiring
from tests.support.kafka_admin import delete_topic, open_transaction

FIRST = Checkpoint(Identity("1", "db", "k"), offset=10, founders=(2, 3), sequence=1)


@pytest.fixture
def log(services, settings, kafka, name):
    kafka.create_topic(name)
    log = Wiring(services, settings.mappings[0]).log
    log.cluster()
    return log


def rows(topic, *values):
    return [Batch([(topic, b"k", value, 0) for value in values], [])]


def values(reader, topic):
    return [message.value() for message in reader.messages(topic)]


def test_a_new_producer_fences_the_last_one_of_its_vgroup_alone(log, reader, name):
    with closing(log.open_sink(2)) as old, closing(log.open_sink(3)) as other:
        stored = old.commit(rows(name, b"old"), FIRST)
        with closing(log.open_sink(2)) as new:
            with pytest.raises(ReacquireError):
                old.commit(rows(name, b"fenced"), FIRST.next(offset=20))
            assert log.read(2, None) == stored
            other.commit(rows(name, b"other"), FIRST)
            new.commit(rows(name, b"new"), FIRST.next(offset=30))

    assert values(reader, name) == [b"old", b"other", b"new"]
    assert [log.read(vgroup, None).checkpoint.offset for vgroup in (2, 3)] == [30, 10]


def test_any_hint_leads_to_the_last_committed_checkpoint(log, kafka, settings):
    with closing(log.open_sink(2)) as sink, closing(log.open_sink(3)) as other:
        first = sink.commit([], FIRST)
        last = sink.commit([], FIRST.next(offset=20))
        others = other.commit([], FIRST)
        open_transaction(kafka, settings.checkpoint_topic, b"m/2").abort_transaction(60)

        for hint in (None, first, last, others, Committed(FIRST, 10**9)):
            assert log.read(2, hint) == last
        sink.forget()

    assert [log.read(2, hint) for hint in (None, first)] == [None, None]
    assert list(log.peek()) == [3]


def test_nothing_is_remembered_from_a_topic_that_was_made_again(log, kafka, settings):
    with closing(log.open_sink(2)) as sink:
        stored = sink.commit([], FIRST)
    assert log.read(2, None) == stored

    delete_topic(kafka, settings.checkpoint_topic)
    log.cluster()

    assert log.peek() == {} and log.read(2, stored) is None


def test_a_record_that_the_client_refuses_takes_its_transaction_with_it(log, reader, name):
    failures = []
    for _ in range(3):
        with closing(log.open_sink(2)) as sink, pytest.raises((ReacquireError, StopError)) as caught:
            sink.commit(rows(name, b"small", bytes(1_100_000)), FIRST)
        failures.append(caught.type)

    assert failures == [ReacquireError, ReacquireError, StopError]
    log.open_sink(2).close()
    assert values(reader, name) == [] and log.read(2, None) is None


def test_a_transaction_larger_than_the_producers_queue(log, reader, name):
    many = [b"%d" % n for n in range(250_000)]
    with closing(log.open_sink(2)) as sink:
        sink.commit(rows(name, *many), FIRST)

    assert values(reader, name) == many


def test_a_foreign_record_under_our_key_stops(log, kafka, settings):
    open_transaction(kafka, settings.checkpoint_topic, b"m/2").commit_transaction(60)

    with pytest.raises(StopError, match="something else wrote there"):
        log.read(2, None)


def test_a_fenced_producer_is_freed(log, name):
    class Slow(list):
        def __getitem__(self, index):
            # So that `produce` meets the failure, and not the commit.
            time.sleep(0.01)
            return super().__getitem__(index)

    def producers():
        gc.collect()
        return sum(isinstance(thing, Producer) for thing in gc.get_objects())

    before, sink = producers(), log.open_sink(2)
    log.open_sink(2).close()

    with pytest.raises(ReacquireError), closing(sink):
        sink.commit([Batch(Slow([(name, b"key", b"value", 0)] * 3000), [])], FIRST)

    assert producers() <= before


def test_a_fence_that_is_noticed_between_two_records_is_told_as_one(log, name, monkeypatch):
    send = KafkaSink._send

    def send_and_await_the_answer(sink, feed, *arguments):
        send(sink, feed, *arguments)
        with suppress(KafkaException):
            feed.producer.flush(60)

    monkeypatch.setattr(KafkaSink, "_send", send_and_await_the_answer)
    with closing(log.open_sink(2)) as old, closing(log.open_sink(2)), pytest.raises(FencedError):
        old.commit(rows(name, b"x"), FIRST)

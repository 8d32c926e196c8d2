"""Where a vgroup's journal is, on a real broker."""

from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka import TopicPartition

from bridge.errors import ReacquireError
from bridge.kafka.journal_format import JournalExpiredError
from bridge.mirror.checkpoint import Checkpoint, Identity
from bridge.mirror.mailbox import Step
from bridge.mirror.ports import Output
from bridge.service.wiring import Wiring
from tests.support.kafka_admin import add_partitions, delete_topic

VGROUP = 5
FIRST = Checkpoint(Identity("1", "db", "k"), offset=10, founders=(4, VGROUP), sequence=1)


@pytest.fixture
def wiring(services, settings):
    wiring = Wiring(services, settings.mappings[0])
    wiring.log.cluster()
    return wiring


def commit(wiring, last):
    after = last.next(offset=last.offset + 1, journal=wiring.journal.ensure(VGROUP, 2, last))
    with closing(wiring.log.open_sink(VGROUP)) as sink:
        sink.commit([wiring.journal.batch(VGROUP, 0, Step(last, after, Output(), ()))], after)
    return after


@pytest.mark.parametrize("is_on_record", [True, False])
def test_a_journal_stays_in_its_partition_when_more_are_added(wiring, kafka, is_on_record):
    last = commit(wiring, FIRST)
    add_partitions(kafka, wiring.journal.name, 7)
    # Release 0.2.0 kept no record of it.
    after = commit(wiring, last if is_on_record else replace(last, journal=None))

    with closing(wiring.journal.open_alone(VGROUP)) as journal:
        assert [record.end for record in journal.read(0, journal.end())] == [22, 24]
    assert after.journal == last.journal


def test_a_reading_that_begins_in_an_expired_part_fails_and_the_next_one_works(wiring, kafka):
    last = commit(wiring, commit(wiring, FIRST))
    with closing(wiring.journal.open_alone(VGROUP)) as journal:
        _, second = journal.read(0, journal.end())
        admin, kept = kafka.admin(), TopicPartition(last.journal.topic, last.journal.partition, second.offset)
        for done in admin.delete_records([kept]).values():
            done.result()

        with pytest.raises(JournalExpiredError, match="has lost records"):
            list(journal.read(0, journal.end()))
        assert list(journal.read(journal.start(), journal.end())) == [second]


def test_a_topic_that_is_made_again_is_neither_read_nor_written_until_the_next_acquire(wiring, kafka):
    last = commit(wiring, FIRST)
    journal = wiring.journal.open_alone(VGROUP)
    delete_topic(kafka, wiring.journal.name)
    kafka.create_topic(wiring.journal.name)

    step = Step(last, last, Output(), ())
    for call in journal.start, journal.end, lambda: wiring.journal.batch(VGROUP, 0, step):
        with pytest.raises(ReacquireError, match="was deleted"):
            call()

    assert commit(wiring, last).journal.topic_id != last.journal.topic_id

"""Waves keep each key's order, fit their limits, and are no more than they must be."""

import random
from collections import Counter
from operator import itemgetter

import pytest
from confluent_kafka import murmur2

from bridge.kafka.schedule import Schedule
from bridge.mirror.ports import Batch
from bridge.records.converter import RowConverter
from tests.kafka.support import rows
from tests.records.support import insert, meters

HEADERS = [("tmq.source", "s" * 200)]
BATCH_BYTES = 100_000


@pytest.fixture
def convert(simulator):
    mirror = meters(simulator, kafka_topic="rows")

    def convert(sql):
        simulator.execute(sql)
        message = mirror.next_rows()
        (batch,) = RowConverter(mirror.context, message.vgroup).convert(message).batches
        return Batch(batch.records, HEADERS)

    return convert


def waves_of(batches, partitions_of, batch=BATCH_BYTES, messages=30_000, kbytes=8192):
    queue = {"queue.buffering.max.messages": messages, "queue.buffering.max.kbytes": kbytes}
    waves = Schedule({"batch.size": batch} | queue, partitions_of, 1, lambda _: 0).waves(batches)
    return [[batch.records[i] for batch, span in wave for i in span] for wave in waves]


def flat(lists):
    return [record for records in lists for record in records]


def size(record):
    return len(record[1]) + len(record[2]) + len(HEADERS[0][1])


@pytest.mark.parametrize("count", [1, 3, 50])
def test_a_wave_has_one_batch_of_each_partition_in_its_order(convert, count):
    batches = [convert(rows(each)) for each in (300, 7, 200)]
    written = flat(batch.records for batch in batches)

    def partition(record):
        return murmur2(record[1], count)

    waves = waves_of(batches, lambda _: count)

    assert sorted(flat(waves), key=partition) == sorted(written, key=partition)
    for wave in waves[:-1]:
        loads = Counter()
        for record in wave:
            loads[partition(record)] += size(record)
        assert BATCH_BYTES * 0.7 < max(loads.values()) < BATCH_BYTES
    assert len(waves) > 1


def test_a_partitions_records_lie_side_by_side(convert):
    (wave,) = waves_of([convert(rows(2, tables=40))], lambda _: 5)

    partitions = [murmur2(record[1], 5) for record in wave]
    assert partitions == sorted(partitions)
    assert set(partitions) == set(range(5))


def test_tables_that_come_one_after_another_share_their_waves(convert):
    tables = {murmur2(f"d{n}".encode(), 4): f"d{n}" for n in range(30)}.values()
    batches = [convert(insert(table, *((n, "1, 'a'") for n in range(600)))) for table in tables]

    waves = waves_of(batches, lambda _: 4)

    assert [len({record[1] for record in wave}) for wave in waves] == [4, 4]


def test_a_changing_partition_count_reorders_no_key(convert):
    batches, rng = [convert(rows(each)) for each in (300, 7, 200, 1)], random.Random(1)
    written = flat(batch.records for batch in batches)

    waves = waves_of(batches, lambda _: rng.randint(1, 9))

    assert sorted(flat(waves), key=itemgetter(1)) == sorted(written, key=itemgetter(1))


def test_a_wave_fits_the_queue(convert):
    by_count = waves_of([convert(rows(200))], lambda _: 50, messages="1000")
    by_size = waves_of([convert(rows(200))], lambda _: 50, kbytes="256")

    assert list(map(len, by_count)) == [999, 999, 402]
    assert [sum(map(size, wave)) < 256 << 10 for wave in by_size] == [True] * 3


@pytest.mark.parametrize("limits", [{"batch": 1}, {"batch": 16384}, {"batch": 10**7, "messages": "0x10"}])
def test_tiny_or_odd_limits_make_no_waves(convert, limits):
    assert len(waves_of([convert(rows(200))], lambda _: 1, **limits)) == 1


@pytest.mark.parametrize(("topic", "is_last"), [("rows", True), ("events", False)])
def test_an_event_passes_no_row_of_its_own_topic(convert, topic, is_last):
    event = (topic, b"d1", b"dropped", 0)

    sent = flat(waves_of([convert(rows(200)), Batch([event], [])], lambda _: 1))

    assert sent.count(event) == 1
    assert (sent[-1] == event) is is_last


def test_a_long_journal_goes_beside_the_rows_waves_in_its_order(convert):
    journal = [("journal", None, bytes([n]) * 30_000, 0) for n in range(8)]
    batches = [convert(rows(200)), Batch(journal[:2], []), Batch(journal[2:], [])]

    waves = waves_of(batches, lambda _: 50, messages="1000")

    assert [[r for r in wave if r[0] == "journal"] for wave in waves] == [
        journal[:3],
        journal[3:6],
        journal[6:],
    ]
    assert max(map(len, waves)) < 1000


@pytest.mark.parametrize(
    ("factor", "topic_limit", "count"), [(1, 10**7, 8), (4, 0, 8), (4, 200_000, 4), (4, 10**7, 2)]
)
def test_records_that_may_not_shrink_get_larger_batches_only_where_their_topic_takes_them(
    factor, topic_limit, count
):
    journal = Batch([("journal", None, bytes(45_000), 0)] * 16, [])
    properties = {
        "batch.size": BATCH_BYTES,
        "queue.buffering.max.messages": 30_000,
        "queue.buffering.max.kbytes": 8192,
    }

    assert len(Schedule(properties, lambda _: 1, factor, lambda _: topic_limit).waves([journal])) == count
